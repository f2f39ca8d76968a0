"""Train one network with the default schedule, and calibrate it on validation images."""

import hashlib
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ondelet.data.augmentation import Augmentation
from ondelet.data.dataset import Dataset
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Indices
from ondelet.evaluation.calibration import calibrate, shrink_towards
from ondelet.models.catalog import find_model
from ondelet.models.ensemble import Member
from ondelet.runs.folder import CHECKPOINT
from ondelet.training.network.checkpoint import has_saved_split, saved_options
from ondelet.training.network.defaults import default_options, default_schedule
from ondelet.training.network.distributed import Workers
from ondelet.training.network.trainer import Trainer, TrainingConfig

_TEST_TIME_ZOOM = 1.15  # a network that trained on enlarged images also scores one


@dataclass(frozen=True)
class NetworkSettings:
    """As the user gave them."""

    model: str
    options: dict[str, Any]
    seed: int
    epochs: float | None
    minutes: float | None
    started: float  # by time.monotonic
    augment: str
    folder: Path | None
    resume: bool
    tensorboard: bool

    def checkpoint(self) -> Path | None:
        """The one to resume from, if any."""
        file = self.folder and self.folder / CHECKPOINT
        return file if self.resume and file and file.exists() else None

    def resumes_legacy_split(self) -> bool:
        """Whether the checkpoint predates contiguous splits: its split was random, with no inferred groups or folds."""
        file = self.checkpoint()
        return file is not None and not has_saved_split(file)


@dataclass(frozen=True)
class NetworkFit:
    member: Member  # its weight is the calibration
    model: nn.Module
    preprocessing: Preprocessing
    validation_logits: Tensor
    details: dict[str, Any]


def validation_split(data: Dataset, seed: int) -> tuple[Indices, Indices]:
    """(validation, the rest): a fifth of a few images, a tenth from 500 on, and about 1,000 or 2% of many."""
    folds = max(min(10, max(5, len(data) // 50)), min(50, len(data) // 1000))
    is_validation = data.select_validation(folds, seed)
    return np.flatnonzero(is_validation), np.flatnonzero(~is_validation)


def fit_network(
    data: Dataset,
    classes: int,
    settings: NetworkSettings,
    augmentation: Augmentation,
    workers: Workers,
    *,
    linear_accuracy: float | None,
    test_images: int,
    reserved_seconds: float,
) -> NetworkFit:
    """A time budget also has to cover the scoring of `test_images`, and `reserved_seconds` of other work.

    `linear_accuracy` is a linear model's, cross-validated on these images.
    """
    name = "scat-cnn" if settings.model == "auto" else settings.model
    preprocessing = Preprocessing.choose(data.info, *find_model(name).sides, multiple=4, shortest=16)
    schedule = default_schedule(name, len(data), settings.epochs, bool(settings.minutes), augmentation)
    defaults = default_options(name, len(data), preprocessing.size, schedule.epochs, settings.minutes)
    if checkpoint := settings.checkpoint():  # a default that is newer than the run stays out of it
        defaults = {option: defaults[option] for option in saved_options(checkpoint) if option in defaults}
    options = defaults | settings.options
    zoom = _TEST_TIME_ZOOM if augmentation.zoom >= 0.3 else 1.0
    member = Member(name, preprocessing.size, options, mirror=augmentation.mirror, zoom=zoom)
    validation = validation_split(data, settings.seed)[0]
    split = {"validation": hashlib.sha256(validation.tobytes()).hexdigest()}
    config = TrainingConfig(
        member,
        classes,
        preprocessing,
        schedule,
        settings.seed,
        workers,
        seconds=_seconds_left(settings, reserved_seconds),
        scored_after=test_images,
        validation=validation,
        split=None if settings.resumes_legacy_split() else split,
        folder=settings.folder,
        resume=settings.resume,
        tensorboard=settings.tensorboard,
    )
    trainer = Trainer(config, data)
    model = trainer.run()

    factor = calibrate(trainer.validation_scores, torch.from_numpy(data.labels[validation])).inverse_temperature
    if linear_accuracy is not None and schedule.mixup:
        # Label smoothing and mixup fix the logits' scale, so the best factor follows how hard the classes are.
        ease = (len(data) * linear_accuracy + 20 * 0.65) / (len(data) + 20)  # that figure is noisy too
        factor = shrink_towards(0.45 + 1.75 * ease, factor, len(validation))
    details = {"schedule": schedule.as_json(), "steps": trainer.position.step, "history": trainer.position.history}
    return NetworkFit(replace(member, weight=factor), model, preprocessing, trainer.validation_scores * factor, details)


def _seconds_left(settings: NetworkSettings, reserved: float) -> float | None:
    if not settings.minutes:
        return None
    left = settings.started + 60 * settings.minutes - time.monotonic()
    return left - min(reserved, left / 3)
