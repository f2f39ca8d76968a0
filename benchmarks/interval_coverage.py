"""How often each printed 95% interval contains the truth, on simulated images.

    python benchmarks/interval_coverage.py [--trials 100] [--scenarios NAME ...]

Each trial calls `ondelet.train` on a new draw of 16×16 images. The truth is the saved run's own score on 12 times as
many new images. The intervals checked are those of cross-validation, and those of `evaluate` on a second small draw.
"""

import argparse
import io
from collections import defaultdict
from contextlib import redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image
from timing import print_header, print_row

import ondelet
from ondelet.data.dataset import Dataset
from ondelet.data.samples import Sample
from ondelet.data.scanning import scan_images
from ondelet.data.splits import Protocol

SIZE = 16
POPULATION_FACTOR = 12
COLUMNS = ("Accuracy", "Balanced", "Per class", "Specificity", "Class AUC", "Caught", "Passed", "AUC", "Per group")


class Scenario(NamedTuple):
    group_counts: tuple[int, ...]  # of each class; the first class is the normal one
    amplitude: float  # of the class's stripes, in units of the noise; 0 makes the labels random
    group_size: int = 1
    has_threshold: bool = False


SCENARIOS = {
    "random": Scenario((30, 30), 0.0),
    "random-normal": Scenario((40, 40), 0.0, has_threshold=True),
    "hard": Scenario((25, 25, 25), 0.35),
    "hard-normal": Scenario((40, 40), 0.35, has_threshold=True),
    "imbalanced-normal": Scenario((70, 20, 8), 0.55, has_threshold=True),
    "groups": Scenario((15, 15), 0.4, group_size=3),
}


def draw_images(scenario, rng, factor=1):
    """(images, labels, groups). The images of a group share their stripes' strength and deviation in angle."""
    group_labels = np.repeat(np.arange(len(scenario.group_counts)), np.multiply(scenario.group_counts, factor))
    groups = np.repeat(np.arange(len(group_labels)), scenario.group_size)
    deviations = rng.normal(0, 0.5 if scenario.group_size > 1 else 0, len(group_labels))
    angles = (np.pi * group_labels / len(scenario.group_counts) + deviations)[groups, None, None]
    amplitudes = scenario.amplitude * rng.uniform(0.5, 1.5, len(group_labels))[groups, None, None]
    rows, columns = np.mgrid[:SIZE, :SIZE]
    phases = rng.uniform(0, 2 * np.pi, angles.shape)
    stripes = amplitudes * np.sin(1.1 * (rows * np.cos(angles) + columns * np.sin(angles)) + phases)
    images = np.clip(128 + 30 * (stripes + rng.normal(size=stripes.shape)), 0, 255).astype(np.uint8)
    return images, group_labels[groups], groups


def train_run(scenario, rng):
    images, labels, groups = draw_images(scenario, rng)
    with TemporaryDirectory() as directory:
        for index, (image, label, group) in enumerate(zip(images, labels, groups, strict=True)):
            patient = f"patient{group}" if scenario.group_size > 1 else ""
            path = Path(directory, f"class{label}", patient, f"{index}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
        return ondelet.train(directory, normal="class0" if scenario.has_threshold else None)


def score_new_images(run, scenario, rng, factor):
    """As `Run.evaluate`, without its search for training images, as there are none."""
    images, labels, groups = draw_images(scenario, rng, factor)
    samples = [Sample(image[..., None], "", group=str(group)) for image, group in zip(images, groups, strict=True)]
    return run.score(Dataset.build(*scan_images(samples), labels), Protocol.NEW_IMAGES)


def list_estimates(scores):
    """{(column, key): (estimate, interval)}"""
    estimates = {}

    def add(column, key, fields, name, interval_name=None):
        estimates[column, key] = fields[name], fields[interval_name or f"{name}_interval"]

    add("Accuracy", "", scores, "accuracy")
    add("Balanced", "", scores, "balanced_accuracy")
    for row in scores["classes"]:
        add("Per class", row["class"], row, "accuracy", "interval")
        add("Specificity", row["class"], row, "specificity")
        add("Class AUC", row["class"], row, "auc")
    if detection := scores["detection"]:
        for column, name in {"Caught": "sensitivity", "Passed": "specificity", "AUC": "auc"}.items():
            add(column, "", detection, name)
    if scores["per_group"]:
        add("Per group", "", scores["per_group"], "accuracy")
    return estimates


def record_coverage(scores, truth, outcomes):
    true_estimates = list_estimates(truth)
    for (column, key), (_, (low, high)) in list_estimates(scores).items():
        outcomes[column].append(low <= true_estimates[column, key][0] <= high)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    print_header("Scenario", "True accuracy", "Scored by", *COLUMNS)
    for name in arguments.scenarios:
        scenario, accuracies = SCENARIOS[name], []
        outcomes = {"cross-validation": defaultdict(list), "new images": defaultdict(list)}
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.trials):
            rng = np.random.default_rng(seed)
            with redirect_stderr(io.StringIO()):  # the notices about small classes
                run = train_run(scenario, rng)
            truth = score_new_images(run, scenario, rng, POPULATION_FACTOR).summary()
            accuracies.append(truth["accuracy"])
            record_coverage(run.scores, truth, outcomes["cross-validation"])
            record_coverage(score_new_images(run, scenario, rng, 1).summary(), truth, outcomes["new images"])
        for protocol, covered in outcomes.items():
            cells = [f"{100 * np.mean(covered[column]):.0f}" if covered[column] else "" for column in COLUMNS]
            print_row(name, f"{np.mean(accuracies):.0%}", protocol, *cells)


if __name__ == "__main__":
    main()
