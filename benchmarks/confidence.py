"""How far a small network's mean confidence is from its accuracy.

python benchmarks/confidence.py DATA... [--per-class 5 20] [--draws 1] [--epochs 60] [--shuffle]
"""

import argparse
import statistics
from itertools import product

from timing import hardware, print_header, print_row

import ondelet


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--per-class", type=int, nargs="+", default=(5, 20))
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--shuffle", action="store_true", help="random draws, as for `ondelet train --shuffle`")
    parser.add_argument("--epochs", type=int, default=60)
    arguments = parser.parse_args()
    print(hardware())
    print_header("Data", "Images a class", "Seed", "Accuracy", "Mean confidence")
    gaps = []
    for data, per_class, seed in product(arguments.data, arguments.per_class, range(arguments.draws)):
        draw = {"per_class": per_class, "seed": seed, "shuffle": arguments.shuffle}
        scores = ondelet.train(data, model="scat-cnn", epochs=arguments.epochs, **draw).scores
        gaps.append(abs(scores["mean_confidence"] - scores["accuracy"]))
        print_row(data, per_class, seed, f"{scores['accuracy']:.1%}", f"{scores['mean_confidence']:.1%}")
    print(f"Mean gap {100 * statistics.mean(gaps):.1f} points; largest {100 * max(gaps):.1f}")


if __name__ == "__main__":
    main()
