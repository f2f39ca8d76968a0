"""Fixed beside learned Morlet wavelets, under a linear head.

    python benchmarks/learnable_scattering.py DATA [--per-class 100] [--draws 3]

The wavelets are learned with a first head and frozen. Each bank then gets a new head, trained in the same way.
"""

import argparse
import statistics
import time
from dataclasses import replace

import numpy as np
import torch
from reading import read_data
from timing import hardware, print_header, print_row
from torch import nn

from ondelet import LearnableScattering2D, Scattering2D
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.splits import split_dataset
from ondelet.training.network.defaults import STRONG_AUGMENTATION

BATCH = 50
AUGMENTATION = replace(STRONG_AUGMENTATION, mirror=True, grey=0.0)


def train(scattering, images, labels, epochs, wavelet_rate=0.0, head_rate=3e-4):
    shape = scattering(images[:1]).flatten(1, 2).shape[1:]
    head = nn.Linear(shape.numel(), int(labels.max()) + 1)
    model = nn.Sequential(scattering, nn.Flatten(1, 2), nn.BatchNorm2d(shape[0], affine=False), nn.Flatten(), head)
    groups = [{"params": head.parameters(), "lr": head_rate}, {"params": scattering.parameters(), "lr": wavelet_rate}]
    optimizer, steps = torch.optim.Adam(groups, fused=True), epochs * -(-len(images) // BATCH)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(AUGMENTATION(images[batch])), labels[batch]).backward()
            optimizer.step()
            decay.step()
    return model.eval()


@torch.no_grad()
def accuracy(model, images, labels):
    return 100 * (torch.cat([model(batch).argmax(1) for batch in images.split(256)]) == labels).float().mean().item()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("--per-class", type=int, default=100)
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    samples, info = read_data(arguments.data)
    preprocessing, rows = Preprocessing.choose(info, 16, 32, multiple=4), []
    print(hardware())
    print_header("Draw", "Fixed, %", "Learned, %", "Gain", "Learning, s")
    for seed in range(arguments.draws):
        torch.manual_seed(seed)
        protocol = {"group_retakes": False, "infer_groups": False, "shuffle": True}  # as in the papers
        split = split_dataset(samples, info, arguments.per_class, seed, needs_test=True, **protocol)
        known, unseen = (
            (preprocessing.load(part.samples), torch.from_numpy(part.labels)) for part in (split.train, split.test)
        )
        learnable, start = LearnableScattering2D(2), time.perf_counter()
        train(learnable, *known, epochs=60, wavelet_rate=0.04, head_rate=2e-4)
        seconds = time.perf_counter() - start
        fixed, learned = (accuracy(train(S, *known, 150), *unseen) for S in (Scattering2D(2), learnable.freeze()))
        rows.append([fixed, learned, learned - fixed, seconds])
        print_row(seed, *(f"{value:.2f}" for value in rows[-1]))
    print_row("mean", *(f"{statistics.mean(column):.2f}" for column in np.transpose(rows)))


if __name__ == "__main__":
    main()
