"""The reader of labels and groups in file names, by --label-pattern and --group-pattern."""

import re
from dataclasses import replace
from pathlib import Path

from ondelet.data.readers.listing import Listing, get_relative_name
from ondelet.data.readers.manifest import DatasetManifest
from ondelet.data.readers.options import DataOptions
from ondelet.data.readers.partitions import assign_partitions
from ondelet.data.samples import Sample, class_name
from ondelet.errors import InputError, indented_examples

# The text before the first number of a file name, as in cat_12.jpg, and after the last, as in 12_cat.jpg.
_COMMON_PATTERNS = (r"([^/\d]+?)[ ._(-]*\d[^/]*$", r"[^/]*\d[ ._-]+([^/\d]+)\.\w+$")


def read_file_names(files: Listing, options: DataOptions) -> DatasetManifest:
    """Without a pattern, the samples have no labels."""
    manifest = DatasetManifest([Sample(image, str(image), split="") for image in files.images])
    apply_pattern(manifest, "label", files.root, options)
    assign_partitions(manifest, files.root, options)
    return manifest


def apply_pattern(manifest: DatasetManifest, role: str, root: Path, options: DataOptions) -> None:
    """Set each sample's `role`, "label" or "group", if the options have a pattern for it."""
    if role not in options.patterns:
        return
    pattern = options.patterns[role]
    flag = f"--{role}-pattern '{pattern.pattern}'"
    if not all(isinstance(sample.item, Path) for sample in manifest.samples):
        raise InputError(f"{flag} needs image files, and DATA holds arrays.")
    names = [get_relative_name(Path(sample.name), root) for sample in manifest.samples]
    values = [_get_capture(pattern.search(class_name(name))) for name in names]
    if unmatched := [name for name, value in zip(names, values, strict=True) if not value]:
        raise InputError(
            f"{flag} captures nothing in {len(unmatched):,} of {len(names):,} paths:{indented_examples(unmatched, 5)}\n"
            "Correct the pattern, or remove those files with --exclude."
        )
    for index, value in enumerate(values):
        sample = manifest.samples[index]
        manifest.samples[index] = replace(sample, label=value) if role == "label" else replace(sample, group=value)
    setattr(manifest, f"{role}s_from", [flag])


def suggest_label_pattern(images: list[Path]) -> tuple[str, list[str]]:
    """A common pattern that divides all the images into classes, with each image's label; or a placeholder."""
    for pattern in map(re.compile, _COMMON_PATTERNS):
        labels = [_get_capture(pattern.match(image.name)) for image in images]
        if all(labels) and 1 < len(set(labels)) < len(labels):
            return pattern.pattern, labels
    return "REGEX", []


def _get_capture(match: re.Match[str] | None) -> str:
    return (match[1] or "") if match else ""
