"""Compare images' speckles, in time that grows linearly with their number.

Images are put in order of class and roughness. Each is compared with its neighbours in that order by a short key, and
with the closest few of those in full. A pair are retakes if they agree far better than chance allows, and far better
than each does with a usual image of its class. The second test keeps apart digits, and parts in a jig.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from ondelet.data.preprocessing import stack_alike
from ondelet.data.retakes.speckle import find_detail, frequency_count, orientations, search_keys, speckle
from ondelet.data.retakes.thumbnails import grey_thumbnails
from ondelet.data.samples import Indices, Sample
from ondelet.spool import Spool

# Down and across. The even ones come first, and only they are used for keys.
_ZOOMS = [(1.0, 1.0), (1.05, 1.05), (1.1, 1.1), (1.16, 1.16), (1.06, 1.0), (1.0, 1.06)]
_NEIGHBOURS = 2000  # on each side in the order
_CANDIDATES = 10
_REFERENCES = 24  # images that show what is usual, for the set and for each class
_SMALLEST_CLASS = 8  # a smaller one may well be all retakes, and says nothing about what is usual
_USUAL_MARGIN, _CHANCE_MARGIN = 2.5, 5.0
_BATCH_PIXELS = 2**18


@dataclass(frozen=True)
class Signatures:
    """What is compared of each image."""

    side: int  # of the thumbnails
    speckles: Tensor  # (N, 2, K, K), int8
    labels: Indices
    roughness: NDArray[np.float32]
    only_signs: bool = False  # as a saved run keeps them

    def take(self, indices: Indices) -> Self:
        rows = torch.from_numpy(indices)
        return replace(
            self, speckles=self.speckles[rows], labels=self.labels[indices], roughness=self.roughness[indices]
        )

    def packed_signs(self) -> NDArray[np.uint8]:
        return np.packbits((self.speckles.flatten(1) > 0).numpy(), 1)

    @classmethod
    def from_signs(cls, side: int, packed: NDArray[np.uint8], labels: Indices, roughness: NDArray[np.float32]) -> Self:
        count = frequency_count(side)
        bits = np.unpackbits(packed, 1, 2 * count * count).view(np.int8)
        return cls(side, torch.from_numpy(2 * bits - 1).view(-1, 2, count, count), labels, roughness, only_signs=True)

    @property
    def sort_keys(self) -> NDArray[np.float64]:
        return 2.0 * self.labels + self.roughness.clip(0, 1)


class Matches(NamedTuple):
    """Each query's closest images, with similarities as Fisher's z."""

    candidates: Indices  # (queries, few)
    similarities: NDArray[np.float32]  # (queries, few)
    thresholds: NDArray[np.float32]  # (queries,)
    usual: NDArray[np.float32]  # (queries,): the similarity to a usual image, in units of chance


class RetakeFinder:
    """Reads the images once, and then finds their retakes among themselves or among a run's training images."""

    def __init__(self, samples: Sequence[Sample], labels: Indices, side: int) -> None:
        self._batch = _BATCH_PIXELS // side**2
        self._maps = Spool()
        speckles, coverage, roughness = [], [], []
        for start in range(0, len(samples), self._batch):
            images = map(_thumbnail_source, samples[start : start + self._batch])
            detail = find_detail(torch.cat([grey_thumbnails(stack, side) for stack in stack_alike(images)]))
            self._maps.append(detail.maps.half().numpy())
            speckles.append(speckle(detail.maps).mul_(64).round_().clamp_(-127, 127).to(torch.int8))
            coverage.append(detail.coverage)
            roughness.append(detail.roughness)
        self.signatures = Signatures(side, torch.cat(speckles), labels, torch.cat(roughness).numpy())
        self._coverage = torch.cat(coverage)

    def pairs(self) -> tuple[Indices, NDArray[np.bool_]]:
        """(2, pairs) of retakes among the images; and for each image, whether most of its class look just like it."""
        # Both images of a pair are queries in turn, so each only needs to be enlarged.
        matches = self._match(self.signatures, _ZOOMS)
        thresholds = np.maximum(matches.thresholds[:, None], matches.thresholds[matches.candidates])
        queries, ranks = np.nonzero(matches.similarities > thresholds)
        return np.stack([queries, matches.candidates[queries, ranks]]), matches.usual > 4 * _CHANCE_MARGIN

    def retakes_of(self, known: Signatures) -> NDArray[np.bool_]:
        """For each image, whether it is a retake of a known one."""
        reductions = [(1 / down, 1 / across) for down, across in _ZOOMS[1:]]
        matches = self._match(known, _ZOOMS + reductions)
        return np.greater(matches.similarities.max(1), matches.thresholds)

    def _match(self, index: Signatures, zooms: list[tuple[float, float]]) -> Matches:
        is_self = index is self.signatures
        order = np.argsort(index.sort_keys, kind="stable")
        places = np.searchsorted(index.sort_keys[order], self.signatures.sort_keys)
        keys = torch.cat([search_keys(index.speckles[part]) for part in torch.from_numpy(order).split(4096)])
        is_even = torch.tensor([down == across for down, across in zooms])
        chance = (math.pi / 2 if index.only_signs else 1) / math.sqrt(index.speckles[0].numel())
        references = _References(index)

        done, results = [], []
        for rows in self._batches_in_order():
            maps = self._read_maps(rows)
            queries = torch.stack([speckle(maps, zoom) for zoom in zooms], 1)
            window = slice(max(places[rows[0]] - _NEIGHBOURS, 0), places[rows[-1]] + _NEIGHBOURS)
            closeness = (search_keys(queries[:, is_even]) @ keys[window].T).amax(1)
            nearest = closeness.topk(min(_CANDIDATES + is_self, closeness.shape[1]), sorted=False).indices
            candidates = order[window][nearest.numpy()]

            vectors = _unit_vectors(orientations(queries.sign() if index.only_signs else queries)).flatten(1, 2)
            others = _unit_vectors(index.speckles[torch.from_numpy(candidates)])
            similarities = _fisher_z((others @ vectors.mT).amax(2), index.only_signs)
            if is_self:
                similarities[torch.from_numpy(candidates == rows[:, None])] = 0
            usual = references.usual_similarity(vectors, self.signatures.labels[rows], rows if is_self else None)
            usual.clamp_(min=1.5 * chance)
            # An image with little detail, such as a single stroke, agrees with more by chance.
            thresholds = _USUAL_MARGIN * usual + _CHANCE_MARGIN * chance / self._coverage[rows]
            done.append(rows)
            results.append((candidates, similarities.numpy(), thresholds.numpy(), (usual / chance).numpy()))
        original_order = np.argsort(np.concatenate(done))
        return Matches(*(np.concatenate(column)[original_order] for column in zip(*results, strict=True)))

    def _batches_in_order(self) -> Iterator[Indices]:
        order = np.argsort(self.signatures.sort_keys, kind="stable")
        for start in range(0, len(order), self._batch):
            yield order[start : start + self._batch]

    def _read_maps(self, rows: Indices) -> Tensor:
        side = self.signatures.side
        maps = np.empty((len(rows), side, side), np.float16)
        for target, row in zip(maps, rows.tolist(), strict=True):
            self._maps.read_into(target, row * target.nbytes)
        return torch.from_numpy(maps).float()


