"""Recognize what ondelet writes, which is never data."""

from collections.abc import Collection
from fnmatch import filter as filter_names
from pathlib import Path

PNG_METADATA = {"Software": "ondelet"}  # the text chunk of the saliency maps and figures that ondelet draws
_PNG_CHUNK = b"tEXtSoftware\0ondelet"


def is_run_directory(names: Collection[str]) -> bool:
    """Whether a directory with these entries holds a run: finished, interrupted or in progress."""
    is_finished = "run.json" in names and filter_names(names, "weights-*.safetensors")
    is_interrupted = "checkpoint.safetensors" in names and "metrics.jsonl" in names
    is_starting = names and all(name.startswith((".ondelet-", "metrics.jsonl", "tensorboard")) for name in names)
    return bool(is_finished or is_interrupted or is_starting)


def is_output_image(file: Path) -> bool:
    if file.suffix.lower() != ".png" or not file.is_file():
        return False
    try:
        with file.open("rb", buffering=0) as stream:
            return _PNG_CHUNK in stream.read(256)
    except OSError:
        return False  # reported later, with the other unreadable images
