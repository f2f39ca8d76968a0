"""Pooled scattering coefficients at one or more image sizes: the features of scat-linear."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ondelet.models.inputs import Resize, Standardize
from ondelet.models.linear import BlockFeatures, LinearClassifier
from ondelet.scattering.layers import LogScattering, NormalizeByParent, RotationPool
from ondelet.scattering.module import Scattering2D

_LOG_FLOOR = 1e-4  # of the images' spread


class Pooling(NamedTuple):
    description: str
    per_path: int  # features


POOLINGS = {
    "mean": Pooling("log, averaged", 2),
    "max": Pooling("log, maximum", 1),
    "rotations": Pooling("log, pooled over rotations", 3),
    "halves": Pooling("log, 2×2 cells", 4),
    "quarters": Pooling("log, 4×4 cells", 16),
    "plain": Pooling("no log, 4×4 cells", 16),
    # With order 2 divided by its parent, which takes the contrast out of it.
    "mean-ratio": Pooling("log of ratios, averaged", 2),
    "halves-ratio": Pooling("log of ratios, 2×2 cells", 4),
    "quarters-ratio": Pooling("log of ratios, 4×4 cells", 16),
}


class Block(NamedTuple):
    """One group of features: resize the image, scatter it with `J`, and pool the maps."""

    height: int
    width: int
    J: int
    pooling: str

    @property
    def view(self) -> str:
        return f"{self.height}x{self.width}_J{self.J}"


class ScatteringFeatures(BlockFeatures):
    """Images to the features of each block, (N, channels, paths, features a path)."""

    def __init__(self, in_channels: int, image_size: tuple[int, int], blocks: Iterable[Sequence]) -> None:
        super().__init__(in_channels, image_size, [Block(*block) for block in blocks])
        self.standardize = Standardize(in_channels, yuv=True)
        one_a_view = {block.view: block for block in self.blocks}
        self.views = nn.ModuleDict({view: View(image_size, block) for view, block in one_a_view.items()})

    def view(self, block: Block) -> "View":
        view = self.views[block.view]
        assert isinstance(view, View)
        return view

    def shape(self, block: Block) -> tuple[int, int, int]:
        view = self.view(block)
        paths = (view.rotations if block.pooling == "rotations" else view.log).paths
        return self.in_channels, len(paths), POOLINGS[block.pooling].per_path

    def forward(self, images: Tensor, blocks: Sequence[Block]) -> list[Tensor]:
        images, features = self.standardize(images), dict[Block, Tensor]()
        for name in dict.fromkeys(block.view for block in blocks):
            sharing = [block for block in blocks if block.view == name]
            pooled = self.view(sharing[0])(images, [block.pooling for block in sharing])
            features.update(zip(sharing, pooled, strict=True))
        return [features[block] for block in blocks]


class View(nn.Module):
    """One size and one J. The blocks that differ only in their pooling share its scattering."""

    def __init__(self, image_size: tuple[int, int], block: Block) -> None:
        super().__init__()
        self.resize = Resize(image_size, (block.height, block.width))
        self.scattering = Scattering2D(block.J)
        self.log, self.rotations = LogScattering(self.scattering, _LOG_FLOOR), RotationPool(self.scattering)
        self.ratios = NormalizeByParent(self.scattering)
        for cells in (2, 4):
            rows, columns = (_cell_weights(side >> block.J, cells) for side in (block.height, block.width))
            self.register_buffer(f"cells{cells}", torch.kron(rows, columns), persistent=False)

    def forward(self, images: Tensor, poolings: Sequence[str]) -> list[Tensor]:
        return self.pool(self.scattering(self.resize(images)), poolings)

    def pool(self, maps: Tensor, poolings: Sequence[str]) -> list[Tensor]:
        logs = self.log(maps).flatten(-2)

        def means() -> Tensor:
            # The mean of the log describes the typical place; the log of the mean, the strongest ones.
            return torch.stack([logs.mean(-1), self.log(maps.mean((-2, -1), keepdim=True))[..., 0, 0]], -1)

        def peaks() -> Tensor:
            return logs.amax(-1, keepdim=True)

        recipes = {
            "mean": means,
            "max": peaks,
            "rotations": lambda: self.rotations(torch.cat([means(), peaks()], -1)[..., None])[..., 0],
            "halves": lambda: logs @ self.get_buffer("cells2"),
            "quarters": lambda: logs @ self.get_buffer("cells4"),
            "plain": lambda: maps.flatten(-2) @ self.get_buffer("cells4"),
        }
        pooled = {name: recipes[name]() for name in dict.fromkeys(name.removesuffix("-ratio") for name in poolings)}
        return [
            pooled[name] if name in pooled else self._less_parents(pooled[name.removesuffix("-ratio")])
            for name in poolings
        ]

    def _less_parents(self, logs: Tensor) -> Tensor:
        lower, second_order = logs.split([logs.shape[-2] - len(self.ratios.parents), len(self.ratios.parents)], -2)
        return torch.cat([lower, second_order - lower.index_select(-2, self.ratios.parents)], -2)


def scat_linear(
    num_classes: int, in_channels: int, image_size: tuple[int, int], blocks: Sequence[Sequence] | None = None
) -> nn.Module:
    """`blocks` are (height, width, J, pooling); `train` chooses them, and fits the weights in closed form."""
    default = (*image_size, min(4, max(1, min(image_size).bit_length() - 3)), "halves")
    return LinearClassifier(ScatteringFeatures(in_channels, image_size, blocks or [default]), num_classes)


def _cell_weights(length: int, cells: int) -> Tensor:
    """(length, cells): each cell averages its share of an axis, with samples on a border split between two."""
    overlap = torch.arange(length * cells).view(length, cells) // length
    return torch.nn.functional.one_hot(overlap, cells).sum(1) / length
