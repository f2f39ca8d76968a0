"""How long exports take to write, their size, and their speed and answers beside those of their runs.

python benchmarks/export.py RUN=FOLDER... [--format pt2]

FOLDER holds images for that run. The first is timed, and up to 20 are compared, each at its own size.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from timing import hardware, print_header, print_row, seconds

import ondelet
from ondelet.data.decoding import decode, white_level
from ondelet.data.readers import discover_images


def load(file):
    """A function from float32 images, (N, C, H, W), to their probabilities."""
    if file.suffix == ".onnx":
        session = onnxruntime.InferenceSession(file)
        return lambda images: session.run(None, {"images": images})[0]
    module = torch.export.load(file).module()

    def probabilities(images):
        outputs = module(torch.from_numpy(images))
        return (outputs if isinstance(outputs, torch.Tensor) else outputs[0]).numpy()

    return probabilities


def as_input(pixels, channels):
    planes = np.broadcast_to(pixels.transpose(2, 0, 1), (1, channels, *pixels.shape[:2]))
    return (planes / white_level(pixels.dtype)).astype(np.float32, order="C")


def measure(folder, images_folder, file):
    start = time.perf_counter()
    command = [sys.executable, "-m", "ondelet", "export", folder, "--out", file, "--overwrite"]
    subprocess.run(command, check=True, capture_output=True)
    writing = time.perf_counter() - start

    run, exported = ondelet.load(folder), load(file)
    samples = discover_images(images_folder, False).samples
    images = [decode(sample.item).pixels for sample in samples[:: -(-len(samples) // 20)]]
    inputs = [as_input(pixels, run.preprocessing.channels) for pixels in images]
    difference = abs(np.concatenate([exported(each) for each in inputs]) - run.predict_proba(images)).max()

    own, theirs = [], []
    for _ in range(3):  # in turns, as the machine's speed drifts
        own.append(seconds(lambda: run.predict_proba(images[:1]), 0.3))
        theirs.append(seconds(lambda: exported(inputs[0]), 0.3))
    own, theirs = np.median(own), np.median(theirs)
    print_row(
        f"{Path(folder).name}: {run.model_name}",
        "×".join(map(str, inputs[0].shape[1:])),
        f"{writing:.0f} s",
        f"{file.stat().st_size / 1e6:.1f} MB",
        f"{own * 1e3:.1f} ms",
        f"{theirs * 1e3:.1f} ms",
        f"{theirs / own:.1f}×",
        f"{difference:.0e}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="+", metavar="RUN=FOLDER")
    parser.add_argument("--format", choices=("onnx", "pt2"), default="onnx")
    arguments = parser.parse_args()
    print(f"{hardware()}, onnxruntime {onnxruntime.__version__}")
    print_header("Run", "Image", "Written in", "Size", "The run", "The export", "Ratio", "Largest difference")
    with tempfile.TemporaryDirectory() as scratch:
        for pair in arguments.pairs:
            measure(*pair.split("="), Path(scratch) / f"model.{arguments.format}")
