"""Run a recipe, at the paper's scale or below it."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ondelet.data.preprocessing import Preprocessing
from ondelet.data.readers import discover_dataset
from ondelet.data.readers.named import stl10_folds
from ondelet.data.samples import TEST, ImageInfo, Sample
from ondelet.data.scanning import scan_images
from ondelet.data.splits import DatasetSplit, split_dataset
from ondelet.errors import InputError, require_positive
from ondelet.evaluation.metrics import Evaluation
from ondelet.models.hybrids import SharedLocalEncoder
from ondelet.recipes import multipath_paper, scattering_paper
from ondelet.recipes.networks import run_network
from ondelet.recipes.recipe import Recipe
from ondelet.recipes.svm import DescriptorStore, svm_scores
from ondelet.runs.run import load
from ondelet.scattering.module import Scattering2D
from ondelet.torch_defaults import with_torch_defaults
from ondelet.training.network.distributed import start_workers

RECIPES = {recipe.name: recipe for recipe in (*scattering_paper.RECIPES, *multipath_paper.RECIPES)}
_METRICS = {
    "accuracy": lambda evaluation: evaluation.accuracy,
    "balanced accuracy": lambda evaluation: evaluation.balanced_accuracy,
    "top-5 accuracy": lambda evaluation: evaluation.top_accuracy(5),
}


@dataclass(frozen=True)
class Changes:
    """How a run departs from its recipe. `scale` multiplies both the widths and the epochs, unless they are given."""

    data: str | None = None
    scale: float | None = None
    epochs: float | None = None
    repeats: int | None = None
    per_class: int | None = None
    size: int | None = None
    options: dict[str, Any] | None = None
    model: str | None = None
    width: float | None = None

    def apply(self, recipe: Recipe) -> Recipe:
        amounts = "scale", "width", "epochs", "repeats", "per_class", "size"
        require_positive(**{name: getattr(self, name) for name in amounts})
        fields = {
            name: value for name in ("data", "model", "repeats", "per_class", "size") if (value := getattr(self, name))
        }
        recipe = replace(recipe, **fields, official_folds=recipe.official_folds and not (self.data or self.per_class))
        width = self.width or self.scale
        options = recipe.options | ({"width": width} if width else {}) | (self.options or {})
        if recipe.schedule is not None:
            epochs = self.epochs or (recipe.schedule.epochs or 1) * (self.scale or 1)
            return replace(recipe, schedule=replace(recipe.schedule, epochs=epochs), options=options)
        if self.epochs or self.model or options.keys() != recipe.options.keys():
            choices = ", ".join(["--repeats", "--size", *(f"--option {name}=..." for name in recipe.options)])
            raise InputError(f"{recipe.name} trains no network, so it has no model, width or epochs; try {choices}.")
        return replace(recipe, options=options)


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"There is no recipe {name!r}; `ondelet reproduce --list` shows them.")
    return RECIPES[name]


@with_torch_defaults
def reproduce(
    name: str,
    changes: Changes | None = None,
    *,
    encoder: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    device: str = "auto",
    seed: int = 0,
    resume: bool = False,
) -> dict[str, Any]:
    """Our figures beside the paper's, in percent, and each repeat's seconds of training.

    With `out`, each repeat's run is saved in a folder under it.
    """
    changes = changes or Changes()
    recipe = changes.apply(find_recipe(name))
    if bool(encoder) != bool(recipe.depth):
        raise InputError(
            f"{name} needs --encoder, a trained scat-sle run." if recipe.depth else f"{name} takes no --encoder."
        )
    local = _load_encoder(Path(encoder)) if encoder else None
    with start_workers(device) as workers:
        manifest = discover_dataset(recipe.data)
        manifest.show()
        samples, info = scan_images(manifest.samples)
        splits = _splits(recipe, samples, info, seed)
        preprocessing = replace(Preprocessing.choose(info, 1, 1, 1), size=(recipe.size,) * 2, crop=recipe.crop)
        preprocessing.check(samples, info)
        if recipe.schedule is None:
            features = partial(local.descriptors, depth=recipe.depth) if local else Scattering2D(recipe.options["J"])
            channels = len(local.standardize.mean) if local else preprocessing.channels
            results = list(_svm(features, replace(preprocessing, channels=channels), samples, splits))
        else:
            results = []
            for repeat, split in enumerate(splits):
                folder = Path(out, str(repeat)) if out else None
                results.append(run_network(recipe, preprocessing, split, seed + repeat, workers, folder, resume))
    evaluations, seconds = zip(*results, strict=True)
    departures = {key: value for key, value in ({"adapted": recipe.adaptation} | vars(changes)).items() if value}
    figures = {
        metric: _figure([100 * _METRICS[metric](e) for e in evaluations], paper)
        for metric, paper in recipe.paper.items()
    }
    return {
        "recipe": name,
        "as_in_paper": not departures,
        "changes": departures,
        "n": evaluations[0].n,
        "figures": figures,
        "seconds": list(seconds),
    }


def _splits(recipe: Recipe, samples: list[Sample], info: ImageInfo, seed: int) -> Iterator[DatasetSplit]:
    """As in the papers, draws are random and every held-out image is scored, even a copy of a training image."""
    split_randomly = partial(split_dataset, group_retakes=False, infer_groups=False, shuffle=True)
    for repeat in range(recipe.repeats):
        if recipe.official_folds:
            test_rows = np.flatnonzero([sample.split == TEST for sample in samples])
            rows = np.concatenate([stl10_folds()[repeat % 10], test_rows])
            split = split_randomly([samples[i] for i in rows], info.take(rows), None, seed)
        else:
            split = split_randomly(samples, info, recipe.per_class, seed + repeat, needs_test=True)
        yield replace(split, test=split.test.joined(split.retakes))


def _svm(
    features: Callable[[Tensor], Tensor],
    preprocessing: Preprocessing,
    samples: list[Sample],
    splits: Iterator[DatasetSplit],
) -> Iterator[tuple[Evaluation, float]]:
    """The first draw's seconds include the features, which all the draws share."""
    started = time.monotonic()
    descriptors = DescriptorStore(features, preprocessing, samples)
    row_of = {id(sample): row for row, sample in enumerate(samples)}
    for split in splits:
        train, test = (np.array([row_of[id(sample)] for sample in part.samples]) for part in (split.train, split.test))
        scores = torch.from_numpy(svm_scores(descriptors, train, split.train.labels, test))
        evaluation = Evaluation.of(split.test, split.class_names, scores.softmax(1).numpy(), split.protocol)
        yield evaluation, time.monotonic() - started
        started = time.monotonic()


def _load_encoder(folder: Path) -> SharedLocalEncoder:
    model = load(folder).model.models[0]
    if not isinstance(model, SharedLocalEncoder):
        raise InputError(f"{folder} is not a scat-sle run.")
    return model


def _figure(values: list[float], paper: str) -> dict[str, Any]:
    error = float(np.std(values, ddof=1) / len(values) ** 0.5) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "standard_error": error, "values": values, "paper": paper}
