"""The training loop: schedule or time budget, validation, checkpoints and resumption."""

import hashlib
import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ondelet.data.dataset import Dataset
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Indices, Sample
from ondelet.errors import InputError
from ondelet.models.catalog import create_model
from ondelet.models.ensemble import Ensemble, Member
from ondelet.models.inputs import Standardize
from ondelet.progress import progress
from ondelet.runs.folder import CHECKPOINT
from ondelet.training.network.checkpoint import Position, load_checkpoint, save_checkpoint
from ondelet.training.network.distributed import Workers
from ondelet.training.network.loader import BatchLoader
from ondelet.training.network.logs import MetricsLog
from ondelet.training.network.schedule import Schedule
from ondelet.training.network.step import TrainingStep
from ondelet.wavelets.paths import wavelet_angles

# Few images cannot spare a validation set for good: it is scored here, and then joins the training set.
VALIDATE_AT = 0.7
CHECKPOINT_SECONDS = 20
_CHECKPOINT_FORMAT = 1
_LOG_ROWS = 100


@dataclass
class TrainingConfig:
    member: Member
    classes: int
    preprocessing: Preprocessing
    schedule: Schedule
    seed: int
    workers: Workers
    seconds: float | None = None  # the budget, where the schedule has no epochs
    scored_after: int = 0  # images whose scoring the budget has to cover too
    validation: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    folder: Path | None = None
    resume: bool = False
    tensorboard: bool = False
    split: dict[str, Any] | None = None  # how the validation images were selected

    @property
    def batch(self) -> int:
        """Over all the workers. Each gets as many images, and at least two, for BatchNorm."""
        return max(2, math.ceil(self.schedule.batch / self.workers.size)) * self.workers.size

    def total_steps(self, images: int) -> int:
        assert self.schedule.epochs is not None
        return max(1, round(self.schedule.epochs * images / self.batch))

    def identity(self, data: Dataset) -> dict[str, Any]:
        """What must not change between an interruption and `--resume`."""
        return {
            "format": _CHECKPOINT_FORMAT,
            "data": hashlib.sha256(data.info.fingerprints.tobytes() + data.labels.tobytes()).hexdigest(),
            "model": asdict(self.member),
            "schedule": self.schedule.as_json(),
            "seed": self.seed,
            "batch": self.batch,
        } | ({} if self.split is None else {"split": self.split})


