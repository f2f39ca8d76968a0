"""Select the span of the file names that the images confirm as a group, and group a data set by it."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ondelet.data.dataset import Dataset
from ondelet.data.groups import count_groups_by_class, merge_named_groups
from ondelet.data.name_groups.descriptors import Descriptors, compute_descriptors
from ondelet.data.name_groups.evidence import (
    SIGNIFICANCE_LEVEL,
    NeighbourTest,
    count_equal_rows,
    encode_keys,
    encode_rows,
    subsample_rows,
)
from ondelet.data.name_groups.spans import NameRule, NameSpan, enumerate_spans
from ondelet.data.samples import TEST, Indices, rank_by_name
from ondelet.data.sampling import group_members

# Fewer values, such as "top" and "side" or three cameras, are conditions that every fold should contain.
_MIN_GROUP_COUNT = 5


class _Candidate(NamedTuple):
    span: NameSpan
    keys: Indices


def infer_name_groups(data: Dataset) -> Dataset:
    """`data` with the inferred groups added to its own. Groups that DATA names take precedence."""
    if any(sample.group for sample in data.samples):
        return data
    # A key that only repeats a class that --class-map merged is no group, so the search uses the original classes.
    original_classes = [sample.original_label or sample.label for sample in data.samples]
    original_labels = np.unique(original_classes, return_inverse=True)[1]
    search = _SpanSearch(replace(data, labels=original_labels).take(subsample_rows(len(data))))
    selected = search.select_candidate()
    if selected is None:
        return data

    # Equal keys in different classes, splits or folds are one group only where the images confirm that too.
    names = selected.span.extract_keys(data.samples)
    is_per_class = _is_reused(encode_keys(names), data.labels) and not search.is_linked_across_classes(selected.keys)
    if is_per_class:
        names = _add_prefixes(names, [sample.label for sample in data.samples])
    partitions = _get_partition_names(data)
    spans_partitions = _is_reused(encode_keys(names), encode_keys(partitions))
    if spans_partitions and not search.is_linked_across_partitions(selected.keys):
        names = _add_prefixes(names, partitions)
    return _apply_groups(data, names, NameRule(selected.span, is_per_class))


class _SpanSearch:
    """On a subsample of the images, which are read only if some span is shared within a class."""

    def __init__(self, data: Dataset) -> None:
        self._data, self._rows = data, np.arange(len(data))

    def select_candidate(self) -> _Candidate | None:
        """The span with the most evidence; then a coarser one, such as a video's patient, while it adds evidence."""
        labels, selected = self._data.labels, None
        candidates, blocks = self._list_candidates(), self._data.info.fingerprints
        while candidates:
            first_of_blocks = np.unique(blocks, return_index=True)[1]
            test = NeighbourTest(self._descriptors, labels, blocks, first_of_blocks)
            best = self._select_best(candidates, test)
            if best is None:
                break
            selected, blocks = best, encode_rows(labels, best.keys)
            candidates = [each for each in candidates if each is not best and not _is_reused(blocks, each.keys)]
        return selected

    def is_linked_across_classes(self, keys: Indices) -> bool:
        return self._across_classes.measure_evidence(keys) > 0

    def is_linked_across_partitions(self, keys: Indices) -> bool:
        partitions = encode_keys(_get_partition_names(self._data))
        return NeighbourTest(self._descriptors, self._data.labels, partitions, self._rows).measure_evidence(keys) > 0

    def _list_candidates(self) -> list[_Candidate]:
        """One span for each distinct way of dividing the classes, other than into single images or not at all."""
        labels = self._data.labels
        class_sizes = count_equal_rows(labels)
        best: dict[bytes, tuple[tuple[int, ...], _Candidate]] = {}
        for span, texts in enumerate_spans(self._data.samples):
            keys = encode_keys(texts)
            codes = encode_rows(labels, keys)
            _, first_rows, sizes = np.unique(codes, return_index=True, return_counts=True)
            if ((sizes[codes] > 1) & (sizes[codes] < class_sizes)).any():
                # Prefer "patient3" to its fragment "3", and to "benign_patient3", which hides a link between classes.
                cost = span.tokenizer, len(np.unique(keys)), -sum(map(len, texts)), *span.complexity
                partition = first_rows[codes].tobytes()
                if partition not in best or cost < best[partition][0]:
                    best[partition] = cost, _Candidate(span, keys)
        return [candidate for _, candidate in best.values()]

    def _select_best(self, candidates: list[_Candidate], test: NeighbourTest) -> _Candidate | None:
        """The simplest of the confirmed candidates that are not significantly worse than the most likely one."""
        measured = [(test.measure_evidence(candidate.keys, len(candidates)), candidate) for candidate in candidates]
        confirmed = [(evidence, each) for evidence, each in measured if evidence and self._has_enough_groups(each)]
        if not confirmed:
            return None
        min_evidence = max(evidence for evidence, _ in confirmed) - np.log(len(candidates) / SIGNIFICANCE_LEVEL)
        equivalent = [candidate for evidence, candidate in confirmed if evidence >= min_evidence]
        return min(equivalent, key=lambda candidate: candidate.span.complexity)

    def _has_enough_groups(self, candidate: _Candidate) -> bool:
        """Keys that divide only a few of the classes are subclasses, such as the kinds of defect beside "good"."""
        labels, keys = self._data.labels, candidate.keys
        has_key = np.not_equal(candidate.span.extract_keys(self._data.samples), "")
        key_counts = count_groups_by_class(labels[has_key], keys[has_key], int(labels.max()) + 1)
        if 2 * np.sum(key_counts > 1) <= len(np.unique(labels)):
            return False
        groups = keys if self.is_linked_across_classes(keys) else encode_rows(labels, keys)
        return len(np.unique(groups[has_key & (key_counts[labels] > 1)])) >= _MIN_GROUP_COUNT

    @cached_property
    def _descriptors(self) -> Descriptors:
        return compute_descriptors(self._data.samples)

    @cached_property
    def _across_classes(self) -> NeighbourTest:
        residuals = self._descriptors.copy()
        for members in group_members(self._data.labels):
            residuals[members] -= residuals[members].mean(0)
        return NeighbourTest(residuals, np.zeros_like(self._rows), self._data.labels, self._rows)


