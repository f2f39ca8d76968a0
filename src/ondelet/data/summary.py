"""Say what was understood of DATA, before any work."""

import sys
from dataclasses import dataclass

import numpy as np

from ondelet.data.dataset import SplitScheme
from ondelet.data.readers.manifest import DatasetManifest, describe_left_out, show_notices
from ondelet.data.samples import Sample
from ondelet.data.splits import DatasetSplit, Protocol
from ondelet.errors import counted, listing
from ondelet.progress import is_reporting, printable


@dataclass(frozen=True)
class DataSummary:
    """What `train` understood of its DATA. `str()` of it gives the lines that the command prints.

    Attributes:
        classes: the number of images of each class, in all splits.
        labels_from: the folders or columns that gave the labels.
        splits: the number of images in each split that DATA names.
        folds_from: the directories or columns that gave folds.
        trained_on: the number of training images.
        measured_on: where the score will come from.
        split_scheme: how the scored images are separated from the others: "contiguous", "random" or "given".
        split_method: the same in words, for the folds, the draw and the validation sets.
        held_out: the number of images that will be scored; 0 under cross-validation.
        groups: the number of groups among the images in use, a lone image counting as one.
        groups_from: what tied images together.
        left_out: for each reason, the files or rows that are not used.
        unused_columns: of the label tables.
        warnings: sentences on what may make the model or its score other than expected.
    """

    classes: dict[str, int]
    labels_from: list[str]
    splits: dict[str, int]
    folds_from: list[str]
    trained_on: int
    measured_on: Protocol
    split_scheme: SplitScheme
    split_method: str
    held_out: int
    groups: int
    groups_from: list[str]
    left_out: dict[str, list[str]]
    unused_columns: list[str]
    warnings: list[str]

    def rows(self) -> list[tuple[str, str]]:
        """A heading and a text for each line."""
        counts = [f"{name} ({counted(count, 'image')})" for name, count in self.classes.items()]
        splits = ", ".join(f"{name} {count:,}" for name, count in self.splits.items())
        if len(self.splits) < 2:
            splits = f"folds from {listing(self.folds_from, 3)}" if self.folds_from else "none given"
        scored = f" ({self.held_out:,})" if self.held_out else ""
        plan = f"{self.trained_on:,} images train; scored {self.measured_on.phrase}{scored}"
        rows = [
            ("Images", f"{sum(self.classes.values()):,}, labelled by {listing(self.labels_from, 3)}"),
            ("Classes", f"{len(counts):,}: {listing(counts, 12)}"),
            ("Splits", f"{splits}. {plan}"),
            ("Scheme", self.split_method),
            ("Groups", f"{self.groups:,}, from {' and '.join(self.groups_from)}" if self.groups_from else "none"),
        ]
        rows += [("Left out", text) for text in describe_left_out(self.left_out)]
        if self.unused_columns:
            rows.append(("Unused", f"the columns {', '.join(self.unused_columns)}"))
        return rows + [("Note", text) for text in self.warnings]

    def __str__(self) -> str:
        return printable("\n".join(f"{heading + ':':<10}{text}" for heading, text in self.rows()))

    def show(self) -> None:
        """Print all of it along with progress; without, only what a caller would not expect."""
        if is_reporting():
            print(self, file=sys.stderr)
        else:
            show_notices(self.left_out, self.warnings)


def summarize(manifest: DatasetManifest, split: DatasetSplit, per_class: int | None) -> DataSummary:
    classes, splits = dict.fromkeys(split.class_names, 0), dict[str, int]()
    for sample in manifest.samples:
        classes[sample.label] += 1
        splits[sample.split] = splits.get(sample.split, 0) + 1
    parts = split.train, split.test, split.retakes
    groups = np.concatenate([part.groups for part in parts])
    return DataSummary(
        classes=classes,
        labels_from=manifest.labels_from,
        splits=dict(sorted(splits.items(), key=lambda item: ("train", "val", "test").index(item[0]))),
        folds_from=manifest.folds_from,
        trained_on=len(split.train),
        measured_on=split.protocol,
        split_scheme=split.scheme,
        split_method=split.describe()["method"],
        held_out=len(split.test),
        groups=len(np.unique(groups)),
        groups_from=manifest.groups_from + _describe_inferred_groups(split) + _describe_retakes(split),
        left_out=manifest.left_out,
        unused_columns=manifest.unused_columns,
        warnings=[
            *manifest.warnings,
            *_warn_of_scoring(split),
            *_warn_of_folds(manifest.samples, split),
            *_warn_of_classes(split, per_class),
        ],
    )


