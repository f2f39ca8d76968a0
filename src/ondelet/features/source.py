"""A feature source maps images to features, and says what they cost and where in an image their evidence lies."""

import importlib
import pkgutil
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import ImageInfo
from ondelet.features import sources
from ondelet.features.pretrained import Pretrained
from ondelet.models.linear import Block, BlockFeatures

# A term is one block at each zoom of a scale augmentation, or a single block without one.
# A candidate is terms side by side under one ridge classifier.
Term = tuple[Block, ...]
Candidate = tuple[Term, ...]


@dataclass(frozen=True)
class FeatureRequest:
    """What a source may go by in deciding whether, and how, to take part in a fit."""

    preprocessing: Preprocessing
    info: ImageInfo
    J: int | None = None
    pooling: str | None = None
    backbone: Pretrained | None = None
    device: torch.device | str = "cpu"


class FeatureSource(BlockFeatures):
    """A subclass needs a `name`, `offer`, `shape` and `forward`.

    A saved run rebuilds it as `cls(in_channels, image_size, **options())`, and then loads its state.
    """

    name: ClassVar[str]  # in saved runs and in what users see
    prior_share: ClassVar[float] = 0.5  # of its scores in the blend, before the data is seen
    is_optional: ClassVar[bool] = False  # it is skipped unless a trial on a few images shows that it helps

    @property
    def label(self) -> str:
        return str(self.options().get("label", self.name))

    @classmethod
    @abstractmethod
    def offer(cls, request: FeatureRequest) -> Self | None:
        """The source with every block that is worth trying, or None to stay out."""

    def candidates(self) -> list[Candidate]:
        """The sets of blocks that cross-validation chooses among."""
        return [((block,),) for block in self.blocks]

    def fit(self, images: Tensor) -> None:
        """Learn what needs no labels, such as a scale, from some of the training images."""

    def options(self) -> dict[str, Any]:
        """As JSON."""
        return {"blocks": self.blocks}

    def describe(self, block: Block) -> str:
        """For `ondelet info`."""
        return ", ".join(map(str, block))

    def cost(self) -> float:
        """Roughly, the multiply-adds that one image takes. Cheaper sources are fitted first."""
        return self.in_channels * prod(self.image_size)

    def evidence(self, images: Tensor, weights: Sequence[Tensor], centres: Sequence[Tensor]) -> Tensor:
        """(N, h, w), on any grid over the image: how much each place adds to Σ (features − centres) · weights.

        `weights` has (N, *shape) for each block. Without a better rule, this is the gradient times the pixels.
        """
        with torch.enable_grad():
            pixels = images.detach().requires_grad_()
            pairs = zip(self(pixels, self.blocks), weights, strict=True)
            score = torch.stack([(features * weight).sum() for features, weight in pairs]).sum()
            (gradient,) = torch.autograd.grad(score, pixels)
        return (gradient * (images - images.mean((2, 3), keepdim=True))).sum(1)

    def width(self, block: Block) -> int:
        return prod(self.shape(block))

    def keeping(self, blocks: Sequence[Block]) -> Self:
        """The fitted source with only these blocks."""
        kept = type(self)(self.in_channels, self.image_size, **self.options() | {"blocks": blocks})
        kept.load_state_dict(self.state_dict())
        return kept.eval()


def source_types() -> dict[str, type[FeatureSource]]:
    """By name: those that the files in `sources` define."""
    modules = {f"{sources.__name__}.{module.name}" for module in pkgutil.iter_modules(sources.__path__)}
    for module in sorted(modules):
        importlib.import_module(module)
    return {kind.name: kind for kind in FeatureSource.__subclasses__() if kind.__module__ in modules}


def offered_sources(request: FeatureRequest) -> list[FeatureSource]:
    """Scattering, which the others are weighed against; then the cheapest first, and the optional ones last."""
    offers = [kind.offer(request) for kind in source_types().values()]
    taking_part = [source.eval() for source in offers if source is not None]
    return sorted(taking_part, key=lambda source: (source.prior_share < 1, source.is_optional, source.cost()))


def blocks_of(candidates: Sequence[Candidate]) -> list[Block]:
    blocks: list[Block] = []
    for candidate in candidates:
        for term in candidate:
            blocks += term
    return list(dict.fromkeys(blocks))
