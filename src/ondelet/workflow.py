"""`train`: from DATA to a scored, saved run and its report."""

import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, overload

import torch

from ondelet.data.readers import Data, DataOptions, describe_sources, discover_dataset
from ondelet.data.samples import class_indices, class_name
from ondelet.data.scanning import scan_images
from ondelet.data.splits import DatasetSplit, find_classes, split_dataset
from ondelet.data.summary import DataSummary, summarize
from ondelet.errors import InputError, listing, missing_extra, require_positive
from ondelet.evaluation.thresholds import DEFAULT_CATCH, ThresholdTarget
from ondelet.features.pretrained import find_pretrained
from ondelet.features.source import FeatureRequest, offered_sources
from ondelet.models.catalog import create_model, find_model
from ondelet.progress import notice, reporting
from ondelet.report import training_attachments
from ondelet.runs import folder as run_folder
from ondelet.runs.run import Run
from ondelet.torch_defaults import with_torch_defaults
from ondelet.training.augmenting.choice import check_augment
from ondelet.training.fitting import check_split, fit_and_score
from ondelet.training.linear.learner import linear_preprocessing
from ondelet.training.network.distributed import start_workers
from ondelet.training.network.fitting import NetworkSettings
from ondelet.training.trained import commit_run


@overload
def train(data: Data, out: str | os.PathLike[str] | None = ..., *, dry_run: Literal[True], **_: Any) -> DataSummary: ...
@overload
def train(data: Data, out: str | os.PathLike[str] | None = ..., *, dry_run: Literal[False] = ..., **_: Any) -> Run: ...
@with_torch_defaults
def train(
    data: Data,
    out: str | os.PathLike[str] | None = None,
    *,
    model: str = "auto",
    per_class: int | None = None,
    seed: int = 0,
    shuffle: bool = False,
    backbone: str | os.PathLike[str] | None = None,
    normal: str | None = None,
    catch: float | None = None,
    max_false_alarm_rate: float | None = None,
    minutes: float | None = None,
    epochs: float | None = None,
    augment: str = "auto",
    options: Mapping[str, Any] | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    tensorboard: bool = False,
    progress: bool = False,
    dry_run: bool = False,
    **data_options: Any,
) -> Run | DataSummary:
    """Train a classifier, and score it on images that played no part in it.

    Args:
        data: a folder, a table, an .npz, a named set or (images, labels); or a list of these.
        out: the folder to save the run and its report in. Without it, nothing is written.
        model: "auto" is scat-linear and, given `minutes` or `epochs`, also scat-cnn; or see `list_models()`.
        per_class: train on only this many images of each class.
        seed: decides the draw, a network's randomness and, with `shuffle`, the folds.
        shuffle: draw and assign folds at random, as most papers do, instead of contiguously in name order.
        backbone: a pretrained network to blend with scat-linear: "dinov2", a name in timm, or a folder.
        normal: the good class. An image is given it only above a threshold, and only if it is familiar.
        catch: the share of the other classes' images that this threshold should catch; 0.95 by default.
        max_false_alarm_rate: set the threshold instead so that at most this fraction of good images does not pass.
        minutes: fit a network's schedule into this time.
        epochs: fix the length of a network's schedule instead.
        augment: which flips a network trains with: "auto", "none", "no-flips", "mirror", "flips" or "all".
        options: the network's own, as for `create_model`.
        device: "auto", "cpu" or "cuda".
        resume: go on from the checkpoint in `out`, if it has one.
        overwrite: replace a run that is already in `out`.
        skip_unreadable: leave out images that cannot be found or read, instead of stopping.
        tensorboard: also log a network for TensorBoard.
        progress: show what was understood of the data, and progress, on standard error.
        dry_run: only read the data, and return what was understood of it.
        **data_options: the fields of `DataOptions`.

    Returns:
        The run, with its held-out `scores`; or with `dry_run`, a `DataSummary`.

    Raises:
        InputError: if the data cannot be read or is ambiguous, the settings clash, or `out` is taken.

    Examples:
        >>> import numpy as np
        >>> labels = np.repeat(["fine", "coarse"], 8)
        >>> images = np.random.default_rng(0).integers(0, 256, (16, 32, 32), np.uint8)
        >>> images[8:] = images[8:, :16, :16].repeat(2, 1).repeat(2, 2)
        >>> run = train((images, labels))
        >>> run.scores["accuracy"], run.scores["measured_on"]
        (1.0, 'nested cross-validation')
    """
    started = time.monotonic()
    reading = DataOptions(**data_options)
    folder = None if out is None else Path(out)
    settings = NetworkSettings(
        model, dict(options or {}), seed, epochs, minutes, started, augment, folder, resume, tensorboard
    )
    require_positive(per_class=per_class)
    network = _select_network(settings, backbone is not None, dry_run)
    target = _build_target(normal, catch, max_false_alarm_rate)
    resume = resume and network is not None  # only a network has a checkpoint
    with ExitStack() as stack:
        workers = stack.enter_context(start_workers(device))
        stack.enter_context(reporting(progress and workers.is_main))
        if folder and dry_run:
            run_folder.check_output_directory(folder, overwrite, resume)
        elif folder and workers.is_main:
            stack.enter_context(run_folder.claim(folder, overwrite, resume))
        if device == "cuda" and network is None and backbone is None:
            notice("--device cuda has no effect: without --backbone, scat-linear runs on the CPU.")
        pretrained = None if backbone is None else find_pretrained(backbone)
        split, summary = _load_dataset(data, reading, skip_unreadable, per_class, seed, shuffle, network, target)
        if workers.is_main and not dry_run:
            summary.show()
        request = FeatureRequest(
            linear_preprocessing(split.train.info), split.train.info, backbone=pretrained, device=workers.device
        )
        check_split(split, request.preprocessing, network, target)
        if dry_run:
            _check_models(request, network, len(split.class_names))
            return summary

        result = fit_and_score(split, request, network, workers, seed, target)
        run = result.run
        run.training["data"] = describe_sources(data)
        run.training["split"] = split.describe()
        if "group" in reading.patterns:  # `evaluate` names the groups of new images with it
            run.training["group_pattern"] = reading.patterns["group"].pattern
        run.training["seconds"] = time.monotonic() - started
        if folder and workers.is_main:
            run.attachments |= training_attachments(result, summary)
            commit_run(run, folder)
    return run


