"""How a network is trained, as data."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ondelet.data.augmentation import Augmentation


@dataclass(frozen=True)
class Schedule:
    """The rate falls by `drop` at each of `milestones` (shares of the run), or else as `decay` says."""

    epochs: float | None  # None: for as long as the time budget lasts
    batch: int = 128
    optimizer: str = "sgd"  # "sgd", "adam", or "muon" on convolutions with Nesterov SGD on the rest
    rate: float = 0.1
    weight_decay: float = 5e-4
    decay: str = "steps"  # "steps", "linear" (to zero) or "exponential" (to `drop` times the rate)
    milestones: tuple[float, ...] = ()
    drop: float = 0.1
    warmup: float = 0.0
    label_smoothing: float = 0.0
    mixup: float = 0.0  # the largest share of another image
    balance_classes: bool = False
    augmentation: Augmentation = field(default_factory=Augmentation)

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"augmentation": self.augmentation.as_json()}

    def rate_factor(self, done: float) -> float:
        if done < self.warmup:
            return 0.1 + 0.9 * done / self.warmup
        if self.decay == "linear":
            return (1 - done) / (1 - self.warmup)
        drops = done if self.decay == "exponential" else sum(done >= milestone for milestone in self.milestones)
        return float(self.drop**drops)