class Trainer:
    def __init__(self, config: TrainingConfig, data: Dataset) -> None:
        self.config, self.data, self.workers, self.started = config, data, config.workers, time.monotonic()
        self.position, self.validation_scores = Position(), torch.zeros(0, config.classes)
        self.loader = BatchLoader(data, config.preprocessing, config.batch, config.seed, config.workers)
        self.batch = config.batch

    def run(self) -> nn.Module:
        """The trained model, in evaluation mode on the workers' device."""
        device = self.workers.device
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            self._prepare()
            log = MetricsLog(
                self.config.folder if self.workers.is_main else None, self.position.history, self.config.tensorboard
            )
            with closing(log), progress(f"Training {self.config.member.name}", 1 - self.position.done) as self.advance:
                everything = np.arange(len(self.data))
                if len(self.config.validation) and not len(self.validation_scores):
                    self._train(np.setdiff1d(everything, self.config.validation), VALIDATE_AT, log)
                    samples = [self.data.samples[i] for i in self.config.validation]
                    self.validation_scores = torch.from_numpy(self.workers.map_rows(self._score, samples))
                self._train(everything, 1.0, log)
        return self.model.eval()

    @torch.no_grad()
    def _score(self, samples: Sequence[Sample]) -> NDArray[np.float32]:
        config, device = self.config, self.workers.device
        model = Ensemble(config.preprocessing.size, [config.member], [self.model]).to(device).eval()
        scores = (model(images.to(device)).cpu() for images in config.preprocessing.batches(samples))
        return torch.cat([torch.zeros(0, config.classes), *scores]).numpy()

    def _prepare(self) -> None:
        config = self.config
        torch.manual_seed(config.seed)
        self.model = create_model(
            config.member.name,
            config.classes,
            config.preprocessing.channels,
            config.member.image_size,
            **config.member.options,
        )
        for module in self.model.modules():
            if isinstance(module, Standardize):
                module.fit(config.preprocessing.load_subsample(self.data.samples))
        self.model.to(self.workers.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.norms = [m for m in self.model.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
        self.step = TrainingStep(self.model, config.schedule, self._class_weights(), self.workers)
        if config.resume and config.folder and (config.folder / CHECKPOINT).exists():
            self.position, tensors = load_checkpoint(config.folder / CHECKPOINT, self.config.identity(self.data))
            self.model.load_state_dict(tensors["model"])
            self.step.optimizers.restore(tensors.get("optimizers", {}))
            self.validation_scores = tensors["validation"]["scores"]
            self.started -= self.position.seconds
        self.first_step, self.first_step_at = self.position.step, time.monotonic()
        self.save_at = self.first_step_at + CHECKPOINT_SECONDS

    def _class_weights(self) -> torch.Tensor:
        if not self.config.schedule.balance_classes:
            return torch.ones(self.config.classes)
        counts = torch.bincount(torch.from_numpy(self.data.labels), minlength=self.config.classes)
        return counts.sum() / counts.clamp(min=1) / self.config.classes

    def _train(self, pool: Indices, until: float, log: MetricsLog) -> None:
        position, schedule = self.position, self.config.schedule
        batches = self.loader.batches(pool, position.step)
        totals, count = torch.zeros(2, device=self.workers.device), 0
        self.model.train()
        while position.done < until:
            self._seed()
            # Coefficients vary far less than BatchNorm's initial guess, which would outlast a short run.
            for norm in self.norms if position.step < 2 else ():
                norm.momentum = 0.1 if position.step else 1.0
            factor = schedule.rate_factor(position.done)
            self.step.optimizers.set_rate_factor(factor)
            totals, count = totals + self.step(*next(batches)), count + 1
            before = position.done
            position.step += 1
            position.done, checkpoint_due = self._read_clock()
            self.advance(position.done - before)
            row_due = int(before * _LOG_ROWS) < int(position.done * _LOG_ROWS) or position.done >= until
            if row_due or checkpoint_due:
                log.add(self._log_row(totals / count, schedule.rate * factor))
                totals, count = torch.zeros_like(totals), 0
            if checkpoint_due and position.done < until:
                self._save()
        self._require_finite(all(value.isfinite().all() for value in self.model.state_dict().values()))
        self.workers.broadcast_buffers(self.model)

    def _log_row(self, loss_and_accuracy: torch.Tensor, rate: float) -> dict[str, Any]:
        loss, accuracy = self.workers.mean(loss_and_accuracy).tolist()
        self._require_finite(math.isfinite(loss))
        position = self.position
        position.seconds = time.monotonic() - self.started
        row: dict[str, Any] = {"step": position.step, "epoch": position.step * self.batch / len(self.data)}
        row |= {"seconds": position.seconds, "loss": loss, "accuracy": accuracy, "rate": rate}
        if angles := wavelet_angles(self.model):  # so that their course can be plotted
            row["angles"] = [round(angle, 4) for angle in torch.cat([each.flatten() for each in angles]).tolist()]
        return row

    def _seed(self) -> None:
        device = self.workers.device
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        generator.manual_seed(hash((self.config.seed, self.position.step, self.workers.rank)) % 2**63)

    def _read_clock(self) -> tuple[float, bool]:
        """The share of the schedule that is done, and whether a checkpoint is due."""
        config, position, now = self.config, self.position, time.monotonic()
        if config.schedule.epochs is not None:
            done = position.step / config.total_steps(len(self.data))
        else:
            assert config.seconds is not None
            pace = (now - self.first_step_at) / (position.step - self.first_step)
            # Scoring an image in float32 costs about half of training on it.
            scoring = pace * config.scored_after / self.batch * config.member.n_views / 2
            left = config.seconds - (now - self.started) - min(scoring, config.seconds / 3)
            done = position.done + (1 - position.done) * min(1, pace / max(left + pace, pace))
        return self.workers.broadcast((done, config.folder is not None and now > self.save_at))

    def _save(self) -> None:
        began, state = time.monotonic(), self.model.state_dict()
        self._require_finite(all(value.isfinite().all() for value in state.values()))
        if self.workers.is_main and self.config.folder:
            tensors = {
                "model": state,
                "optimizers": self.step.optimizers.tensors(),
                "validation": {"scores": self.validation_scores},
            }
            save_checkpoint(self.config.folder / CHECKPOINT, self.config.identity(self.data), self.position, tensors)
        # A very large model is saved less often, so that saving takes at most a tenth of the time.
        now = time.monotonic()
        self.save_at = now + CHECKPOINT_SECONDS * max(1, (now - began) / 2)

    def _require_finite(self, finite: bool) -> None:
        if not finite:
            kept = self.config.folder and (self.config.folder / CHECKPOINT).exists()
            raise InputError(
                f"The loss became NaN or infinite by step {self.position.step:,}, so training stopped."
                + f" The last good checkpoint is kept in {self.config.folder}." * bool(kept)
            )
