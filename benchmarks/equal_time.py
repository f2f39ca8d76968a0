"""scat-cnn beside plain-cnn, each trained for the same processor time, with the schedule and augmentation of `train`.

    python benchmarks/equal_time.py DATA [--per-class 20] [--seconds 30] [--draws 3]

A short trial gives each network's processor time a step, and that sets its epochs. So other work on the machine does
not shorten a run, as it would under `--minutes`.
"""

import argparse
import time
from contextlib import closing

import numpy as np
import torch
from reading import read_data
from timing import hardware, print_header, print_row

from ondelet import create_model
from ondelet.allocator import reuse_freed_memory
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.splits import split_dataset
from ondelet.evaluation.metrics import balanced_accuracy
from ondelet.features.source import FeatureRequest
from ondelet.models.catalog import find_model
from ondelet.training.augmenting.choice import choose_augmentation
from ondelet.training.linear.learner import LinearLearner, linear_preprocessing
from ondelet.training.network.defaults import default_options, default_schedule
from ondelet.training.network.distributed import Workers
from ondelet.training.network.fitting import NetworkSettings, fit_network
from ondelet.training.network.step import TrainingStep
from ondelet.training.trained import Trained

CPU = Workers(torch.device("cpu"))
ONE_NETWORK = {"members": 1, "width": 1.0}  # `train` would choose by the epochs, which differ
TRIAL_STEPS = 12


def usual_augmentation(split):
    data = split.train
    request = FeatureRequest(linear_preprocessing(data.info), data.info)
    with closing(LinearLearner(data, len(split.class_names), request)) as learner:
        return choose_augmentation("auto", len(data), learner.learners["scat-linear"].search(np.arange(len(data))))


def epochs_in(seconds, name, split, augmentation):
    data, classes = split.train, len(split.class_names)
    preprocessing = Preprocessing.choose(data.info, *find_model(name).sides, multiple=4, shortest=16)
    schedule = default_schedule(name, len(data), 1, False, augmentation)
    options = default_options(name, len(data), preprocessing.size, 1, None) | ONE_NETWORK
    model = create_model(name, classes, preprocessing.channels, preprocessing.size, **options)
    step = TrainingStep(model.to(memory_format=torch.channels_last), schedule, torch.ones(classes), CPU)
    images = torch.rand(schedule.batch, preprocessing.channels, *preprocessing.size)
    labels = torch.randint(classes, (schedule.batch,))
    clock = []
    for _ in range(TRIAL_STEPS):
        step(images, labels)
        clock.append(time.process_time())
    return seconds / np.median(np.diff(clock)) * schedule.batch / len(data)


def train_and_score(name, split, augmentation, seconds, seed):
    """Balanced accuracy in percent, the epochs, and the processor time that they really took."""
    epochs = epochs_in(seconds, name, split, augmentation)
    settings = NetworkSettings(name, ONE_NETWORK, seed, epochs, None, 0.0, "auto", None, False, False)
    nothing_else = {"linear_accuracy": None, "test_images": 0, "reserved_seconds": 0.0}
    started = time.process_time()
    fit = fit_network(split.train, len(split.class_names), settings, augmentation, CPU, **nothing_else)
    taken = time.process_time() - started
    model = Trained([(fit.member, fit.model)], fit.preprocessing).ensemble()
    with torch.no_grad():
        answers = torch.cat([model(images).argmax(1) for images in fit.preprocessing.batches(split.test.samples)])
    return 100 * balanced_accuracy(split.test.labels, answers.numpy() == split.test.labels), epochs, taken


def with_error(values):
    error = f" ± {np.std(values, ddof=1) / len(values) ** 0.5:.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):.1f}{error}"


def compare(names, splits, seconds):
    """Every network gets the same draws, so its lead over the first has a paired error."""
    reuse_freed_memory()  # as the command does; page faults would slow the network with the larger maps
    print(hardware())
    print_header("Draw", "Network", "Balanced accuracy", "Epochs", "Processor seconds")
    scores = {name: [] for name in names}
    for seed, split in enumerate(splits):
        augmentation = usual_augmentation(split)
        for name in names:
            score, epochs, taken = train_and_score(name, split, augmentation, seconds, seed)
            scores[name].append(score)
            print_row(seed, name, f"{score:.1f}", f"{epochs:.0f}", f"{taken:.0f}")
    print()
    print_header("Network", "Balanced accuracy", f"Lead over {names[0]}")
    for name, values in scores.items():
        print_row(name, with_error(values), with_error(np.subtract(values, scores[names[0]])))


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data")
    parser.add_argument("--per-class", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--shuffle", action="store_true", help="random draws, as for `ondelet train --shuffle`")
    return parser


def main():
    arguments = argument_parser(__doc__).parse_args()
    samples, info = read_data(arguments.data)
    splits = (
        split_dataset(samples, info, arguments.per_class, seed, needs_test=True, shuffle=arguments.shuffle)
        for seed in range(arguments.draws)
    )
    compare(["plain-cnn", "scat-cnn"], splits, arguments.seconds)


if __name__ == "__main__":
    main()