def _describe_inferred_groups(split: DatasetSplit) -> list[str]:
    rule = split.train.name_rule
    example = next((sample for sample in split.train.samples if sample.group), None)
    if rule is None or example is None:
        return []
    (key,) = rule.span.extract_keys([example])
    return [f"a part of the file name that similar images share ({key!r} in {example.short_name})"]


def _describe_retakes(split: DatasetSplit) -> list[str]:
    """Groups that are more than one name, or more than one unnamed image, were found from the pixels."""
    members: dict[int, list[str]] = {}
    for part in (split.train, split.test, split.retakes):
        for sample, group in zip(part.samples, part.groups.tolist(), strict=True):
            members.setdefault(group, []).append(sample.group)
    found = [names for names in members.values() if len(set(names)) > 1 or names.count("") > 1]
    if not found:
        return []
    kind = "retakes and copies" if split.train.signatures else "exact copies"
    return [f"{kind} found by their pixels ({sum(map(len, found)):,} images in {counted(len(found), 'group')})"]


def _warn_of_scoring(split: DatasetSplit) -> list[str]:
    warnings, names = [], split.class_names
    if len(split.retakes):
        warnings.append(f"{len(split.retakes):,} held-out images are retakes or copies of training images; not scored.")
    if split.in_training_groups:
        warnings.append(
            f"{split.in_training_groups:,} held-out images share a group with training images; not scored. "
            "If the groups only share names, pass --ignore-groups."
        )
    unscored = [names[label] for label in np.setdiff1d(np.arange(len(names)), split.scored_classes)]
    if unscored:
        is_nested = split.protocol is Protocol.CROSS_VALIDATION
        unit = "fold" if split.train.fold_names else "training image or group"
        cause = f"only one {unit}" if is_nested else "no held-out images"
        warnings.append(f"{cause} of {listing(unscored)}: trained on, but left out of the score.")
    grouped_classes = {sample.label for sample in split.train.samples if sample.group}
    if split.train.name_rule and (ungrouped := [name for name in names if name not in grouped_classes]):
        warnings.append(
            f"the file names give no groups in {listing(ungrouped)}. If such a class shows a single video or part, "
            "its score is too high."
        )
    look_alikes = [names[label] for label in split.train.look_alike_classes]
    if look_alikes and not grouped_classes:
        warnings.append(
            f"the images of {listing(look_alikes)} look so alike that retakes among them may go unnoticed. "
            "If one part was photographed more than once, name the parts as groups."
        )
    return warnings


def _warn_of_folds(samples: list[Sample], split: DatasetSplit) -> list[str]:
    if not any(sample.fold for sample in samples):
        return []
    if split.protocol is Protocol.GIVEN_FOLD:
        data = split.train.joined(split.test)
    elif split.protocol is Protocol.CROSS_VALIDATION and split.train.fold_names:
        data = split.train
    else:
        reason = "--per-class ignores them" if split.draw_scheme else f"it is measured {split.protocol.phrase}"
        return [f"DATA's folds do not give the score, as {reason}."]
    names = data.fold_names
    moved = [
        sample
        for sample, fold in zip(data.samples, data.assign_given_folds(), strict=True)
        if names[fold] != sample.fold
    ]
    if not moved:
        return []
    return [
        f"the given folds divide groups or retakes, so {counted(len(moved), 'image')} joined the fold with most of the "
        f"group: {listing([sample.short_name for sample in moved], 2)}. To keep the folds as given, pass "
        "--ignore-groups and --ignore-retakes."
    ]


def _warn_of_classes(split: DatasetSplit, per_class: int | None) -> list[str]:
    warnings, train = [], split.train
    counts = np.bincount(train.labels)
    if per_class and (short := [split.class_names[label] for label in np.flatnonzero(counts < per_class)]):
        warnings.append(f"fewer than {per_class} images to draw in {listing(short)}; all are used.")
    if counts.max() >= 5 * counts.min():
        warnings.append(
            f"classes have from {counts.min():,} to {counts.max():,} training images; go by the balanced accuracy."
        )
    pictures = np.unique(np.stack([train.info.fingerprints, train.labels], 1), axis=0)[:, 0]
    in_two_classes = np.unique(pictures[1:][pictures[1:] == pictures[:-1]])
    if len(in_two_classes):
        copies = [train.samples[i].short_name for i in np.flatnonzero(train.info.fingerprints == in_two_classes[0])]
        warnings.append(f"{counted(len(in_two_classes), 'picture')} in more than one class: {listing(copies, 2)}.")
    return warnings
