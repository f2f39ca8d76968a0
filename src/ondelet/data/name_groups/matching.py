"""Recognise new images of the groups that a run inferred from its training images' names."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ondelet.data.dataset import Dataset
from ondelet.data.groups import hash_names
from ondelet.data.name_groups.descriptors import Descriptors, compute_descriptors
from ondelet.data.name_groups.evidence import NeighbourTest, encode_rows, subsample_rows
from ondelet.data.name_groups.spans import NameRule
from ondelet.data.samples import Indices
from ondelet.data.sampling import group_members

_IMAGES_PER_GROUP = 4


@dataclass(frozen=True)
class GroupExemplars:
    """A few training images of each inferred group, one row each."""

    rule: NameRule
    key_hashes: NDArray[np.int64]
    labels: Indices
    descriptors: Descriptors

    @classmethod
    def select(cls, data: Dataset, rule: NameRule) -> Self:
        key_hashes = _hash_keys(data, rule)
        rows = []
        for members in group_members(encode_rows(data.labels, key_hashes)):
            if data.samples[members[0]].group:
                evenly_spaced = np.linspace(0, len(members) - 1, _IMAGES_PER_GROUP).round().astype(int)
                rows += np.unique(members[evenly_spaced]).tolist()
        return cls(rule, key_hashes[rows], data.labels[rows], compute_descriptors([data.samples[row] for row in rows]))

    def match_names(self, data: Dataset) -> NDArray[np.bool_]:
        """For each new image, whether its name has the key of a training group."""
        return np.isin(_hash_keys(data, self.rule), self.key_hashes)

    def confirm_matches(self, matches: Dataset) -> bool:
        """Whether images that `match_names` selected resemble those groups, rather than merely reuse their names."""
        queries = matches.take(subsample_rows(len(matches)))
        descriptors = np.concatenate([self.descriptors, compute_descriptors(queries.samples)])
        is_query = np.arange(len(descriptors)) >= len(self.labels)
        labels = np.concatenate([self.labels, queries.labels])
        test = NeighbourTest(descriptors, labels, is_query.astype(np.int64), np.flatnonzero(is_query))
        return test.measure_evidence(np.concatenate([self.key_hashes, _hash_keys(queries, self.rule)])) > 0


def _hash_keys(data: Dataset, rule: NameRule) -> NDArray[np.int64]:
    keys = rule.span.extract_keys(data.samples)
    if rule.is_per_class:
        keys = [f"{sample.label}/{key}" for sample, key in zip(data.samples, keys, strict=True)]
    return hash_names(keys)
