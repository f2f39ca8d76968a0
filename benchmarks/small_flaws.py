"""A faint 14×2-pixel scratch, at any place and angle, in large textured images.

    python benchmarks/small_flaws.py [--size 1200 1600] [--depth 3] [--grain 1.5] [--test 32]

`--depth` is the scratch's darkness in standard deviations of the texture. 16 images a class train.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from timing import hardware
from width import measure


def surface(rng, size, grain, depth):
    texture = gaussian_filter(rng.standard_normal(size, np.float32), grain)
    texture = 0.95 * texture / texture.std() + 0.3 * rng.standard_normal(size, np.float32)
    mark, angle = Image.new("L", (128, 128)), rng.uniform(0, np.pi)
    reach = 28 * np.array([np.cos(angle), np.sin(angle)])
    ImageDraw.Draw(mark).line([*(64 - reach), *(64 + reach)], 255, 8)
    top, left = (rng.integers(side - 32) for side in size)
    texture[top : top + 32, left : left + 32] -= depth / 255 * np.asarray(mark.reduce(4))
    return Image.fromarray((128 + 12 * texture).clip(0, 255).astype(np.uint8))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(1200, 1600))
    parser.add_argument("--depth", type=float, default=3.0)
    parser.add_argument("--grain", type=float, default=1.5)
    parser.add_argument("--test", type=int, default=32, help="images a class")
    arguments = parser.parse_args()
    rng = np.random.default_rng(1)
    print(hardware())
    with tempfile.TemporaryDirectory() as root:
        for split, count in (("train", 16), ("test", arguments.test)):
            for label, depth in (("good", 0), ("scratched", arguments.depth)):
                (folder := Path(root, "data", split, label)).mkdir(parents=True)
                for index in range(count):
                    image = surface(rng, arguments.size, arguments.grain, depth)
                    image.save(folder / f"{index}.png", compress_level=1)
        seconds, memory, _ = measure("-m", "ondelet", "train", f"{root}/data", "--out", f"{root}/run")
        scores = json.loads(Path(root, "run", "run.json").read_text())["scores"]
    print(f"Balanced accuracy {scores['balanced_accuracy']:.1%} in {seconds:.0f} s and {memory:,.0f} MiB")
    print(scores["halves"])


if __name__ == "__main__":
    main()
