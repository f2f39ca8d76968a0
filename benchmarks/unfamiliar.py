"""The share of images that are flagged as unfamiliar: a set's own, and those that are foreign to it.

    python benchmarks/unfamiliar.py DATA... --unrelated PHOTOGRAPHS [--per-class 20] [--draws 3] [--shuffle]

Each DATA is also foreign to the others. "A withheld class" is the mean over the classes, each left out in turn.
"""

import argparse

import numpy as np
import torch
from reading import read_data
from timing import print_header, print_row

from ondelet.data.samples import Sample
from ondelet.data.splits import split_dataset
from ondelet.training.familiarity import fit_familiarity
from ondelet.training.linear.learner import linear_preprocessing

RNG = np.random.default_rng(0)


def synthetic(size, levels, strengths):
    images = [RNG.normal(level, strength, size) for level in levels for strength in strengths]
    return [Sample(image.clip(0, 255).astype(np.uint8), "") for image in images]


def some(samples, count=250):
    return [samples[i] for i in RNG.permutation(len(samples))[:count]]


@torch.no_grad()
def flagged(familiarity, preprocessing, samples):
    return float((torch.cat([familiarity(images) for images in preprocessing.batches(samples)]) > 1).float().mean())


def measure(split, foreign, withhold):
    train, preprocessing = split.train, linear_preprocessing(split.train.info)
    size = tuple(map(int, train.info.median_size))
    noise = synthetic(size, (100, 128, 160), (15, 30, 50, 80))
    noise += [Sample(RNG.integers(0, 256, size, np.uint8), "") for _ in range(4)]
    sets = [some(split.test.samples, 600), synthetic(size, range(0, 256, 51), (0, 1)), noise, *foreign]
    familiarity = fit_familiarity(train, preprocessing)
    shares = [flagged(familiarity, preprocessing, samples) for samples in sets]
    withheld = []
    for label in np.unique(split.test.labels) if withhold else ():
        familiarity = fit_familiarity(train.take(np.flatnonzero(train.labels != label)), preprocessing)
        members = split.test.take(np.flatnonzero(split.test.labels == label)).samples
        withheld.append(flagged(familiarity, preprocessing, some(members, 60)))
    return [*shares, np.mean(withheld) if withheld else np.nan]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--unrelated", required=True)
    parser.add_argument("--per-class", type=int, default=20)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--shuffle", action="store_true", help="random draws, as for `ondelet train --shuffle`")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    sets = {data: read_data(data) for data in arguments.data}
    foreign = [some(samples, 150) for samples, _ in (read_data(arguments.unrelated), *sets.values())]
    print_header("Trained on", "Its own", "Blank", "Noise", "Unrelated", *sets, "A withheld class")
    for data, read in sets.items():
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
        splits = [split_dataset(*read, arguments.per_class, seed, shuffle=arguments.shuffle) for seed in seeds]
        shares = np.nanmean([measure(split, foreign, withhold=split is splits[0]) for split in splits], 0)
        print_row(data, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()