class _References:
    """A few images drawn from the whole set, and from each class."""

    def __init__(self, index: Signatures) -> None:
        self._index = index
        self._shuffled = np.random.default_rng(0).permutation(len(index.labels))
        self._shuffled_labels = index.labels[self._shuffled]

    def usual_similarity(self, vectors: Tensor, labels: Indices, own_rows: Indices | None) -> Tensor:
        """Each query's median similarity to the set or to its class, whichever is higher."""
        usual = self._median_similarity(vectors, self._shuffled, own_rows)
        for label in np.unique(labels):
            classmates = self._shuffled[self._shuffled_labels == label]
            rows = None if own_rows is None else own_rows[labels == label]
            mine = torch.from_numpy(np.flatnonzero(labels == label))
            usual[mine] = usual[mine].maximum(self._median_similarity(vectors[mine], classmates, rows))
        return usual

    def _median_similarity(self, vectors: Tensor, pool: Indices, own_rows: Indices | None) -> Tensor:
        if len(pool) < _SMALLEST_CLASS:
            return torch.zeros(len(vectors))
        chosen = pool[:_REFERENCES]
        cosines = (vectors @ _unit_vectors(self._index.speckles[torch.from_numpy(chosen)]).T).amax(1)
        if own_rows is not None:
            cosines[torch.from_numpy(own_rows[:, None] == chosen)] = 0
        return _fisher_z(cosines.median(1).values, self._index.only_signs)


def _thumbnail_source(sample: Sample) -> NDArray:
    return sample.cached_thumbnail() if sample.cached_thumbnail else sample.pixels()


def _unit_vectors(speckles: Tensor) -> Tensor:
    return normalize(speckles.flatten(-3).float(), dim=-1)


def _fisher_z(cosines: Tensor, of_signs: bool) -> Tensor:
    correlations = torch.sin(math.pi / 2 * cosines) if of_signs else cosines
    return correlations.clamp(0, 0.9999).atanh()
