"""Scattering as a feature source. No one size or pooling is right for all images, so it offers about 35 candidates."""

from collections.abc import Sequence
from itertools import product
from math import prod, sqrt
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ondelet.errors import InputError
from ondelet.features.source import Candidate, FeatureRequest, FeatureSource, Term, blocks_of
from ondelet.models.pooled_scattering import POOLINGS, Block, ScatteringFeatures, View
from ondelet.scattering.transform import Transform

_Scale = tuple[float, int]  # the mean side that the image is resized to, and J
_Zooms = list[_Scale]  # one scale, or several under which the class should not change

_ANYWHERE = [("mean",), ("max",), ("mean", "max"), ("rotations",)]
_IN_PLACE = [("halves",), ("quarters",)]
_MULTIPLY_ADDS_A_PIXEL = 2000


class ScatteringSource(ScatteringFeatures, FeatureSource):
    name = "scat-linear"
    prior_share = 1.0
    offered: list[Candidate]

    @classmethod
    def offer(cls, request: FeatureRequest) -> Self:
        size = request.preprocessing.size
        candidates = _with_fixed(_list_candidates(size), request.J, request.pooling)
        source = cls(request.preprocessing.channels, size, blocks_of(candidates))
        source.offered = candidates
        return source

    def candidates(self) -> list[Candidate]:
        return self.offered

    def fit(self, images: Tensor) -> None:
        self.standardize.fit(images)

    def describe(self, block: Block) -> str:
        return f"{block.height}×{block.width}, J={block.J}, {POOLINGS[block.pooling].description}"

    def cost(self) -> float:
        pixels = {block.view: block.height * block.width for block in self.blocks}
        return _MULTIPLY_ADDS_A_PIXEL * self.in_channels * sum(pixels.values())

    def evidence(self, images: Tensor, weights: Sequence[Tensor], centres: Sequence[Tensor]) -> Tensor:
        """Class activation maps, summed over the sizes."""
        standardized, maps_by_view = self.standardize(images), dict[str, Tensor]()
        grid = max(((block.height >> block.J, block.width >> block.J) for block in self.blocks), key=prod)
        total = images.new_zeros(len(images), 1, *grid)
        for block, weight in zip(self.blocks, weights, strict=True):
            view = self.view(block)
            if block.view not in maps_by_view:
                maps_by_view[block.view] = view.scattering(view.resize(standardized))
            total += interpolate(_places(view, maps_by_view[block.view], block.pooling, weight), grid, mode="bilinear")
        return total[:, 0]


def sees_layout(candidate: Candidate) -> bool:
    """Whether the features say where in the image things are."""
    return candidate[0][0].pooling in ("quarters", "plain")


def _places(view: View, maps: Tensor, pooling: str, weight: Tensor) -> Tensor:
    """(N, 1, h, w): the gradient in each log coefficient, times its excess over the mean of its map."""
    with torch.enable_grad():
        maps = maps.detach().requires_grad_()
        (features,) = view.pool(maps, [pooling])
        (gradient,) = torch.autograd.grad((features * weight).sum(), maps)
    logs = view.log(maps.detach())[:, :, 1:]
    by_log = (gradient * maps.detach())[:, :, 1:]
    excess = logs - logs.mean((-2, -1), keepdim=True)
    return (by_log * excess).sum((1, 2))[:, None] * prod(maps.shape[-2:])


def _list_candidates(size: tuple[int, int]) -> list[Candidate]:
    side = sqrt(size[0] * size[1])
    top = min(max(side, 64), 192)
    J = 4 if top >= 128 else 3
    ladder: list[_Scale] = [(top * share, J) for share in (1, 2 / 3, 1 / 2, 1 / 3, 1 / 4)]
    whole, half, quarter = ([scale] for scale in ladder[::2])
    near, far = ladder[:3], ladder[2:]

    # Each row: the poolings to try, and the scales to try them at, alone or side by side.
    rows: list[tuple[list[tuple[str, ...]], list[list[_Zooms]]]] = [
        (_ANYWHERE + _IN_PLACE, [[whole], [half], [whole, half, quarter]]),
        # Textures seen from several distances.
        ([("mean", "max")], [[near]]),
        ([("mean", "max"), ("halves",)], [[near, far]]),
        # Objects that fill the frame.
        ([("quarters",), ("plain",)], [[[(64, 3)]], [[(32, 3)]], [[(32, 2)]]]),
        ([("quarters",)], [[[(48, 3), (40, 3), (32, 3)]]]),
        # The same, whatever the contrast.
        ([("mean-ratio",)], [[whole], [whole, half, quarter], [near]]),
        ([("halves-ratio",)], [[whole, half, quarter]]),
        ([("quarters-ratio",)], [[[(64, 3)]], [[(32, 2)]]]),
    ]
    if side >= 1.3 * top:  # small flaws in large images
        rows.append((_ANYWHERE, [[[(side, 4)]]]))

    candidates = []
    for pooling_sets, scale_sets in rows:
        for poolings, scales in product(pooling_sets, scale_sets):
            candidates.append(tuple(_term(size, zooms, pooling) for zooms, pooling in product(scales, poolings)))
    return list(dict.fromkeys(candidates))


def _term(size: tuple[int, int], zooms: _Zooms, pooling: str) -> Term:
    side, blocks = sqrt(size[0] * size[1]), []
    for new_side, J in zooms:
        window = 2**J
        height, width = (window * max(1, round(length * new_side / side / window)) for length in size)
        blocks.append(Block(height, width, J, pooling))
    return tuple(blocks)


def _with_fixed(candidates: list[Candidate], J: int | None, pooling: str | None) -> list[Candidate]:
    """The same candidates, with what the user has fixed."""
    if pooling is not None and pooling not in POOLINGS:
        raise InputError(f"pooling={pooling!r} is unknown; choose from {', '.join(POOLINGS)}.")
    window = 1 if J is None else 2 ** Transform(J).J

    def fix(block: Block) -> Block:
        return Block(max(block.height, window), max(block.width, window), J or block.J, pooling or block.pooling)

    fixed = []
    for candidate in candidates:
        terms = [tuple(map(fix, term)) for term in candidate]
        fixed.append(tuple(dict.fromkeys(terms)))
    return list(dict.fromkeys(fixed))