def _apply_groups(data: Dataset, names: list[str], rule: NameRule) -> Dataset:
    """A class that the names would reduce to one group could not be scored, so its images get no name."""
    rows = np.flatnonzero([sample.split != TEST for sample in data.samples])

    def find_collapsed_classes(groups: Indices) -> Indices:
        before, after = (count_groups_by_class(data.labels[rows], each[rows]) for each in (data.groups, groups))
        return np.flatnonzero((after == 1) & (before > 1))

    is_collapsed = np.isin(data.labels, find_collapsed_classes(merge_named_groups(data.groups, names)))
    names = ["" if is_dropped else name for name, is_dropped in zip(names, is_collapsed, strict=True)]
    groups = merge_named_groups(data.groups, names)
    if not any(names) or len(find_collapsed_classes(groups)):
        return data
    samples = [replace(sample, group=name) for sample, name in zip(data.samples, names, strict=True)]
    return replace(data, samples=samples, groups=groups, ranks=rank_by_name(samples), name_rule=rule)


def _is_reused(keys: Indices, scopes: Indices) -> bool:
    """Whether some key occurs in more than one scope."""
    return bool((count_equal_rows(keys) > count_equal_rows(keys, scopes)).any())


def _get_partition_names(data: Dataset) -> list[str]:
    return [sample.fold or sample.split for sample in data.samples]


def _add_prefixes(names: list[str], prefixes: list[str]) -> list[str]:
    return [name and f"{prefix}/{name}" for name, prefix in zip(names, prefixes, strict=True)]
