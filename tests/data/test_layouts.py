"""Data sets as their authors publish them: what is understood, and what is refused."""

import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from pictures import surface
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import ondelet
from ondelet import DataOptions, InputError
from ondelet.data.readers import discover_dataset, discover_images
from ondelet.data.readers.outputs import PNG_METADATA

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(photographs="", masks="", **tables):
    mask = np.zeros((24, 24), np.uint8)
    mask[5:12, 8:20] = 255
    for name in [*photographs.split(), *masks.split(), *tables]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
    for name in photographs.split():
        Image.fromarray(surface(RNG, (24, 24))).save(name, None if "." in name else "PNG")
    for name in masks.split():
        Image.fromarray(mask).save(name)
    for name, text in tables.items():
        Path(name).write_text(text, "utf-8")


def read_rows(data=".", **options):
    """Such as 'a/1.jpg:cat:test:p1', without a split of train or an empty group."""
    samples = discover_dataset(data, DataOptions(**options)).samples
    rows = [(s.item.as_posix(), s.label, s.split * (s.split != "train"), s.group) for s in samples]
    return sorted(":".join(filter(None, row)) for row in rows)


@pytest.mark.parametrize(
    ("photographs", "masks"),
    [
        ("a/1.jpg b/1.jpg", "a/1.png b/1.png"),
        ("a/1.png b/1.png", "a/1_mask.png a/1_mask_2.png b/1-outline.bmp"),
        ("a/Imgs/x_7.jpg b/Imgs/x_8.jpg", "a/Imgs/x_7.png b/Imgs/x_8.png"),
        ("a/images/1.jpg b/images/2.jpg", "a/masks/1.jpg b/labels/2.png"),
        ("images/a/1.jpg images/b/1.jpg", "ground_truth/a/1.png ground_truth/b/1_gt.png"),
    ],
)
def test_masks_are_left_out_and_named(photographs, masks):
    write(photographs, masks)
    manifest = discover_dataset(".")
    assert [(sample.name, sample.label) for sample in manifest.samples] == list(
        zip(photographs.split(), "ab", strict=True)
    )
    ((reason, names),) = manifest.left_out.items()
    assert "masks" in reason and sorted(names) == sorted(masks.split())


def test_photographs_and_drawings_are_not_taken_for_masks():
    write("mask/1.jpg mask/1.png no_mask/1_mask.png no_mask/1.png", "drawn/1.png drawn/1_b.png")
    assert len(read_rows()) == 6


@pytest.mark.parametrize(
    "folders",
    [
        "training_set test_set",
        "seg_train/seg_train seg_test/seg_test",
        "x/y/TrainData x/y/Testing",
        "train2017 test2017",
    ],
)
def test_splits_under_other_names(folders):
    train, test = folders.split()
    write(f"{train}/a/1.png {train}/b/1.png {test}/a/2.png seg_pred/9.png preview.png")
    assert read_rows() == sorted([f"{train}/a/1.png:a", f"{train}/b/1.png:b", f"{test}/a/2.png:a:test"])
    assert sum(map(len, discover_dataset(".").left_out.values())) == 2


def test_splits_inside_the_classes():
    write("a/train/1.png a/test/2.png b/train/1.png")
    assert read_rows() == ["a/test/2.png:a:test", "a/train/1.png:a", "b/train/1.png:b"]


def test_classes_that_only_sound_like_splits():
    write("valid/p1/1.png valid/p2/1.png invalid/p3/1.png train_station/1.png")
    assert {row.split(":")[1] for row in read_rows()} == {"valid", "invalid", "train_station"}


def test_splits_without_labels_are_no_classes():
    write("set/images/train/1.png set/images/valid/2.png set/images/test/3.png")
    with pytest.raises(InputError, match="no class directories and no table"):
        read_rows()


