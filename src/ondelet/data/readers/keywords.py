"""The keywords by which directories, files and columns are recognized."""

import re
from functools import lru_cache

from ondelet.data.samples import TEST, TRAIN, VAL

_SPLITS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], VAL),
    **dict.fromkeys(["test", "testing", "holdout"], TEST),
}
_FOLD_NAME = re.compile(r"(cv|(cv|k)?(fold|split))\d+")

# Headers, as `normalize_header` returns them. Of two that match a role, the earlier one takes it.
PATH_HEADERS = (
    *("path", "filepath", "imagepath", "file", "filename", "image", "imagefile", "imagename", "img", "imageid"),
    *("fname", "imgpath", "imgname", "id"),
)
LABEL_HEADERS = ("label", "class", "classname", "category", "target", "labels", "choice")
SPLIT_HEADERS = ("split", "subset", "set", "partition")
GROUP_HEADERS = ("group", "groupid", "patient", "patientid", "subject", "subjectid", "part", "partid")
# Boolean columns, with the splits that true and false stand for.
SPLIT_FLAG_HEADERS = {
    **dict.fromkeys(["isvalid", "isval", "isvalidation"], (VAL, TRAIN)),
    "istest": (TEST, TRAIN),
    **dict.fromkeys(["istrain", "istraining", "istrainingimg", "istrainingimage"], (TRAIN, TEST)),
}
# Added by labelling tools and spreadsheets; never labels.
METADATA_HEADERS = {
    *("", "id", "index", "unnamed0", "annotationid", "annotator", "annotatorid", "createdat", "updatedat", "leadtime"),
    *("agreement", "width", "height", "date", "notes", "note", "comment", "comments", "remark", "remarks"),
    *("fold", "kfold"),
}
BOOLEANS = {
    **dict.fromkeys(["1", "1.0", "true", "yes", "y"], True),
    **dict.fromkeys(["0", "0.0", "false", "no", "n", ""], False),
}
MISSING_VALUES = ("", "na", "n/a", "nan", "none", "null", "-", "?")

# Words in names, as `split_words` returns them.
GROUP_WORDS = {
    *("id", "patient", "subject", "case", "lesion", "slide", "specimen", "sample", "serial", "donor", "animal"),
    *("mouse", "part", "tile", "wafer", "video", "scene", "study", "group", "person", "participant"),
}
LABEL_TABLE_WORDS = {"label", "labels", "annotation", "annotations", "truth", "groundtruth", "classes"}
IMAGE_WORDS = {"image", "images", "img", "imgs", "photo", "photos", "pic", "pics", "pictures"}
CONTAINER_WORDS = IMAGE_WORDS | {"data", "dataset", "set", "files", "folder", "jpg", "jpeg", "png"}
BATCH_WORDS = CONTAINER_WORDS | {"batch", "part", "lot", "run", "session", "day", "week", "site", "camera", "cam"}
MASK_WORDS = {"mask", "masks", "gt", "groundtruth", "segmentation", "segmentations", "trimaps"}
# The words by which the path of a mask may differ from that of its image.
PAIRING_WORDS = {
    *MASK_WORDS,
    *IMAGE_WORDS,
    *("ground", "truth", "seg", "label", "labels", "annotation", "annotations", "ann", "anno", "outline"),
    *("original", "raw"),
}


def split_words(name: str) -> list[str]:
    """'segTrain_2017' gives seg, train and 2017."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())


def normalize_header(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def parse_split(name: str) -> str | None:
    """The split, if all of `name` is a word for one."""
    return _SPLITS.get(name.strip().lower())


@lru_cache(4096)
def search_split(name: str) -> str | None:
    """The one split that a name such as training_set, seg_test or trainLabels contains."""
    words = (re.sub(r"(data)?(set)?$", "", word) for word in split_words(name))
    splits = {_SPLITS[word] for word in words if word in _SPLITS}
    return splits.pop() if len(splits) == 1 else None


def is_table_name(stem: str) -> bool:
    """Whether a file with this stem is intended as a table of the images."""
    return bool(parse_split(stem) or {"metadata", *LABEL_TABLE_WORDS}.intersection(split_words(stem)))


def is_fold_name(name: str) -> bool:
    return bool(_FOLD_NAME.fullmatch(normalize_header(name)))


def is_container_name(name: str) -> bool:
    """Whether a name such as Imgs, images_001 or Validation_Images says nothing about its images' content."""
    words = [word for word in split_words(name) if not word.isdigit()]
    return bool(words) and all(word in CONTAINER_WORDS or search_split(word) for word in words)


def is_batch_name(name: str) -> bool:
    """Whether a name such as batch2, camera_left or 2024-05 suggests a time or source of acquisition."""
    return any(word in BATCH_WORDS or re.fullmatch(r"(19|20)\d\d(\d{4})?", word) for word in split_words(name))
