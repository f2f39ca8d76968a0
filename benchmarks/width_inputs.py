"""Synthetic inputs for width.py, of shapes that nothing was tuned to. A function writes one and returns its path."""

import csv
import json
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

CLASSES, IMAGES, SIZE = 7, 105, (75, 131)
LISTED_IMAGES, LISTED_SIZE = 1000, (12, 20)  # for layouts and tables, where the count is what costs
FLAWED_IMAGES, FLAWED_SIZE = 24, (250, 330)


def textures(labels, size, seed, channels=3):
    rng, (u, v) = np.random.default_rng(seed), np.mgrid[: size[0], : size[1]]
    for label in labels:
        wave = np.sin((0.4 + label % 5 / 5) * (u * np.cos(label) + v * np.sin(label)) + rng.uniform(0, 6))
        yield (128 + 4 * wave[..., None] + rng.normal(0, 40, (*size, channels))).clip(0, 255).astype(np.uint8)


def save(path, pixels):
    Image.fromarray(pixels.squeeze()).save(path)


def write_classes(root, count, size=SIZE, suffix=".jpg", write=save, channels=3):
    labels = np.arange(count) % CLASSES
    for index, pixels in enumerate(textures(labels, size, list(str(root).encode()), channels)):
        (root / str(labels[index])).mkdir(parents=True, exist_ok=True)
        write(root / str(labels[index]) / f"{index}{suffix}", pixels)
    return root


def folder(root, scale):
    return write_classes(root, IMAGES * scale)


def unseen(root, scale):
    return folder(root, scale)


def few(root, scale):
    return write_classes(root, 2 * CLASSES * scale)


def classes(root, scale):
    labels = np.arange(IMAGES * scale) % (CLASSES * scale)
    np.savez(root, x=np.stack(list(textures(labels, (44, 52), 0))), y=labels)
    return root.with_suffix(".npz")


def retakes(root, scale):
    """Each scene three times, shifted by a pixel and in other light."""

    def write_takes(path, scene):
        for take in range(3):
            save(path.with_stem(f"{path.stem}-{take}"), scene[take : take - 3, take : take - 3] // 2 + 20 * take)

    return write_classes(root, IMAGES * scale // 3, write=write_takes)


def tiffs(root, scale):
    def write(path, pixels):
        tifffile.imwrite(path, pixels.transpose(2, 0, 1) * np.uint16(16), imagej=True, compression="zlib")

    return write_classes(root, IMAGES * scale, suffix=".tif", write=write, channels=5)


def dicoms(root, scale):
    import pydicom

    def write(path, pixels):
        scan = pydicom.Dataset()
        scan.SOPClassUID, scan.SOPInstanceUID = pydicom.uid.CTImageStorage, pydicom.uid.generate_uid()
        scan.set_pixel_data(pixels[..., 0] * np.uint16(16), "MONOCHROME2", 12)
        scan.save_as(path, enforce_file_format=True)

    return write_classes(root, IMAGES * scale, suffix=".dcm", write=write, channels=1)


def masks(root, scale):
    """Splits under other names, with a mask beside each photograph."""

    def write_pair(path, pixels):
        save(path, pixels)
        save(path.with_name(f"{path.stem}_mask.png"), (pixels[..., 0] > 200) * np.uint8(255))

    for split in ("Training", "Testing"):
        write_classes(root / split, LISTED_IMAGES * scale // 2, LISTED_SIZE, write=write_pair)
    return root


def table_rows(root, scale):
    """As a competition has them: names without a folder or an extension, and a group."""
    write_classes(root / "images", LISTED_IMAGES * scale, LISTED_SIZE)
    return [
        {"image_id": path.stem, "diagnosis": f"type {path.parent.name}", "patient": f"p{int(path.stem) // 3}"}
        for path in sorted(Path(root, "images").rglob("*.jpg"))
    ]


def csv_table(root, scale):
    rows = table_rows(root, scale)
    with (root / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return root / "labels.csv"


def jsonl_table(root, scale):
    lines = [json.dumps(row) for row in table_rows(root, scale)]
    (root / "labels.jsonl").write_text("\n".join(lines))
    return root / "labels.jsonl"


def xlsx_table(root, scale):
    import openpyxl

    rows, book = table_rows(root, scale), openpyxl.Workbook()
    for cells in [rows[0], *(row.values() for row in rows)]:
        book.active.append(list(cells))
    book.save(root / "labels.xlsx")
    return root / "labels.xlsx"


def flawed(root, scale):
    """As many images of more pixels. Every other one has a short, thin scratch."""
    rng, size = np.random.default_rng(0), [round(side * scale**0.5) for side in FLAWED_SIZE]
    for index, pixels in enumerate(textures([0] * FLAWED_IMAGES, size, 0, channels=1)):
        label, (row, column) = ("good", "scratch")[index % 2], rng.integers(40, np.subtract(size, 80))
        if label == "scratch":
            pixels[row, column : column + 40] = 255
        (root / label).mkdir(parents=True, exist_ok=True)
        save(root / label / f"{index}.jpg", pixels)
    return root
