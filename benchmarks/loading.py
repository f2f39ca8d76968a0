"""Loading 12-megapixel JPEGs, beside torchvision's ImageFolder with as many workers.

    python benchmarks/loading.py [--count 120]

Both sides give 224×224 float tensors. Ours includes the check of every file that comes before any work.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from reading import read_data
from timing import hardware, print_header, print_row, seconds
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from ondelet.data.preprocessing import Preprocessing

SIZE = (224, 224)


def write_photographs(root, count, grain):
    """Detail at every scale, and a sensor's `grain`, which decides the size of the files."""
    rng = np.random.default_rng(0)
    layers = (Image.fromarray(rng.integers(0, 256, (3 * n, 4 * n, 3), np.uint8)) for n in (2, 8, 32, 128))
    scene = sum(np.asarray(layer.resize((4000, 3000)), np.float32) / 2**i for i, layer in enumerate(layers, 1))
    scene += grain * rng.standard_normal((3000, 4000, 1), np.float32)
    picture = Image.fromarray(scene.clip(0, 255).astype(np.uint8))
    picture.save(first := root / "photograph.tmp", "JPEG", quality=92)
    content = first.read_bytes()
    first.unlink()
    for index in range(count):
        (root / str(index % 2)).mkdir(exist_ok=True)
        (root / str(index % 2) / f"{index}.jpg").write_bytes(content)
    return len(content)


def ours(root):
    return sum(map(len, Preprocessing(3, SIZE, (), (0, 1)).batches(read_data(root)[0])))


def theirs(root):
    folder = datasets.ImageFolder(root, transforms.Compose([transforms.Resize(SIZE), transforms.ToTensor()]))
    return sum(len(images) for images, _ in DataLoader(folder, 10, num_workers=torch.get_num_threads()))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--count", type=int, default=120)
    count = parser.parse_args().count
    print(hardware())
    print_header("Files", "MB each", "ImageFolder, images/s", "ondelet, images/s", "Ratio")
    for grain in (2, 8):
        with tempfile.TemporaryDirectory() as folder:
            size = write_photographs(Path(folder), count, grain)
            peer, mine = (seconds(lambda load=load: load(folder), at_least=1) for load in (theirs, ours))
        print_row(count, f"{size / 1e6:.1f}", f"{count / peer:.1f}", f"{count / mine:.1f}", f"{peer / mine:.1f}×")


if __name__ == "__main__":
    main()
