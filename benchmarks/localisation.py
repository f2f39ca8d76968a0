"""How often the evidence map's peak lies at the defect, by masks that training never sees.

    python benchmarks/localisation.py DATA --normal CLASS [--classes A B] [--polygons DIR] [--per-class 20] [--draws 3]

A defect's mask is the PNG beside its photograph or, with --polygons, the YOLO outline of the same name under that
folder. The peak counts if it is within 3% of the image's longer side from the mask. Only defects that are caught count.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from timing import print_header, print_row

import ondelet


def mask_of(file, polygons):
    if polygons is None:
        return np.asarray(Image.open(file.with_suffix(".png")).convert("L")) > 127
    mask = Image.new("1", Image.open(file).size)
    for line in next(polygons.rglob(f"{file.stem}.txt")).read_text().splitlines():
        corners = np.array(line.split()[1:], float).reshape(-1, 2) * mask.size
        ImageDraw.Draw(mask).polygon(corners.ravel().tolist(), 1, 1)
    return np.asarray(mask)


def is_at_defect(explanation, polygons):
    mask = mask_of(Path(explanation.prediction.name), polygons)
    rows, columns = np.nonzero(mask)
    distances = np.hypot(rows - explanation.peak["y"], columns - explanation.peak["x"])
    return bool(len(distances)) and distances.min() <= 0.03 * max(mask.shape)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--normal", required=True)
    parser.add_argument("--classes", nargs="*", help="the defects to check; all by default")
    parser.add_argument("--polygons", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--per-class", type=int, default=20)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    print_header("Seed", "Model", "Good passed", "Defects", "Caught", "Peak at the defect")
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.draws):
        flags = {"per_class": arguments.per_class, "normal": arguments.normal, "backbone": arguments.backbone}
        run = ondelet.train(arguments.data, seed=seed, **flags)
        classes = arguments.classes or set(run.class_names) - {arguments.normal}
        held_out = run.evaluate(arguments.data, include=list(classes))
        caught = [each for each in run.explain(held_out.samples) if each.prediction.status != "pass"]
        hits = sum(is_at_defect(each, arguments.polygons) for each in caught)
        passed = run.scores["detection"]["specificity"]
        print_row(seed, run.model_name, f"{passed:.1%}", held_out.n, len(caught), hits)


if __name__ == "__main__":
    main()
