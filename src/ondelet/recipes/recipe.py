"""One experiment of a paper."""

from dataclasses import dataclass, field
from typing import Any

from ondelet.training.network.schedule import Schedule


@dataclass(frozen=True)
class Recipe:
    name: str
    source: str  # where the paper reports it
    data: str  # a named set, or a folder
    model: str
    size: int
    paper: dict[str, str]  # the paper's figures in percent, by metric
    schedule: Schedule | None = None  # None: a linear SVM on fixed features
    options: dict[str, Any] = field(default_factory=dict)
    repeats: int = 1
    per_class: int | None = None  # training images drawn for each repeat
    official_folds: bool = False  # STL-10's own folds stand in for the draws
    crop: float | None = None
    sparsity: float = 0.0  # score with this share of the first layer's angular spectrum set to zero
    depth: int = 0  # of the features under an SVM: 0 is scattering, 1 to 3 are an encoder's F1 to F3
    adaptation: str | None = None  # how the recipe itself departs from the paper
