"""Four front ends for scat-cnn, at equal processor time, scored on training images that were not drawn.

    python benchmarks/front_ends.py DATA [--per-class 20] [--seconds 30] [--draws 3] [--only finer]

DATA has small images, for which J is 2. The time that learning the wavelets takes is not charged to their network.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from equal_time import argument_parser, compare
from learnable_scattering import train
from reading import read_data
from torch import nn

from ondelet import LearnableScattering2D
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import TEST
from ondelet.data.sampling import draw_balanced
from ondelet.data.splits import split_dataset
from ondelet.models.blocks import unit
from ondelet.models.catalog import MODELS
from ondelet.models.compact import scat_cnn

ALTERNATIVES = "pixels", "finer", "learned"
VALIDATION_IMAGES = 3000
WAVELET_IMAGES = 10_000  # seen while the wavelets learn


class WithPixels(nn.Module):
    """The coefficients, and the 4×4 pixels under each."""

    def __init__(self, maps):
        super().__init__()
        self.maps = maps

    def forward(self, images):
        maps, pixels = self.maps(images), nn.functional.pixel_unshuffle(images, 4)
        return torch.cat([maps, pixels.to(maps, memory_format=torch.channels_last)], 1)


def with_pixels(num_classes, in_channels, image_size, *, width=1.0, members=1):
    model = scat_cnn(num_classes, in_channels, image_size, width=width, members=members)
    channels = model.maps.out_channels + 16 * in_channels
    model.maps, model.normalize = WithPixels(model.maps), nn.BatchNorm2d(channels, affine=False)
    for network in model.networks:
        network[0] = unit(channels, network[0][0].out_channels, size=1)
    return model


def with_wavelets(scattering, num_classes, in_channels, image_size, *, width=1.0, members=1):
    model = scat_cnn(num_classes, in_channels, image_size, width=width, members=members)
    model.maps.scattering = scattering
    return model


def learn_wavelets(data):
    images = Preprocessing.choose(data.info, 16, 32, multiple=4).load(data.samples)
    learnable, epochs = LearnableScattering2D(2), max(1, WAVELET_IMAGES // len(data))
    train(learnable, images, torch.from_numpy(data.labels), epochs, wavelet_rate=0.04, head_rate=2e-4)
    return learnable.freeze()


def register(name, build):
    MODELS[name] = MODELS["scat-cnn"]._replace(build=build)


def draws(arguments):
    """The test split is left out, so each draw is scored on some of the other training images."""
    samples, info = read_data(arguments.data)
    rows = np.flatnonzero([sample.split != TEST for sample in samples])
    samples, info = [samples[row] for row in rows], info.take(rows)
    for seed in range(arguments.draws):
        torch.manual_seed(seed)
        split = split_dataset(samples, info, arguments.per_class, seed, group_retakes=False, shuffle=arguments.shuffle)
        if "learned" in arguments.only:
            register("learned", partial(with_wavelets, learn_wavelets(split.train)))
        yield replace(split, test=split.test.take(draw_balanced(split.test.labels, VALIDATION_IMAGES)))


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=ALTERNATIVES, default=ALTERNATIVES, help="compare these with J=2")
    arguments = parser.parse_args()
    register("J=2", scat_cnn)
    register("pixels", with_pixels)
    register("finer", partial(scat_cnn, finer=True))
    compare(["J=2", *arguments.only], draws(arguments), arguments.seconds)


if __name__ == "__main__":
    main()