def test_folders_inside_a_class_are_groups():
    write("a/p1/1.png a/p1/2.png a/p2/3.png b/x/p2/4.png b/x/p3/5.png c/Imgs/6.png c/Imgs/7.png")
    assert [row.partition(":")[2] for row in read_rows()] == ["a:p1", "a:p1", "a:p2", "b:p2", "b:p3", "c", "c"]
    assert read_rows(ignore_groups=True)[0] == "a/p1/1.png:a"


def test_two_levels_that_could_be_the_classes_need_a_flag():
    write("day/good/1.png day/bad/2.png night/good/3.png night/bad/4.png")
    with pytest.raises(InputError, match=r"day, night.*bad, good.*--class-level"):
        read_rows()
    assert read_rows(class_level=2)[0] == "day/bad/2.png:bad"


@pytest.mark.parametrize(
    ("name", "header", "cat", "dog"),
    [
        ("_classes.csv", "filename, cat, dog", "1.jpg, 1, 0", "2.jpg, 0, 1"),
        ("metadata.csv", "file_name,label", "1.jpg,cat", "2.jpg,dog"),
        (
            "metadata.jsonl",
            "",
            *(json.dumps({"file_name": f"{n}.jpg", "pet": pet}) for n, pet in ((1, "cat"), (2, "dog"))),
        ),
    ],
)
def test_a_table_in_each_split(name, header, cat, dog):
    write("train/1.jpg train/2.jpg valid/1.jpg test/2.jpg")
    write(
        **{
            f"{split}/{name}": "\n".join([header, *rows])
            for split, rows in (("train", [cat, dog]), ("valid", [cat]), ("test", [dog]))
        }
    )
    assert read_rows() == ["test/2.jpg:dog:test", "train/1.jpg:cat", "train/2.jpg:dog", "valid/1.jpg:cat:val"]


@pytest.mark.parametrize("data", [".", "labels.csv"])
@pytest.mark.parametrize(
    "text",
    [
        "id,label\n7,cat\n12,dog\n13,cat",
        "id,breed\n007,cat\n012,dog\n013,cat",
        ",fname,labels\n0,007.bmp,cat\n1,012.BMP,dog\n2,013.bmp,cat",
        "Probe 7\n\nAufnahme;Befund\nD:\\x\\batch1\\007.bmp;cat\nD:\\x\\batch1\\012.bmp;dog\nD:\\x\\013.bmp;cat",
        "007.bmp\tcat\n012.bmp\tdog\n013.bmp\tcat",
        "annotation_id,annotator,choice,created_at,id,image,lead_time\n"
        "7,1,cat,x,13,/data/upload/1/0f3a9b1c-007.bmp,2.5\n12,1,dog,x,7,/data/local-files/?d=batch1%2F012.bmp,1\n"
        "13,1,cat,x,12,https://example.org/013.bmp?token=1,3",
    ],
)
def test_a_cell_finds_its_image(data, text):
    write("batch1/007.bmp batch1/012.bmp batch2/013.bmp", "batch1/007.png", **{"labels.csv": text})
    assert read_rows(data) == ["batch1/007.bmp:cat", "batch1/012.bmp:dog", "batch2/013.bmp:cat"]


def test_kaggles_layout():
    tables = {"train.csv": "id,label\n1,a\n2,b\n3,a", "test.csv": "id\n1", "sample_submission.csv": "id,label\n1,a"}
    write("train/1.png train/2.png train/3.png test/1.png", **tables)
    assert read_rows() == read_rows("train.csv") == ["train/1.png:a", "train/2.png:b", "train/3.png:a"]


def test_two_tables_are_named_and_either_can_be_chosen():
    write(
        "left/1.png left/2.png right/3.png", **{"a.csv": "file,label\n1.png,x\n2.png,y", "b.csv": "file,label\n3.png,x"}
    )
    with pytest.raises(InputError, match=r"a\.csv, b\.csv"):
        read_rows()
    assert read_rows(exclude="b.csv") == ["left/1.png:x", "left/2.png:y"]
    assert len(read_rows(["a.csv", "b.csv"])) == 3


