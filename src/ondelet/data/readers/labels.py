"""Normalize labels and groups, whichever reader gave them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ondelet.data.readers.manifest import DatasetManifest
from ondelet.data.readers.options import ReadRequest
from ondelet.data.samples import natural_order
from ondelet.errors import InputError, listing

_DECIMAL = re.compile(r"-?\d+\.(\d\d?|\d{4,})")  # 1.000 may be a thousand


def normalize_labels(manifest: DatasetManifest, request: ReadRequest) -> None:
    """Apply --class-map, give each number one spelling, and check the class names that result."""
    renamed = {normalize_number(old): new for old, new in request.options.renamed_classes.items()}
    labels = {sample.label: renamed.get(normalize_number(sample.label), sample.label) for sample in manifest.samples}
    unused = natural_order(set(renamed) - set(map(normalize_number, labels)))
    if unused and not request.known_classes:  # a test set need not have every class
        raise InputError(
            f"--class-map names {_format_names(unused)}, but the classes are {_format_names(natural_order(labels))}."
        )
    # A run's spelling takes precedence, and then the shortest.
    names = [*sorted(labels.values(), key=len, reverse=True), *sorted(request.known_classes)]
    spellings = {normalize_number(name): name for name in names}
    for index, sample in enumerate(manifest.samples):
        label, fold = spellings[normalize_number(labels[sample.label])], normalize_number(sample.fold)
        group = sample.group if request.is_known_group(sample.group) else normalize_number(sample.group)
        original_label = normalize_number(sample.label) if renamed else ""
        manifest.samples[index] = replace(sample, label=label, group=group, fold=fold, original_label=original_label)
    if merged := natural_order(set(labels.values()) - set(spellings.values())):
        manifest.warnings.append(f"the labels {_format_names(merged)} are read as the classes of the same number.")

    examples = {sample.label: sample.name for sample in manifest.samples if isinstance(sample.item, Path)}
    if request.needs_labels:
        check_spellings("label", examples)
    if combined := [label for label in natural_order(examples) if _is_combination(label, examples)]:
        manifest.warnings.append(
            f"{_format_names(combined)} seems to be several labels in one. "
            "An image has one class here, so each combination is a class of its own."
        )


def normalize_number(name: str) -> str:
    """'1.0' gives '1', and '0.50' gives '0.5'. Other text is unchanged."""
    return name.rstrip("0").removesuffix(".") if _DECIMAL.fullmatch(name) else name


def check_spellings(role: str, locations: Mapping[str, str], prefix: str = "") -> None:
    """Refuse two names that differ only as a typo would. `locations` says where each name occurs."""
    spellings: dict[str, str] = {}
    for name, location in locations.items():
        other = spellings.setdefault(_normalize_spelling(name), name)
        if normalize_number(other) != normalize_number(name):
            remedy = f", or merge them with --class-map '{name}={other}'" if role == "label" else ""
            raise InputError(
                f"{prefix}{location} has the {role} {name!r} and {locations[other]} has {other!r}. "
                f"Rename one if they differ; otherwise spell them alike{remedy}."
            )


def is_one_to_one(pairs: Iterable[tuple[object, object]]) -> bool:
    """Whether two labellings divide the images identically."""
    distinct = set(pairs)
    return len(distinct) == len({first for first, _ in distinct}) == len({second for _, second in distinct})


def _normalize_spelling(name: str) -> str:
    """Case is significant in letters and genotypes, such as Aa."""
    if name.isalpha() and len(name) <= 2:
        return name
    if re.fullmatch(r"\d+(\.\d+)?", name):  # 07, 7 and 7.000
        return (name if "." in name else f"{name}.").strip("0")
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def _is_combination(label: str, labels: Collection[str]) -> bool:
    """As "rust scab" is beside "rust" and "scab", or Label Studio's list of choices."""
    alternatives = (re.split(separator, label) for separator in (r"\s*[,;|+/&]\s*", r"\s+"))
    is_joined = any(len(parts) > 1 and all(part in labels for part in parts) for parts in alternatives)
    return is_joined or label.startswith('{"choices"')


def _format_names(names: list[str]) -> str:
    return listing([repr(name) for name in names], 10)
