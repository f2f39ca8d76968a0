"""The test that tells a group from a coincidence of names: does an image's nearest neighbour share its key?"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from ondelet.data.name_groups.descriptors import Descriptors, split_views
from ondelet.data.samples import Indices
from ondelet.data.sampling import group_members

# Videos give odds ratios above 30. Imaging conditions, such as an exposure or a scale, give up to about 10.
_MIN_ODDS_RATIO = 15
SIGNIFICANCE_LEVEL = 0.01
_CHUNK_SIZE = 256


class NeighbourTest:
    """Compares each query with the images of its own stratum that are outside its own block.

    If keys are unrelated to the images, a query's nearest neighbour among them shares its key as often as a random
    one does. With the classes as strata, a key that only repeats the label therefore scores nothing.
    """

    def __init__(self, descriptors: Descriptors, strata: Indices, blocks: Indices, queries: Indices) -> None:
        self._strata, self._blocks = strata, blocks
        pool_sizes = count_equal_rows(strata) - count_equal_rows(strata, blocks)
        self._queries = queries[pool_sizes[queries] > 0]
        self._pool_sizes = pool_sizes[self._queries]
        self._neighbours = np.stack([self._find_neighbours(view) for view in split_views(descriptors)])

    def measure_evidence(self, keys: Indices, test_count: int = 1) -> float:
        """The log-likelihood ratio of "neighbours share keys" to chance; 0 unless the effect is large and significant.

        `test_count` is the number of candidate keys that are tested, for the Bonferroni correction.
        """
        same_key_counts = count_equal_rows(self._strata, keys) - count_equal_rows(self._strata, keys, self._blocks)
        chances = same_key_counts[self._queries] / self._pool_sizes
        is_trial = (chances > 0) & (chances < 1)
        if not is_trial.any():
            return 0.0
        queries, chances = self._queries[is_trial], chances[is_trial]
        neighbours = max(self._neighbours[:, is_trial], key=lambda view: np.sum(keys[view] == keys[queries]))
        is_hit = keys[neighbours] == keys[queries]

        hit_rate, chance_rate = is_hit.mean(), chances.mean()
        if hit_rate * (1 - chance_rate) < _MIN_ODDS_RATIO * chance_rate * (1 - hit_rate):
            return 0.0
        evidence = float(np.log(np.where(is_hit, hit_rate / chances, (1 - hit_rate) / (1 - chances))).sum())
        # Mutual neighbours are one observation, not two.
        independent_fraction = np.unique(np.sort([queries, neighbours], axis=0), axis=1).shape[1] / len(queries)
        p_value = np.exp(-evidence * independent_fraction)  # Chernoff's bound
        return evidence if p_value * test_count * len(self._neighbours) < SIGNIFICANCE_LEVEL else 0.0

    def _find_neighbours(self, vectors: Descriptors) -> Indices:
        neighbours = np.zeros(len(vectors), np.int64)
        is_query = np.isin(np.arange(len(vectors)), self._queries)
        for members in group_members(self._strata):
            queries = members[is_query[members]]
            for start in range(0, len(queries), _CHUNK_SIZE):
                chunk = queries[start : start + _CHUNK_SIZE]
                distances = cdist(vectors[chunk], vectors[members], "sqeuclidean")
                distances[self._blocks[chunk, None] == self._blocks[members]] = np.inf
                neighbours[chunk] = members[distances.argmin(1)]
        return neighbours[self._queries]


def encode_keys(keys: Sequence[str]) -> Indices:
    """For each key, the index of its first occurrence. An empty key matches no other."""
    first_indices: dict[str, int] = {}
    return np.array([first_indices.setdefault(key, index) if key else index for index, key in enumerate(keys)])


def encode_rows(*columns: Indices) -> Indices:
    """A code from 0 for each distinct combination of the columns' values."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, column_codes = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(values) + column_codes, return_inverse=True)[1]
    return codes


def count_equal_rows(*columns: Indices) -> Indices:
    """For each row, the number of rows that equal it in all `columns`, itself included."""
    codes = encode_rows(*columns)
    return np.bincount(codes)[codes]


def subsample_rows(row_count: int) -> Indices:
    """Rows to test on, in a fixed random order, so that ties between distances are not broken by name.

    The expected number of sampled pairs from one group grows with size² / `row_count`, so a size proportional to
    √`row_count` keeps the test's power constant, and its all-pairs distances linear in `row_count`.
    """
    return np.random.default_rng(0).permutation(row_count)[: max(1500, round(15 * row_count**0.5))]