def test_a_cell_that_fits_two_images_or_the_wrong_one_is_refused():
    write("x/1.png y/1.png y/2.png z/3.png", **{"a.csv": "file,label\n1.png,p", "b.csv": "file,label\nx/2.png,p"})
    with pytest.raises(InputError, match=r"row 2: '1\.png' fits.*--images"):
        read_rows("a.csv")
    assert read_rows("a.csv", images="y") == ["y/1.png:p"]
    with pytest.raises(InputError, match="not found"):
        read_rows("b.csv")


@pytest.mark.parametrize(
    ("header", "values"), [("partition", "train test"), ("is_valid", "False True"), ("use", "Training Testing")]
)
def test_splits_and_groups_under_other_headers(header, values):
    first, second = values.split()
    rows = f"L1,1,a,0,{first},70\nL1,2,a,0,{first},70\nL2,3,b,1,{first},55\nL3,4,a,0,{second},55"
    write("1.png 2.png 3.png 4.png", **{"t.csv": f"lesion_id,image_id,label,label_id,{header},age\n{rows}"})
    assert read_rows()[:3] == ["1.png:a:L1", "2.png:a:L1", "3.png:b:L2"] and read_rows()[3].count(":") == 3
    assert discover_dataset(".").unused_columns == ["label_id", "age"]


def test_other_tables_beside_class_folders_do_not_replace_them():
    tables = {
        "classes.csv": "id,name\n1,a\n2,b",
        "out.csv": "path,label,confidence\na/1.png,b,0.6",
        "parts.csv": "file,patient\n1.png,p\n2.png,p",
    }
    write("a/1.png a/2.png b/3.png", **tables)
    assert read_rows() == ["a/1.png:a:p", "a/2.png:a:p", "b/3.png:b"]


def test_several_data_and_patterns():
    write("old/a/1.png old/b/2.png old/b/2_thumb.png new/b/Imgs/3.png a/4.png")
    expected = ["a/4.png:a", "new/b/Imgs/3.png:b", "old/a/1.png:a", "old/b/2.png:b"]
    assert read_rows(["old", "new", "a", "old"], exclude="*_THUMB.*") == expected
    assert read_rows("old", include=["a", "b/2.png"]) == expected[2:]


def test_what_is_not_read_is_named():
    write(
        "a/1.png a/2.png b/3.png b/4.png", **{"a/5.CR2": "", "b/6.czi": "", "t.csv": "file,label\n1,a\n2,a\n3,b\n4,a b"}
    )
    summary = ondelet.train(".", dry_run=True)
    assert all(words in str(summary) for words in ("RAW", "a/5.CR2", "b/6.czi", "'a b' seems to be several labels"))


def test_workbooks_give_what_is_seen_and_cost_what_they_hold():
    write("1.png 2.png")
    book = openpyxl.Workbook()
    for sheet, label in ((book.active, "old"), (book.create_sheet(), "new")):
        sheet.append(["file", "label"])
        sheet.append([1, label])
    book.active.sheet_state, book.active = "hidden", 1
    sheet["Z1048576"].font = openpyxl.styles.Font(bold=True)
    book.save("t.xlsx")
    assert read_rows("t.xlsx") == ["1.png:new"]


def test_a_long_list_of_missing_files_is_cut_short():
    write("1.png", **{"t.csv": "path,label\n1.png,a\n" + "".join(f"gone/x{n}.jpg,a\n" for n in range(5000))})
    with pytest.raises(InputError, match="5,000 of 5,001") as error:
        read_rows("t.csv")
    assert len(str(error.value).splitlines()) < 10
    assert len(discover_dataset("t.csv", skip_missing=True).samples) == 1


