"""What a run predicts with: one model or several, their scores weighted and added."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ondelet.models.inputs import Resize
from ondelet.models.linear import BlockFeatures


@dataclass(frozen=True)
class Member:
    name: str
    image_size: tuple[int, int]
    options: dict[str, Any] = field(default_factory=dict)
    weight: float = 1.0  # calibration and blending in one
    # With either of these, the model also scores a mirrored or enlarged copy, and the two are averaged.
    mirror: bool = False
    zoom: float = 1.0

    @property
    def label(self) -> str:
        return str(self.options.get("label", self.name))

    @property
    def n_views(self) -> int:
        """Test-time augmentation scores each image this many times."""
        return 2 if self.mirror or self.zoom > 1 else 1


class Ensemble(nn.Module):
    def __init__(self, image_size: tuple[int, int], members: Sequence[Member], models: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members, self.models = list(members), nn.ModuleList(models)
        self._features: list[BlockFeatures | None] = [getattr(model, "features", None) for model in models]
        self.resizes, self.zooms = nn.ModuleList(), nn.ModuleList()
        for member in members:
            self.resizes.append(Resize(image_size, member.image_size))
            self.zooms.append(Resize(image_size, member.image_size, member.zoom))

    @property
    def full_size_features(self) -> BlockFeatures | None:
        return next((features for features in self._features if _reads_full_size(features)), None)

    @property
    def prefers_gpu(self) -> bool:
        return any(isinstance(features, BlockFeatures) and features.prefers_gpu for features in self._features)

    def forward(self, images: Tensor, full_size: Tensor | None = None) -> Tensor:
        return self.combine(self.member_scores(images, full_size))

    def member_inputs(self, images: Tensor, full_size: Tensor | None = None) -> list[Tensor]:
        return [
            full_size if full_size is not None and _reads_full_size(features) else resize(images)
            for features, resize in zip(self._features, self.resizes, strict=True)
        ]

    def member_scores(self, images: Tensor, full_size: Tensor | None = None) -> list[Tensor]:
        """(N, classes) for each member, before its weight."""
        all_scores, inputs = [], self.member_inputs(images, full_size)
        for member, model, own_images, zoom in zip(self.members, self.models, inputs, self.zooms, strict=True):
            scores = model(own_images)
            if member.n_views == 2:
                second_view = zoom(images).flip(-1) if member.mirror else zoom(images)
                scores = (scores + model(second_view)) / 2
            all_scores.append(scores)
        return all_scores

    def combine(self, member_scores: Sequence[Tensor]) -> Tensor:
        weighted = [member.weight * scores for member, scores in zip(self.members, member_scores, strict=True)]
        return torch.stack(weighted).sum(0)


def _reads_full_size(features: object) -> bool:
    return isinstance(features, BlockFeatures) and features.reads_full_size
