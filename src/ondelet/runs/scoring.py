"""Score a run on labelled images, less those that it trained on."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ondelet.data.dataset import Dataset
from ondelet.data.readers import Data, DataOptions, DatasetManifest, discover_dataset
from ondelet.data.samples import TEST, class_indices, natural_order
from ondelet.data.splits import Protocol
from ondelet.errors import InputError, counted
from ondelet.evaluation.metrics import Evaluation
from ondelet.progress import notice
from ondelet.runs.provenance import Overlap

if TYPE_CHECKING:
    from ondelet.runs.run import Run


def evaluate(run: "Run", data: Data, skip_unreadable: bool, options: DataOptions) -> Evaluation:
    manifest = _read_manifest(run, data, skip_unreadable, options)
    manifest.show()
    test_split = [sample for sample in manifest.samples if sample.split == TEST]
    samples, info = run.read(test_split or manifest.samples, skip_unreadable, for_retakes=not options.ignore_retakes)
    unknown_classes = natural_order({sample.label for sample in samples} - set(run.class_names))
    dataset = Dataset.build(samples, info, class_indices(samples, [*run.class_names, *unknown_classes]))
    dataset, overlap = run.training_images.compare(dataset, not options.ignore_retakes, not options.ignore_groups)

    is_new = ~overlap.is_retake & ~overlap.in_training_group
    _report_overlap(overlap, is_new)
    # The training set itself is no retake, though a published test split may well hold copies.
    is_training_set = not test_split and overlap.is_copy.sum() >= run.training.get("images", 0)
    is_retake = overlap.is_retake & ~(overlap.is_copy & is_training_set)
    is_known = dataset.labels < len(run.class_names)

    rows = np.flatnonzero(is_new | (is_retake & is_known))
    everything = run.score(dataset.take(rows), Protocol.TEST_SPLIT if test_split else Protocol.NEW_IMAGES)
    scored, retakes, strangers = (
        everything.take(np.flatnonzero(chosen[rows])) for chosen in (is_new & is_known, is_retake, ~is_known)
    )
    return replace(scored, left_out=int(np.sum(~is_new)), retakes=retakes, of_unknown_classes=strangers)


def _read_manifest(run: "Run", data: Data, skip_unreadable: bool, options: DataOptions) -> DatasetManifest:
    """Where DATA names no groups, the run's own --group-pattern names them, if it matches every path."""
    read = partial(
        discover_dataset,
        data,
        skip_missing=skip_unreadable,
        known_classes=run.class_names,
        is_known_group=run.training_images.has_group,
    )
    manifest = read(options)
    if "group" in options.columns or any(sample.group for sample in manifest.samples):
        return manifest
    if pattern := run.training.get("group_pattern"):
        with suppress(InputError):
            return read(replace(options, group_pattern=pattern))
    split = run.training.get("split", {})
    if split.get("named_groups") and not split.get("inferred_groups"):
        manifest.warnings.append(
            "the run was trained on named groups, but DATA names none, so new images of those groups are scored. "
            "Name them with --group-pattern or --group-column."
        )
    return manifest


def _report_overlap(overlap: Overlap, is_new: NDArray[np.bool_]) -> None:
    by_name = int(np.sum(overlap.in_training_group & ~overlap.is_copy))
    by_pixels = int(np.sum(~is_new)) - by_name
    reasons = []
    if by_pixels:
        reasons.append(f"{by_pixels:,} images are left out, as the run trained on them or on retakes of them.")
    if by_name:
        reasons.append(
            f"{by_name:,} images are left out, as their groups have the names of training groups. "
            "If those are other parts under the same names, pass --ignore-groups."
        )
    if not is_new.any():
        raise InputError(f"A score needs images that are new to the run. {' '.join(reasons)}")
    for reason in reasons:
        notice(reason)
    if reused_count := int(overlap.has_reused_name.sum()):
        notice(
            f"the file names of {counted(reused_count, 'image')} match groups inferred in training, but the pixels do "
            "not confirm it; they are scored."
        )
