"""Look for cliffs: random sizes, scales, angles, orders, batches and threads, beside Kymatio.

python benchmarks/shapes.py [--count 40] [--seed 0] [--hardest]
"""

import argparse
import math
import random
import statistics

import torch
from timing import forward, hardware, kymatio_layer, print_header, print_row, seconds, worst_path_error

from ondelet import Scattering2D

MOST_WORK = 1e8  # samples that Kymatio filters in a call: about a second
MOST_FILTER_SAMPLES = 8e6  # Kymatio takes a second a million to build them
HARDEST = [  # the worst that longer searches found
    ((1, 1014, 1014), {"J": 1, "L": 4, "max_order": 1}, 2),
    ((1, 1024, 1024), {"J": 6, "L": 4, "max_order": 1}, 2),
    ((9, 976, 47), {"J": 2, "L": 10, "max_order": 1}, 1),
    ((1, 1024, 1024), {"J": 2, "L": 8, "max_order": 1}, 2),
]


def draw_case(rng):
    def log_uniform(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    while True:
        shape = log_uniform(16, 1024), log_uniform(16, 1024)
        J, L, order, batch = rng.randint(1, 6), rng.randint(4, 12), rng.randint(1, 2), log_uniform(1, 512)
        filter_samples = math.prod(side + 2 ** (J + 1) for side in shape) * J * L
        affordable = filter_samples < MOST_FILTER_SAMPLES and filter_samples * batch * L ** (order - 1) < MOST_WORK
        if min(shape) >= 2**J and affordable:
            return (batch, *shape), {"J": J, "L": L, "max_order": order}, rng.randint(1, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hardest", action="store_true", help="the known worst cases, in place of random ones")
    arguments = parser.parse_args()
    print(hardware())
    print_header("Input", "J, L, order", "Threads", "Kymatio, ms", "Fused", "Portable", "Error")
    rng, ratios = random.Random(arguments.seed), []
    for shape, options, threads in HARDEST if arguments.hardest else [draw_case(rng) for _ in range(arguments.count)]:
        torch.set_num_threads(threads)
        x = torch.rand(shape)
        layers = (
            kymatio_layer(shape=shape[1:], **options),
            Scattering2D(**options),
            Scattering2D(backend="torch", **options),
        )
        theirs, ours, plain = (seconds(lambda layer=layer, x=x: forward(layer, x), 0.1, 2) for layer in layers)
        error = worst_path_error(layers[1](x), layers[0](x))
        cells = ("×".join(map(str, shape)), ", ".join(map(str, options.values())), threads, f"{theirs * 1e3:.0f}")
        print_row(*cells, f"{theirs / ours:.1f}×", f"{theirs / plain:.1f}×", f"{error:.0e}")
        ratios += [(theirs / ours, theirs / plain)] * (theirs >= 5e-3)
    for name, values in zip(("Fused", "Portable"), zip(*ratios, strict=True), strict=True):
        print(f"{name}, where Kymatio takes 5+ ms: worst {min(values):.1f}×, median {statistics.median(values):.1f}×")


if __name__ == "__main__":
    main()
