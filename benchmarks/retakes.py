"""Both errors of the search for retakes, and its share of `train`.

    python benchmarks/retakes.py DATA... [--most 4000] [--time]

Retakes of eight kinds are made from 25 images each and added to the set. "Joined" counts the set's own images that
are grouped with another: real retakes and mistakes alike, so look at them.
"""

import argparse
import io
import time
from dataclasses import replace

import numpy as np
from PIL import Image
from reading import read_data
from timing import hardware, print_header, print_row

import ondelet
from ondelet.data.dataset import Dataset
from ondelet.data.samples import class_indices, natural_order
from ondelet.data.scanning import scan_images
from ondelet.runs.provenance import TrainingImages

RNG = np.random.default_rng(1)


def expose(image):
    values = 255 * (np.asarray(image) / 255) ** RNG.uniform(0.7, 1.4) * RNG.uniform(0.6, 1.3)
    return Image.fromarray((values + RNG.normal(0, 2, values.shape)).clip(0, 255).astype(np.uint8))


def shift(image):
    right, down = (round(RNG.uniform(-0.08, 0.08) * side) for side in image.size)
    return image.transform(image.size, Image.Transform.AFFINE, (1, 0, right, 0, 1, down))


def crop(image):
    (width, height), (left, top, right, bottom) = image.size, RNG.uniform(0, 0.06, 4)
    return image.resize(image.size, box=(left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def compress(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=60)
    return Image.open(file)


def turn(image):
    return image.transpose(RNG.integers(7))


KINDS = {
    "exposure": expose,
    "shift": shift,
    "crop": crop,
    "enlarged": lambda image: image.resize([round(side * 1.6) for side in image.size]),
    "reduced": lambda image: image.resize([round(side * 0.7) for side in image.size]),
    "JPEG": compress,
    "flip or turn": turn,
    "four at once": lambda image: compress(turn(expose(crop(image)))),
}


def dataset(samples, names):
    return Dataset.build(*scan_images(samples, for_retakes=True), class_indices(samples, names))


def measure_errors(data, most):
    samples = read_data(data)[0]
    samples = [samples[i] for i in np.sort(RNG.permutation(len(samples))[:most])]
    names = natural_order({sample.label for sample in samples})
    own = dataset(samples, names).with_retakes_grouped()
    joined = np.sum(np.bincount(own.groups)[own.groups] > 1)

    originals, retakes = RNG.choice(len(samples), 25 * len(KINDS), replace=False), []
    for row, change in zip(originals, np.repeat(list(KINDS.values()), 25), strict=True):
        image = change(Image.fromarray(samples[row].pixels().squeeze()))
        retakes.append(replace(samples[row], item=np.asarray(image), cached_pixels=None, cached_thumbnail=None))
    groups = dataset(samples + retakes, names).with_retakes_grouped().groups
    by_train = groups[len(samples) :] == groups[originals]
    by_evaluate = TrainingImages.of(own).compare(dataset(retakes, names))[1].is_retake
    shares = [f"{share:.0%}" for share in by_train.reshape(len(KINDS), -1).mean(1)]
    print_row(data, len(samples), joined, *shares, f"{by_train.mean():.0%}", f"{by_evaluate.mean():.0%}")


def measure_time(data):
    search, spent = Dataset.with_retakes_grouped, []

    def timed(*arguments):
        start = time.perf_counter()
        result = search(*arguments)
        spent.append(time.perf_counter() - start)
        return result

    Dataset.with_retakes_grouped = timed
    run = ondelet.train(data)
    Dataset.with_retakes_grouped = search
    rest = run.training["seconds"] - sum(spent)
    print_row(data, f"{sum(spent):.2f}", f"{rest:.1f}", f"{sum(spent) / rest:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--most", type=int, default=4000, help="images of each set")
    parser.add_argument("--time", action="store_true")
    arguments = parser.parse_args()
    print(hardware())
    if arguments.time:
        print_header("Data", "The search, s", "The rest of train, s", "Added")
    else:
        print_header("Data", "Images", "Joined", *KINDS, "All, by train", "All, by evaluate")
    for data in arguments.data:
        measure_time(data) if arguments.time else measure_errors(data, arguments.most)


if __name__ == "__main__":
    main()
