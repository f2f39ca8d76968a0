"""Small image sets that the tests make for themselves."""

import struct
import zlib

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

ANGLES = {"across": 0.0, "down": np.pi / 2, "slanted": np.pi / 4}


def stripes(angle, rng, size=(24, 24), noise=0.3):
    u, v = np.mgrid[: size[0], : size[1]]
    wave = np.sin(rng.uniform(0.9, 1.3) * (u * np.cos(angle) + v * np.sin(angle)) + rng.uniform(0, 6))
    return np.clip(128 + 50 * (wave + noise * rng.normal(size=size)), 0, 255).astype(np.uint8)


def striped_set(count, seed=0, angles=None, **options):
    """(images, labels), `count` of each class."""
    rng, angles = np.random.default_rng(seed), angles or ANGLES
    labels = np.repeat(list(angles), count)
    return np.stack([stripes(angles[label], rng, **options) for label in labels]), labels


def write_folder(root, count=6, seed=0, angles=None, **options):
    paths = []
    for index, (image, label) in enumerate(zip(*striped_set(count, seed, angles, **options), strict=True)):
        paths.append(root / label / f"{index}.png")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(paths[-1])
    return paths


def write_png_claiming(file, side):
    """One pixel, under a header that says there are side × side."""
    Image.new("L", (1, 1)).save(file)
    data = bytearray(file.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    file.write_bytes(data)


def surface(rng, size=(80, 96), grain=1.2):
    """A patch of a random material, unlike any other."""
    field = gaussian_filter(rng.normal(size=size), grain)
    return np.clip(120 + 25 * field / field.std(), 0, 255).astype(np.uint8)


def scratched_set(count, size, seed=0, depth=60, grain=1.5):
    """(images, labels, the scratches' centres): `count` good surfaces, then as many with a 14×2 scratch."""
    rng, (rows, columns) = np.random.default_rng(seed), np.mgrid[-12:12, -12:12]
    images = np.stack([surface(rng, size, grain) // 2 + 60 for _ in range(2 * count)])
    places = np.stack([rng.integers(24, side - 24, count) for side in size], 1)
    for image, (row, column) in zip(images[count:], places, strict=True):
        angle = rng.uniform(0, np.pi)
        along, across = rows * np.cos(angle) + columns * np.sin(angle), rows * np.sin(angle) - columns * np.cos(angle)
        mark = (7.5 - abs(along)).clip(0, 1) * (1.5 - abs(across)).clip(0, 1)
        image[row - 12 : row + 12, column - 12 : column + 12] -= (depth * mark).astype(np.uint8)
    return images, np.repeat(["good", "scratched"], count), places
