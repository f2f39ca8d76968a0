"""The schedule that `train` gives a network when no recipe does."""

from dataclasses import replace
from math import prod

from ondelet.data.augmentation import Augmentation
from ondelet.models.compact import halvings_for
from ondelet.training.network.schedule import Schedule

_DEFAULT_EPOCHS, _DEFAULT_VIEWS = 20, 100_000  # whichever is longer
_PIXELS_A_MINUTE = 1.2e8  # on two cores; not measured as it runs, so that a resumed run chooses alike
MANY_IMAGES = 10_000
STRONG_AUGMENTATION = Augmentation(
    shift=0.125, rotation=15, zoom=0.4, stretch=0.3, brightness=0.7, contrast=0.7, colour=0.8, erase=0.5, grey=0.3
)
MILD_AUGMENTATION = Augmentation(
    shift=0.1, rotation=5, zoom=0.2, stretch=0.1, brightness=0.3, contrast=0.3, colour=0.3, erase=0.4
)


def default_schedule(
    model: str, images: int, epochs: float | None, is_timed: bool, augmentation: Augmentation
) -> Schedule:
    """The fewer the images, the more often each is seen."""
    if epochs is None and not is_timed:
        epochs = max(_DEFAULT_EPOCHS, min(_DEFAULT_VIEWS / images, 500))
    common = Schedule(epochs, decay="linear", warmup=0.05, balance_classes=True, augmentation=augmentation)
    if model == "multipath":  # it has no convolutions, and underfits
        return replace(common, optimizer="adam", rate=0.01, weight_decay=0.0)
    if images > MANY_IMAGES:
        return replace(common, optimizer="muon", batch=256, rate=0.08, weight_decay=1e-3, label_smoothing=0.2)
    mixup = 0.0 if augmentation == Augmentation() else 0.4
    return replace(common, optimizer="muon", batch=64, rate=0.1, weight_decay=2e-3, label_smoothing=0.2, mixup=mixup)


def default_options(
    model: str, images: int, size: tuple[int, int], epochs: float | None, minutes: float | None
) -> dict[str, float]:
    options: dict[str, float] = {}
    likely_epochs = _PIXELS_A_MINUTE * minutes / (images * prod(size)) if minutes else epochs or 0
    if model in ("scat-cnn", "plain-cnn") and likely_epochs >= 150:
        options |= {"members": 3, "width": 2 / 3}  # one network stops gaining here, and three narrower ones do better
    if model == "scat-cnn" and halvings_for(size) == 2:
        options["finer"] = True  # small images have little detail to spare
    return options