def test_many_bands_first_or_an_ambiguous_shape():
    for shape, options in (((100, 25, 25), {}), ((25, 25, 100), {}), ((100, 25, 30), {"channel_axis": 1})):
        np.savez("a.npz", x=np.zeros((2, *shape), np.uint8), y=[0, 1], **options)
        assert discover_dataset("a.npz").samples[0].item.shape[2] == 100
    with pytest.raises(InputError, match="ambiguous"):
        discover_dataset((np.zeros((2, 100, 25, 30)), [0, 1]))


def read_values(attribute, data=".", **options):
    return [getattr(sample, attribute) for sample in discover_dataset(data, DataOptions(**options)).samples]


def test_outputs_of_ondelet_are_not_data():
    write("a/1.png a/2.png b/3.png b/4.png")
    expected = read_rows()
    ondelet.train(".", "runs/first")
    shutil.copy("runs/first/predictions.csv", "copy.csv")
    write("runs/first/extra/5.png", **{"runs/active/.ondelet-lock": ""})
    metadata = PngInfo()
    metadata.add_text("Software", PNG_METADATA["Software"])
    Image.open("a/1.png").save("a/map.png", pnginfo=metadata)
    Path("a").rename("c")
    assert read_rows() == sorted(row.replace("a", "c") for row in expected)
    assert len(discover_images(".").samples) == 4 and not discover_dataset(".").warnings
    for data in ("runs/first", "runs/first/predictions.csv"):
        with pytest.raises(InputError, match="saved run"):
            read_rows(data)


def test_a_foreign_run_json_or_a_stale_lock_does_not_hide_images():
    write("a/1.png b/2.png", **{"a/run.json": "{}", "b/.ondelet-lock": ""})
    assert read_values("label") == ["a", "b"]


def test_one_hot_columns_and_another_candidate_need_a_flag():
    write("1.png 2.png 3.png", **{"t.csv": "file,diagnosis,male,female\n1.png,flu,1,0\n2.png,cold,0,1\n3.png,cold,0,1"})
    with pytest.raises(InputError, match=r"'male,female', 'diagnosis'\. Pass --label-column"):
        read_rows()
    assert read_values("label", label_column="diagnosis") == ["flu", "cold", "cold"]
    assert read_values("label", label_column="male,female") == ["male", "female", "female"]


def test_class_directories_and_an_inferred_label_column_need_a_flag():
    write("good/1.png good/2.png bad/3.png", **{"metadata.csv": "file,camera\n1.png,left\n2.png,right\n3.png,left"})
    with pytest.raises(InputError, match=r"bad, good \(--class-level\).*'camera'.*--label-column"):
        read_rows()
    assert set(read_values("label", class_level=1)) == {"good", "bad"}
    assert set(read_values("label", label_column="camera")) == {"left", "right"}


def test_a_class_called_train_with_groups_needs_a_flag():
    write("train/p1/1.png train/p2/2.png bus/p3/3.png bus/p4/4.png")
    with pytest.raises(InputError, match=r"--class-level 1.*--include train"):
        read_rows()
    assert read_values("label", class_level=1) == ["bus", "bus", "train", "train"]


@pytest.mark.parametrize("directories", ["IMAGES Validation_Images", "images_1 images_2", "batch1 batch2", ". ."])
@pytest.mark.parametrize("name", ["{label}_{number}.jpg", "{number}-{label}.jpg"])
def test_labels_in_file_names_stop_with_a_pattern_that_reads_them(directories, name):
    files = itertools.product(directories.split(), ["crazing", "rolled-in_scale"], [1, 2])
    write(" ".join(f"{d}/{name.format(label=label, number=n)}" for n, (d, label, _) in enumerate(files)))
    with pytest.raises(InputError, match="--label-pattern") as error:
        read_rows()
    pattern = re.search(r"--label-pattern '(.*)'", str(error.value))[1]
    assert sorted(read_values("label", label_pattern=pattern)) == ["crazing"] * 4 + ["rolled-in_scale"] * 4
    assert read_values("split", label_pattern=pattern).count("val") == (4 if "Validation" in directories else 0)


