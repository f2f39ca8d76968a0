"""The other ways in, beside the layer; and where a training step's time goes: python benchmarks/interfaces.py"""

import tempfile
from dataclasses import replace
from pathlib import Path
from timeit import timeit

import numpy as np
import torch
from reading import read_data
from timing import hardware, print_header, print_row, seconds

import ondelet
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.splits import split_dataset
from ondelet.training.network.defaults import MANY_IMAGES, MILD_AUGMENTATION, STRONG_AUGMENTATION, default_schedule
from ondelet.training.network.distributed import Workers
from ondelet.training.network.loader import BatchLoader
from ondelet.training.network.step import TrainingStep

ROUNDS = 9


def seconds_in_turns(ways, written):
    """Medians after a warm-up. Turns cancel the machine's drift, and each way writes a new file."""
    times = np.zeros((1 + ROUNDS, len(ways)))
    for turn, index in np.ndindex(times.shape):
        times[turn, index] = timeit(ways[index], "import gc; gc.enable()", number=1)
        written.unlink(missing_ok=True)
    return np.median(times[1:], 0)


def ways_in(shape, J, folder):
    x = np.random.default_rng(0).random(shape, np.float32)
    layer, file, out = ondelet.Scattering2D(J), Path(folder, "images.npz"), Path(folder, "out.npz")
    transformer, averaged = (
        ondelet.sklearn.ScatteringTransformer(J).fit(x),
        ondelet.Scattering2D(J, global_average=True),
    )
    np.savez(file, x=x)
    ways = [
        lambda: layer(torch.from_numpy(x)),
        lambda: ondelet.numpy.Scattering2D(J)(x),
        lambda: transformer.transform(x),
        lambda: ondelet.write_features(file, out, layer),
        lambda: ondelet.write_features(file, out, averaged),
    ]
    first, *others = seconds_in_turns(ways, out)
    print_row(
        f"{'×'.join(map(str, shape))}, {J}", f"{len(x) / first:,.0f}", *(f"{first / time:.0%}" for time in others)
    )


def training_step(images, side):
    x = np.random.default_rng(0).integers(0, 255, (images, side, side, 3), np.uint8)
    data, workers = split_dataset(*read_data((x, np.arange(images) % 10)), None, 0).train, Workers(torch.device("cpu"))
    augmentation = replace(MILD_AUGMENTATION if images > MANY_IMAGES else STRONG_AUGMENTATION, mirror=True)
    schedule = default_schedule("scat-cnn", images, 1, False, augmentation)
    batches = BatchLoader(data, Preprocessing.choose(data.info, side, side, 4), schedule.batch, 0, workers).batches(
        np.arange(images), 0
    )
    model = ondelet.create_model("scat-cnn", image_size=side).to(memory_format=torch.channels_last)
    step = TrainingStep(model, schedule, torch.ones(10), workers)
    whole, feeding = seconds(lambda: step(*next(batches))), seconds(lambda: schedule.augmentation(next(batches)[0]))
    print_row(f"{images:,} of {side}×{side}", f"{schedule.batch / whole:,.0f}", f"{feeding / whole:.0%}")


def main():
    print(hardware())
    print_header("Input, J", "Layer, images/s", "NumPy", "scikit-learn", "features", "features --global-average")
    with tempfile.TemporaryDirectory() as folder:
        ways_in((2048, 3, 32, 32), 2, folder)
        ways_in((64, 3, 224, 224), 3, folder)
    print_header("scat-cnn on", "Training, images/s", "Loading and augmentation")
    for images, side in [(1000, 32), (12_000, 32), (200, 128)]:
        training_step(images, side)


if __name__ == "__main__":
    main()
