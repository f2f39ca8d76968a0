"""List the images and tables under a directory."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from pathlib import Path

from ondelet.data.decoding import EXTENSIONS, RAW_EXTENSIONS, has_image_signature
from ondelet.data.readers.keywords import is_table_name
from ondelet.data.readers.manifest import DatasetManifest, describe_left_out
from ondelet.data.readers.masks import find_masks
from ondelet.data.readers.options import DataOptions
from ondelet.data.readers.outputs import is_output_image, is_run_directory
from ondelet.data.readers.sheets import TABLE_EXTENSIONS
from ondelet.data.samples import natural_order
from ondelet.errors import InputError

Directory = tuple[str, ...]  # the names from DATA down to an image's parent

_SYSTEM_NAMES = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "dicomdir"}
_SIDECAR_EXTENSIONS = {".json", ".md", ".xml", ".yaml", ".yml"}  # often one per image, so they are not opened
_UNSUPPORTED_EXTENSIONS = (
    *(".czi", ".dm3", ".dm4", ".eps", ".exr", ".fit", ".fits", ".hdr", ".ico", ".ims", ".jxl", ".lif", ".mha", ".mhd"),
    *(".mrc", ".mrxs", ".nd2", ".nii", ".nii.gz", ".npy", ".nrrd", ".oib", ".oir", ".pcx", ".psd", ".raw", ".svg"),
    *(".vsi", ".xcf", ".zvi", ".avi", ".mov", ".mp4"),
)


@dataclass
class Listing:
    """The files under `root`, in natural order."""

    root: Path
    images: list[Path] = field(default_factory=list)
    excluded: dict[Path, str] = field(default_factory=dict)  # the reason for each image that is not in `images`
    tables: list[Path] = field(default_factory=list)
    empty_directories: list[Path] = field(default_factory=list)

    def create_manifest(self) -> DatasetManifest:
        """A manifest of the exclusions, without samples. Raises `InputError` if no image remains."""
        manifest = DatasetManifest()
        for file, reason in self.excluded.items():
            manifest.exclude(reason, [get_relative_name(file, self.root)])
        if not self.images:
            reasons = "".join(f" Left out {text}." for text in describe_left_out(manifest.left_out))
            raise InputError(f"{self.root} has no images.{reasons}")
        return manifest


def list_directory(root: Path, options: DataOptions, mask_remedy: str = "--keep-masks uses them") -> Listing:
    listing, images = Listing(root), []
    for file in _walk_directory(root, (), listing.empty_directories):
        suffix = file.suffix.lower()
        if is_output_image(file):
            listing.excluded[file] = "images that ondelet drew"
        elif suffix in EXTENSIONS:  # by extension, so that a damaged image is reported
            images.append(file)
        elif suffix in RAW_EXTENSIONS:
            listing.excluded[file] = "in camera RAW, which must first be developed into TIFF, PNG or JPEG"
        elif file.name.lower().endswith(_UNSUPPORTED_EXTENSIONS):
            listing.excluded[file] = "in a format that ondelet does not read"
        elif suffix in TABLE_EXTENSIONS:
            is_candidate = suffix != ".txt" or is_table_name(file.stem)  # most .txt files are boxes or notes
            if is_candidate and not _match_globs(options.exclude, [file], root):
                listing.tables.append(file)
        elif suffix not in _SIDECAR_EXTENSIONS and file.is_file() and has_image_signature(file):
            images.append(file)
    listing.excluded |= find_filtered_images(images, root, options)
    if not options.keep_masks:
        masks = find_masks([image for image in images if image not in listing.excluded], root)
        listing.excluded |= dict.fromkeys(masks, f"segmentation masks ({mask_remedy})")
    listing.images = [image for image in images if image not in listing.excluded]
    return listing


def find_filtered_images(images: list[Path], root: Path, options: DataOptions) -> dict[Path, str]:
    """The images that --include or --exclude removes, with the reason."""
    included = _match_globs(options.include, images, root) if options.include else set(images)
    excluded = _match_globs(options.exclude, images, root)
    filtered = {image: "by --exclude" for image in images if image in excluded}
    return filtered | {image: "by --include" for image in images if image not in included}


def get_relative_name(file: Path, root: Path) -> str:
    """With `/` as the separator. A table may also name a file by an absolute path, or outside `root`."""
    depth = len(root.parts)
    if file.parts[:depth] == root.parts and file.anchor == root.anchor:
        return "/".join(file.parts[depth:])
    return Path(os.path.relpath(file, root)).as_posix() if file.drive == root.absolute().drive else file.as_posix()


def get_directory(file: Path, root: Path) -> Directory:
    return tuple(get_relative_name(file, root).split("/")[:-1])


def _walk_directory(directory: Path, ancestors: tuple[Path, ...], empty_directories: list[Path]) -> Iterator[Path]:
    resolved = directory.resolve()
    with os.scandir(directory) as entries:
        is_directory = {entry.name: entry.is_dir() for entry in entries}
    if resolved in ancestors or is_run_directory(is_directory):  # the first is a cycle of symbolic links
        return
    visible = (name for name in is_directory if not name.startswith((".", "~$")))  # Excel's lock files start with ~$
    names = natural_order(name for name in visible if name.lower() not in _SYSTEM_NAMES)
    if not names and ancestors:
        empty_directories.append(directory)
    yield from (directory / name for name in names if not is_directory[name])
    for name in names:
        if is_directory[name]:
            yield from _walk_directory(directory / name, (*ancestors, resolved), empty_directories)


def _match_globs(globs: str | Sequence[str] | None, files: list[Path], root: Path) -> set[Path]:
    """A glob may match any sequence of whole names in a path: the file's, a directory's, or several."""
    if not globs:
        return set()
    alternatives = []
    for glob in [globs] if isinstance(globs, str) else globs:
        trimmed = glob.replace("\\", "/").removeprefix("./").removeprefix("**/").rstrip("/")
        alternatives += [translate(form) for form in (trimmed, f"{trimmed}/*", f"*/{trimmed}", f"*/{trimmed}/*")]
    pattern = re.compile("|".join(alternatives), re.IGNORECASE)
    return {file for file in files if pattern.match(f"/{get_relative_name(file, root)}")}
