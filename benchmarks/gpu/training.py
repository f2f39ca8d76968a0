"""Run `train`, `predict` and `export` on real images, with a network and with scat-linear."""

import csv
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from device import create_parser, describe_device

TEST_IMAGE_COUNT = 1000
CAPTURE_FALLBACK_NOTICE = "without a CUDA graph"


def run_command(*arguments):
    arguments = [str(argument) for argument in arguments]
    start = time.monotonic()
    result = subprocess.run([sys.executable, "-m", "ondelet", *arguments], capture_output=True, text=True)
    output_head = "\n".join(result.stdout.splitlines()[:12])
    print(f"$ ondelet {' '.join(arguments)}  ({time.monotonic() - start:.0f} s)\n{result.stderr}{output_head}\n")
    result.check_returncode()
    assert CAPTURE_FALLBACK_NOTICE not in result.stderr, "CUDA graph capture failed"
    return result.stdout


def check_model(name, train_flags, directory, test_labels):
    run_directory = directory / name
    run_command("train", directory / "data.npz", "--out", run_directory, "--per-class", 20, *train_flags)
    rows = csv.DictReader(run_command("predict", run_directory, directory / "test.npz").splitlines())
    accuracy = np.mean([row["label"] for row in rows] == test_labels)
    chance = np.unique(test_labels, return_counts=True)[1].max() / len(test_labels)
    print(f"{name}: predict has accuracy {accuracy:.3f}; the majority class has {chance:.3f}\n")
    assert accuracy > chance + 0.1
    run_command("export", run_directory, "--out", directory / f"{name}.onnx")


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="x_train, y_train, x_test, y_test and class_names")
    arguments = parser.parse_args()
    print(describe_device(arguments.device))
    with np.load(arguments.data) as stored:
        arrays = dict(stored)
    test_rows = np.random.default_rng(0).permutation(len(arrays["y_test"]))[:TEST_IMAGE_COUNT]
    arrays |= {name: arrays[name][test_rows] for name in ("x_test", "y_test")}
    test_labels = arrays["class_names"][arrays["y_test"]]

    length = ["--epochs", 200] if arguments.device == "cuda" else ["--epochs", 20, "--option", "width=0.25"]
    models = {"scat-cnn": length, "scat-linear": []}
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as pool:
        directory = Path(temporary)
        np.savez(directory / "data.npz", **arrays)
        np.savez(directory / "test.npz", x=arrays["x_test"])
        futures = []
        for name, flags in models.items():
            train_flags = ["--model", name, "--device", arguments.device, *flags]
            futures.append(pool.submit(check_model, name, train_flags, directory, test_labels))
        for future in futures:
            future.result()


if __name__ == "__main__":
    main()
