"""A linear classifier on features that come in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ondelet.native.tracing import untraced

Block = Any  # names one group of features; a tuple of numbers and text, so that it can be saved as JSON


class BlockFeatures(nn.Module, ABC):
    """Maps images, (N, in_channels, *image_size) with white at 1, to any of its `blocks` of features."""

    reads_full_size: ClassVar[bool] = False  # it takes the images from their files again, rather than the run's input
    prefers_gpu: ClassVar[bool] = False

    def __init__(self, in_channels: int, image_size: tuple[int, int], blocks: Sequence[Block]) -> None:
        super().__init__()
        self.in_channels, self.image_size = in_channels, image_size
        self.blocks: list[Block] = [tuple(block) if isinstance(block, list) else block for block in blocks]

    @abstractmethod
    def shape(self, block: Block) -> tuple[int, ...]:
        """Of one image's features."""

    @abstractmethod
    def forward(self, images: Tensor, blocks: Sequence[Block]) -> list[Tensor]:
        """(N, *shape(block)) for each of `blocks`."""


class LinearClassifier(nn.Module):
    """The scores are Σ (features − centre) · weights + bias, over the blocks."""

    def __init__(self, features: BlockFeatures, num_classes: int) -> None:
        super().__init__()
        self.features, self.blocks = features, features.blocks
        shapes = [features.shape(block) for block in self.blocks]
        self.weights = nn.ParameterList([torch.zeros(*shape, num_classes) for shape in shapes])
        self.centres = nn.ParameterList([nn.Parameter(torch.zeros(shape), requires_grad=False) for shape in shapes])
        self.bias = nn.Parameter(torch.zeros(num_classes))

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.bias
        blocks = zip(self.features(images, self.blocks), self.centres, self.weights, strict=True)
        for features, centre, weights in blocks:
            scores = scores + _multiply((features - centre).flatten(1), weights.flatten(0, -2))
        return scores


def _multiply(rows: Tensor, weights: Tensor) -> Tensor:
    """BLAS sums a lone row in another order, so an image would score otherwise alone than in a batch."""
    if untraced(rows) and len(rows) == 1:
        return (rows.repeat(2, 1) @ weights)[:1]
    return rows @ weights