def _load_dataset(
    data: Data,
    options: DataOptions,
    skip_unreadable: bool,
    per_class: int | None,
    seed: int,
    shuffle: bool,
    network: NetworkSettings | None,
    target: ThresholdTarget | None,
) -> tuple[DatasetSplit, DataSummary]:
    manifest = discover_dataset(data, options, skip_missing=skip_unreadable)
    # Check the classes before the images are decoded, which is slow.
    classes = find_classes(manifest.samples)
    class_indices(manifest.samples, classes)
    if target is not None and target.normal not in classes:
        raise InputError(f"--normal {target.normal} is not one of the classes: {listing(classes, 12)}.")
    group_retakes, infer_groups = not options.ignore_retakes, not options.ignore_groups
    if network is not None and network.resumes_legacy_split():
        notice("the checkpoint is from an earlier release, so it resumes with its random split, as under --shuffle.")
        shuffle, infer_groups = True, False
        manifest.samples = [replace(sample, fold="") for sample in manifest.samples]
    manifest.samples, info = scan_images(manifest.samples, skip_unreadable, group_retakes)
    split = split_dataset(
        manifest.samples,
        info,
        per_class,
        seed,
        needs_test=network is not None,
        group_retakes=group_retakes,
        infer_groups=infer_groups,
        shuffle=shuffle,
    )
    return split, summarize(manifest, split, per_class)


def _build_target(
    normal: str | None, catch: float | None, max_false_alarm_rate: float | None
) -> ThresholdTarget | None:
    has_rate = catch is not None or max_false_alarm_rate is not None
    if normal is not None:
        return ThresholdTarget(class_name(str(normal)), catch if has_rate else DEFAULT_CATCH, max_false_alarm_rate)
    if has_rate:
        flag = "--catch" if catch is not None else "--max-false-alarm-rate"
        raise InputError(f"{flag} needs --normal, the name of the good class.")
    return None


def _check_models(request: FeatureRequest, network: NetworkSettings | None, class_count: int) -> None:
    """Build, for a dry run, the models whose arguments training would refuse."""
    if request.backbone is not None:
        offered_sources(request)
    if network is not None and network.options:
        name = "scat-cnn" if network.model == "auto" else network.model
        with torch.random.fork_rng([]):
            create_model(name, class_count, request.preprocessing.channels, **network.options)


def _select_network(settings: NetworkSettings, has_backbone: bool, dry_run: bool) -> NetworkSettings | None:
    """`settings` if a network is to be trained. Refuses a network's arguments otherwise."""
    if settings.model != "auto":
        find_model(settings.model)
    check_augment(settings.augment)
    require_positive(minutes=settings.minutes, epochs=settings.epochs)
    if not 0 <= settings.seed < 2**63:
        raise InputError(f"--seed must be from 0 to 2^63 − 1, not {settings.seed}.")
    if settings.minutes and settings.epochs:
        raise InputError("--minutes and --epochs both set the length of training; give one.")
    if has_backbone and settings.model not in ("auto", "scat-linear"):
        raise InputError(f"--backbone is blended with scat-linear, not with {settings.model}; leave out --model.")

    network_flags = {
        "--minutes": settings.minutes,
        "--epochs": settings.epochs,
        "--option": settings.options,
        "--augment": settings.augment != "auto",
        "--tensorboard": settings.tensorboard,
    }
    has_schedule = bool(settings.minutes or settings.epochs)
    if settings.model == "scat-linear" or (settings.model == "auto" and not has_schedule):
        if unused := [flag for flag, value in network_flags.items() if value]:
            remedy = "give --minutes" if settings.model == "auto" else "leave out --model"
            raise InputError(
                f"scat-linear is not a network, and cannot use {listing(unused)}. "
                f"To train a network, {remedy}, or name one with --model."
            )
        return None
    if settings.tensorboard and settings.folder is None and not dry_run:
        raise InputError("tensorboard=True needs `out`, the directory for the event files.")
    if settings.tensorboard and find_spec("tensorboard") is None:
        raise missing_extra("TensorBoard logging", "tensorboard")
    return settings
