"""The result of every reader."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from ondelet.data.samples import Sample
from ondelet.errors import listing
from ondelet.progress import notice


@dataclass
class DatasetManifest:
    """The samples of DATA, the origin of their attributes, and what was excluded."""

    samples: list[Sample] = field(default_factory=list)
    labels_from: list[str] = field(default_factory=list)
    groups_from: list[str] = field(default_factory=list)
    folds_from: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)  # names by reason, which follows their count
    unused_columns: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)  # the names of the tables that were read

    def extend(self, other: Self) -> None:
        self.samples += other.samples
        for name in ("labels_from", "groups_from", "folds_from", "unused_columns", "warnings", "tables"):
            setattr(self, name, list(dict.fromkeys(getattr(self, name) + getattr(other, name))))
        for reason, names in other.left_out.items():
            self.exclude(reason, names)

    def exclude(self, reason: str, names: Iterable[str]) -> None:
        for name in names:
            self.left_out.setdefault(reason, []).append(name)

    def show(self) -> None:
        """For the commands that print no summary."""
        show_notices(self.left_out, self.warnings)


def show_notices(left_out: dict[str, list[str]], warnings: list[str]) -> None:
    for text in describe_left_out(left_out):
        notice(f"left out {text}.")
    for text in warnings:
        notice(text)


def describe_left_out(left_out: dict[str, list[str]]) -> list[str]:
    return [f"{len(names):,} {reason}: {listing(names, 3)}" for reason, names in left_out.items()]