def test_class_directories_take_precedence_over_views_in_file_names():
    write("good/left_1.png good/right_1.png bad/left_2.png bad/right_2.png")
    manifest = discover_dataset(".")
    assert {sample.label for sample in manifest.samples} == {"good", "bad"}
    assert "--label-pattern" in manifest.warnings[0]


@pytest.mark.parametrize("data", ["set", "set/list.csv"])
def test_patterns_are_searched_in_the_relative_path(data):
    write("set/x/cat_p1_1.png set/y/dog_p2_2.png", **{"set/list.csv": "file\ncat_p1_1.png\ndog_p2_2.png"})
    actual = read_rows(data, label_pattern=r"^./([a-z]+)_", group_pattern=r"_(p\d)")
    assert actual == ["set/x/cat_p1_1.png:cat:p1", "set/y/dog_p2_2.png:dog:p2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_pattern": "(a"}, "not a valid regular expression"),
        ({"group_pattern": r"p\d"}, "no capture group"),
        ({"group_pattern": r"(p\d)"}, r"captures nothing in 1 of 2 paths:\n  b/2\.png"),
        ({"label_pattern": "(x)?png"}, "captures nothing in 2 of 2"),
        ({"label_pattern": "(.)", "label_column": "a"}, "pass only one"),
        ({"class_map": ["a"]}, "OLD=NEW"),
        ({"class_map": ["a=x", "a=y"]}, "both 'x' and 'y'"),
        ({"class_map": {"c": "x"}}, "names 'c', but the classes are 'a', 'b'"),
        ({"fold_column": "fold"}, "no table"),
        ({"images": ["a", "b"]}, "2 times"),
    ],
)
def test_invalid_options_name_the_cause(options, message):
    write("a/p1.png b/2.png")
    with pytest.raises(InputError, match=message):
        read_rows(**options)


def test_class_map_renames_and_merges_once():
    write("1.png 2.png 3.png 4.png", **{"t.csv": "file,label\n1.png,Crack\n2.png,crack\n3.png,good\n4.png,hole"})
    class_map = {"Crack": "defect", "crack": "defect", "hole": "good", "good": "ok"}
    assert read_values("label", class_map=class_map) == ["defect", "defect", "ok", "good"]


@pytest.mark.parametrize("layout", ["split{fold}/{label}", "x/{label}/fold_{fold}", "train/Fold-{fold}/{label}"])
def test_directories_name_the_folds(layout):
    write(" ".join(f"{layout.format(fold=fold, label=label)}/1.png" for fold in (0, 1, 2) for label in "ab"))
    samples = discover_dataset(".").samples
    assert sorted((s.fold[-1], s.label, s.split, s.group) for s in samples) == [
        (fold, label, "train", "") for fold in "012" for label in "ab"
    ]


def test_folds_beside_a_test_split_and_as_several_data():
    write("fold1/a/1.png fold1/b/2.png fold2/a/3.png fold2/b/4.png test/a/5.png")
    for data in (".", ["fold1", "fold2", "test"]):
        assert read_values("fold", data) == ["fold1", "fold1", "fold2", "fold2", ""]
        assert read_values("split", data) == ["train"] * 4 + ["test"]
    assert read_values("label", class_level=1, exclude="test") == ["fold1", "fold1", "fold2", "fold2"]


def test_folds_that_each_have_splits_need_a_flag():
    write(
        " ".join(f"fold{fold}/{split}/{label}/1.png" for fold in (1, 2) for split in ("train", "val") for label in "ab")
    )
    with pytest.raises(InputError, match="--include val"):
        read_rows()
    assert read_values("fold", include="val") == ["fold1", "fold1", "fold2", "fold2"]


