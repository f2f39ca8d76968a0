"""One repeat of a recipe that trains a network."""

import copy
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from ondelet.analysis.angular import sparsify
from ondelet.analysis.first_layer import find_first_layer
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.splits import DatasetSplit
from ondelet.evaluation.metrics import Evaluation
from ondelet.models.ensemble import Member
from ondelet.recipes.recipe import Recipe
from ondelet.runs import folder as run_folder
from ondelet.runs.provenance import TrainingImages
from ondelet.runs.run import Run, load
from ondelet.training.network.checkpoint import require_same_settings
from ondelet.training.network.distributed import Workers
from ondelet.training.network.trainer import Trainer, TrainingConfig
from ondelet.training.trained import Trained, commit_run


def run_network(
    recipe: Recipe,
    preprocessing: Preprocessing,
    split: DatasetSplit,
    seed: int,
    workers: Workers,
    folder: Path | None,
    resume: bool,
) -> tuple[Evaluation, float]:
    """With the seconds that training took, over all its resumptions."""
    assert recipe.schedule is not None
    member = Member(recipe.model, preprocessing.size, recipe.options)
    config = TrainingConfig(
        member, len(split.class_names), preprocessing, recipe.schedule, seed, workers, folder=folder, resume=resume
    )
    if resume and folder and run_folder.locate(folder, run_folder.MANIFEST).exists():
        run = load(folder)
        _require_same_experiment(run, config, recipe, split, folder)
        return _evaluate(run, recipe, split, workers), _training_seconds(run)

    with run_folder.claim(folder, resume=resume) if folder and workers.is_main else nullcontext():
        trainer = Trainer(config, split.train)
        model = trainer.run()
        details = {"recipe": recipe.name, "seed": seed, "history": trainer.position.history}
        details["settings"] = config.identity(split.train)
        run = Trained([(member, model)], preprocessing, details).to_run(split.train, split.class_names)
        evaluation = _evaluate(run, recipe, split, workers)
        run.scores = None if recipe.sparsity else evaluation.summary()  # the run is saved whole
        if folder and workers.is_main:
            commit_run(run, folder)
    return evaluation, _training_seconds(run)


def _training_seconds(run: Run) -> float:
    return float(run.training["history"][-1]["seconds"])


def _evaluate(run: Run, recipe: Recipe, split: DatasetSplit, workers: Workers) -> Evaluation:
    if recipe.sparsity:
        run = copy.deepcopy(run)
        layer = find_first_layer(run.model)
        layer.weights.copy_(sparsify(layer.weights.cpu(), layer.scattering, recipe.sparsity))
    run.model.to(workers.device)
    return replace(run, familiarity=None).score(split.test, split.protocol, workers.map_rows)


def _require_same_experiment(
    run: Run, config: TrainingConfig, recipe: Recipe, split: DatasetSplit, folder: Path
) -> None:
    wanted = config.identity(split.train)
    saved = run.training.get("settings")
    if saved is None:  # format 1 kept no settings, but they can be told from what it did keep
        history = run.training.get("history") or [{}]
        same_images = np.array_equal(run.training_images.hashes, TrainingImages.of(split.train).hashes)
        same_length = history[-1].get("step") == config.total_steps(len(split.train))
        saved = {
            "data": same_images and run.class_names == split.class_names,
            "model": run.model.members == [config.member],
            "schedule": run.training.get("recipe") == recipe.name and same_length,
            "seed": run.training.get("seed") == config.seed,
        }
        wanted = dict.fromkeys(saved, True)
    require_same_settings(saved, wanted, folder)
