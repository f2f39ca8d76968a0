"""The parameters of a reader: the user's options, and what the calling command requires."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ondelet.data.samples import class_name
from ondelet.errors import InputError, require_positive


@dataclass(frozen=True)
class DataOptions:
    """How to read DATA. Each is a keyword of `train`, `Run.evaluate` and `write_features`, and one of their flags.

    A column is given by its header, or by its number from 1. A pattern is a regular expression that is searched for in
    an image's path relative to DATA, with `/` as the separator; its first capture group is the value.

    Attributes:
        images: the directory of a table's images, if not the table's own; or one directory for each table, in order.
        path_column: the column that names the images.
        label_column: the column of the labels, or several one-hot columns separated by commas.
        group_column: the column that identifies the part or patient, or "none".
        split_column: the column of train, val and test, or "none".
        class_level: take the classes from the directories this many levels below DATA, whatever tables there are.
        include: glob patterns. Only images whose name, path below DATA or directory matches one are used.
        exclude: glob patterns. Images and tables that match one are excluded.
        keep_masks: also use images that look like segmentation masks.
        ignore_groups: take no groups from columns, directories or file names.
        ignore_retakes: search only for exact copies.
        label_pattern: a pattern that captures the label.
        group_pattern: a pattern that captures the group.
        fold_column: the column of the cross-validation folds; "none" also ignores fold directories.
        class_map: renames or merges classes, as {old: new} or as strings "OLD=NEW".
    """

    images: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None
    path_column: str | int | None = None
    label_column: str | int | None = None
    group_column: str | int | None = None
    split_column: str | int | None = None
    class_level: int | None = None
    include: str | Sequence[str] | None = None
    exclude: str | Sequence[str] | None = None
    keep_masks: bool = False
    ignore_groups: bool = False
    ignore_retakes: bool = False
    label_pattern: str | re.Pattern[str] | None = None
    group_pattern: str | re.Pattern[str] | None = None
    fold_column: str | int | None = None
    class_map: Mapping[str, str] | str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        require_positive(class_level=self.class_level)
        for role in ("label", "group"):
            if role in self.patterns and self.columns.get(role) is not None:
                raise InputError(f"--{role}-pattern and --{role}-column both give the {role}s; pass only one.")
        if self.label_pattern is not None and self.class_level is not None:
            raise InputError("--label-pattern and --class-level both give the labels; pass only one.")

    @cached_property
    def columns(self) -> dict[str, str | None]:
        """The specified column of each role; None where the role is disabled."""
        specified = {role: getattr(self, f"{role}_column") for role in ("path", "label", "split", "group", "fold")}
        columns: dict[str, str | None] = {role: str(name) for role, name in specified.items() if name is not None}
        for role in ("split", "group", "fold"):
            if str(columns.get(role, "")).lower() == "none":
                columns[role] = None
        if self.ignore_groups or (self.group_pattern is not None and "group" not in columns):
            columns["group"] = None
        return columns

    @cached_property
    def patterns(self) -> dict[str, re.Pattern[str]]:
        """The compiled pattern of each role that has one."""
        specified = {"label": self.label_pattern, "group": None if self.ignore_groups else self.group_pattern}
        return {role: _compile_pattern(role, pattern) for role, pattern in specified.items() if pattern is not None}

    @cached_property
    def renamed_classes(self) -> dict[str, str]:
        """`class_map` as a dictionary."""
        if isinstance(self.class_map, Mapping):
            pairs = [(str(old), str(new)) for old, new in self.class_map.items()]
        else:
            entries = [self.class_map] if isinstance(self.class_map, str) else self.class_map or []
            pairs = [entry.rpartition("=")[::2] for entry in entries]
        renamed: dict[str, str] = {}
        for old, new in pairs:
            if not old or not new:
                raise InputError(f"--class-map takes OLD=NEW, as in crack=defect, not {old or new!r}.")
            if renamed.setdefault(class_name(old), class_name(new)) != class_name(new):
                raise InputError(f"--class-map maps {old!r} to both {renamed[class_name(old)]!r} and {new!r}.")
        return renamed


@dataclass(frozen=True)
class ReadRequest:
    """What a reader receives beside its source."""

    options: DataOptions
    needs_labels: bool = True
    skip_missing: bool = False
    known_classes: frozenset[str] = frozenset()  # of the run, or of earlier DATA
    is_known_group: Callable[[str], bool] = frozenset().__contains__  # likewise
    images_directory: Path | None = None  # the --images that is paired with this source


def _compile_pattern(role: str, pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        compiled = re.compile(class_name(pattern)) if isinstance(pattern, str) else pattern
    except (re.error, OverflowError) as error:
        raise InputError(f"--{role}-pattern '{pattern}' is not a valid regular expression: {error}.") from None
    if not compiled.groups:
        raise InputError(f"--{role}-pattern '{compiled.pattern}' has no capture group; put the {role} in parentheses.")
    return compiled