def test_a_fold_column_must_cover_the_training_images():
    write("1.png 2.png 3.png", **{"train.csv": "file,label,kfold\n1.png,a,0\n2.png,b,1.0", "test.csv": "file\n3.png"})
    assert read_values("fold", fold_column="kfold") == ["0", "1"] and read_values("fold") == ["", ""]
    write(**{"train.csv": "file,label,kfold\n1.png,a,0\n2.png,b,"})
    with pytest.raises(InputError, match=r"in none: 2\.png"):
        read_rows(fold_column="kfold")


def test_images_directories_pair_with_tables_in_order():
    write("A/1.png B/1.png more/x/2.png", **{"a.csv": "file,label\n1.png,x", "b.csv": "file,label\n1.png,y"})
    assert read_rows(["a.csv", "more", "b.csv"], images=["A", "B"]) == ["A/1.png:x", "B/1.png:y", "more/x/2.png:x"]


@pytest.mark.parametrize("data", [".", "labels.csv"])
def test_a_padded_table_without_a_header_is_read_by_column_numbers(data):
    text = "images/c1.png   1.0   mono\nimages/c2.png   0.0   mono\nimages/c10.png  0.0   poly\n"
    write("images/c1.png images/c2.png images/c10.png", **{"labels.csv": text})
    with pytest.raises(InputError, match=r"labels\.csv.*'2', '3'\. Pass --label-column"):
        read_rows(data)
    assert read_values("label", data, path_column="1", label_column=2) == ["1.0", "0.0", "0.0"]
    assert read_values("group", data, label_column="2", group_column="3") == ["mono", "mono", "poly"]


def test_equal_numbers_are_one_label_or_group():
    write("a.png b.png c.png", **{"t.csv": "file,label,group\na.png,1,7\nb.png,1.0,7.00\nc.png,0.50,70"})
    assert read_rows() == ["a.png:1:7", "b.png:1:7", "c.png:0.50:70"]
    samples = discover_dataset(".", known_classes=["1.0", "0.5"]).samples
    assert [sample.label for sample in samples] == ["1.0", "1.0", "0.5"]


def test_absolute_paths_name_the_listed_images():
    write("a/1.png b/2.png", **{"t.csv": f"file,label\n{Path('a/1.png').absolute()},a\nb/../b/2.png,b"})
    assert read_rows() == ["a/1.png:a", "b/2.png:b"]


@pytest.mark.parametrize("photograph", ["image.png", "star.jpg", "photo_1.jpg", "1.jpg"])
def test_silhouettes_beside_one_photograph_are_kept(photograph):
    write(f"a/{photograph}", "a/1.png a/2.png a/3.png a/star-1.png a/star-2.png b/1.png")
    assert len(read_rows()) == 7


def test_predict_excludes_masks_in_a_directory_but_not_named_files():
    write("a/1.jpg a/2.jpg", "a/1.png a/2_mask.png")
    assert [sample.item.name for sample in discover_images(["a", "a/1.png"]).samples] == ["1.jpg", "2.jpg", "1.png"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("a/p1/9.png a/p2/9.png b/p3/9.png", ["p1", "p2", "p3"]),
        ("a/p1/9.png b/Imgs/p3/9.png", ["p1", "p3"]),
        ("a/p1/visit2/9.png a/p1/visit3/9.png b/p9/9.png", ["p1", "p1", "p9"]),
    ],
)
def test_a_small_test_set_keeps_the_training_groups(files, expected):
    write(files)
    manifest = discover_dataset(".", known_classes="ab", is_known_group={"p1", "p2", "p3"}.__contains__)
    assert [sample.group for sample in manifest.samples] == expected


def test_data_is_a_class_directory_only_if_no_class_is_inside():
    write("a/p1/1.png a/p2/2.png b/b/3.png b/new/4.png")
    for data, expected in (("a", ["a", "a"]), ("b", ["b", "new"])):
        assert [sample.label for sample in discover_dataset(data, known_classes="ab").samples] == expected
