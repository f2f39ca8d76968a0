"""Small flaws: how far the strongest spot or line stands out, anywhere in the image at its own resolution.

A faint scratch changes no mean, and is lost in resizing. But at some scale and angle it stands higher above the
texture than anything else in the image does.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from ondelet.features.source import Candidate, FeatureRequest, FeatureSource
from ondelet.models.inputs import to_grey
from ondelet.models.tiling import scatter_in_tiles
from ondelet.scattering.module import Scattering2D

MAX_PIXELS = 25_000_000
_SMALLEST_IMAGE, _SMALLEST_LEVEL, SHORTEST_SIDE = 225, 112, 32  # the first two are mean sides
_J, _ANGLES = 2, 16  # with more angles the wavelets are longer, and follow a thin line further
_REFLECTION_FADE = 1.7  # cells; at the border, the texture and its mirror image add up to false lines
_LEVELLED_FADE = 5.0
_FLOOR = 1e-4

_POOLINGS = {
    "peaks": "the highest dark spot, bright spot, thin line and thick line",
    "levelled": "the same, without what runs along a whole row, column or border",
    "by angle": "each wavelet's peak and mean",
}


class Block(NamedTuple):
    halvings: int  # of the image
    pooling: str


class FullResolutionSource(FeatureSource):
    name = "full-resolution"
    prior_share = 0.0
    is_optional = True
    reads_full_size = True
    black: Tensor

    def __init__(self, in_channels: int, image_size: tuple[int, int], blocks: Sequence[Sequence]) -> None:
        super().__init__(1 if in_channels == 3 else in_channels, image_size, [Block(*block) for block in blocks])
        self.scattering = Scattering2D(_J, L=_ANGLES, max_order=1)
        self.register_buffer("black", torch.zeros(()))

    @classmethod
    def offer(cls, request: FeatureRequest) -> Self | None:
        height, width = request.info.median_size
        side, bands = math.sqrt(height * width), request.preprocessing.channels
        shrink = min(1.0, math.sqrt(MAX_PIXELS / (1 if bands == 3 else bands)) / side)  # colour is read as grey
        size, side = (int(height * shrink), int(width * shrink)), side * shrink
        if side < _SMALLEST_IMAGE or min(size) < SHORTEST_SIDE or request.J or request.pooling:
            return None
        blocks = []
        for halvings in range(count_levels(*size)):
            blocks += [Block(halvings, pooling) for pooling in _POOLINGS]
        return cls(bands, size, blocks)

    def candidates(self) -> list[Candidate]:
        block_sets = [[block] for block in self.blocks]
        for pooling in ("peaks", "levelled"):
            block_sets.append([block for block in self.blocks if block.pooling == pooling])
        return [tuple((block,) for block in blocks) for blocks in block_sets]

    def fit(self, images: Tensor) -> None:
        self.black.fill_(min(0.0, float(to_grey(images).min())))

    def shape(self, block: Block) -> tuple[int, ...]:
        return (2, _J * _ANGLES) if block.pooling == "by angle" else (2 + _J,)

    def forward(self, images: Tensor, blocks: Sequence[Block]) -> list[Tensor]:
        features = {}
        for block, maps in self.maps(images, blocks):
            features[block] = _pool(maps, block.pooling)
        return [features[block] for block in blocks]

    def describe(self, block: Block) -> str:
        height, width = (side >> block.halvings for side in self.image_size)
        return f"{height}×{width} in tiles, {block.pooling}"

    def cost(self) -> float:
        return 3000 * math.prod(self.image_size)

    def evidence(self, images: Tensor, weights: Sequence[Tensor], centres: Sequence[Tensor]) -> Tensor:
        """Each peak that speaks for the class is credited to the places that come near its height."""
        grid = [side >> _J for side in self.image_size]
        total = images.new_zeros(len(images), 1, *grid)
        for block, maps in self.maps(images, self.blocks):
            weight, centre = weights[self.blocks.index(block)], centres[self.blocks.index(block)]
            credit = weight.clamp(min=0) * (_pool(maps, block.pooling) - centre).clamp(min=0.01)
            if block.pooling == "by angle":
                credit, maps = credit[:, 0], _in_standard_deviations(maps)
            nearness = maps.clamp(min=0) / maps.amax((2, 3), keepdim=True).clamp(min=_FLOOR)
            places = torch.einsum("nc,nchw->nhw", credit, nearness**4)
            total += interpolate(places[:, None], grid, mode="bilinear")
        return total[:, 0]

    def maps(self, images: Tensor, blocks: Sequence[Block]) -> Iterator[tuple[Block, Tensor]]:
        """Each block with the maps that it pools, (N, channels, h, w)."""
        grey = (to_grey(images) - self.black).clamp(min=0)
        # In the logarithm, a flaw in the shade has the contrast of one in the light.
        level = (grey / (grey.mean((2, 3), keepdim=True) + 1e-30) + 0.25).log()
        for halvings in range(max(block.halvings for block in blocks) + 1):
            level = avg_pool2d(level, 2) if halvings else level
            if wanted := [block for block in blocks if block.halvings == halvings]:
                low_pass, lines = scatter_in_tiles(self.scattering, level[:, 0]).split([1, _J * _ANGLES], 1)
                for block in wanted:
                    is_levelled = block.pooling == "levelled"
                    yield block, lines if block.pooling == "by angle" else _heights(low_pass, lines, is_levelled)


def count_levels(height: int, width: int) -> int:
    room = min(math.sqrt(height * width) / _SMALLEST_LEVEL, min(height, width) / SHORTEST_SIDE)
    return 1 + max(0, int(math.log2(room)))


def _pool(maps: Tensor, pooling: str) -> Tensor:
    if pooling == "by angle":
        return torch.stack([maps.amax((2, 3)), maps.mean((2, 3))], 1).clamp(min=0).add(_FLOOR).log()
    return maps.amax((2, 3)).clamp(min=0).add(1).log()


def _heights(low_pass: Tensor, lines: Tensor, is_levelled: bool) -> Tensor:
    """(N, 4, h, w): of dark spots, bright spots, and lines at any angle of each scale, in standard deviations."""
    surround = avg_pool2d(low_pass, 3, 1, 1, count_include_pad=False)
    surround = avg_pool2d(surround, 3, 1, 1, count_include_pad=False)
    darkness = _in_standard_deviations(surround - low_pass, is_levelled)
    by_scale = [_in_standard_deviations(angles, is_levelled).amax(1, keepdim=True) for angles in lines.chunk(_J, 1)]
    return torch.cat([darkness, -darkness, *by_scale], 1)


def _in_standard_deviations(maps: Tensor, is_levelled: bool = False) -> Tensor:
    if is_levelled:
        deviations = maps - maps.mean(2, keepdim=True)
        deviations = (deviations - deviations.mean(3, keepdim=True)) * _fade(maps, _LEVELLED_FADE)
    else:
        deviations = (maps - maps.mean((2, 3), keepdim=True)) * _fade(maps, _REFLECTION_FADE)
    return deviations / (deviations.square().mean((2, 3), keepdim=True).sqrt() + _FLOOR)


def _fade(maps: Tensor, cells: float) -> Tensor:
    """(h, w): from 0 at the border to 1 this many cells inside it."""
    ramps = []
    for length in maps.shape[2:]:
        places = torch.arange(length, device=maps.device) + 0.5
        ramps.append((places.minimum(length - places) / cells).clamp(max=1))
    return torch.outer(*ramps)
