"""1-D scattering on the CPU, beside Kymatio.

python benchmarks/signals.py [--cases ROW...] [--shapes N] [--hard] [--long]
"""

import argparse
import resource
import sys
import time
import warnings
from functools import partial

import kymatio
import numpy as np
import torch
from timing import best_split_seconds, forward, forward_and_backward, hardware, print_header, print_row, seconds

import ondelet

Scattering1D = partial(ondelet.Scattering1D, normalization="kymatio-0.3")  # the peer's scale; the speed is the same

CASES = [((32, 8192), 8, 12), ((1, 65536), 6, 16), ((256, 1024), 6, 8)]
HARD = [  # few paths, on signals that are tiny or that cannot be cut into blocks
    ((20000, 8), {"J": 1}),
    ((256, 1000), {"J": 2, "T": 0, "out_type": "list"}),
    ((8, 30000), {"J": 10, "T": 0, "out_type": "list"}),
    ((2, 2**18), {"J": 14, "max_order": 1}),
    ((1, 2**20), {"J": 16}),
]
SLOW_ENOUGH = 0.005  # below this many seconds for Kymatio, Python's overhead is all that is measured


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="*", default=range(len(CASES)), help="rows to run, from 0")
    parser.add_argument("--shapes", type=int, default=0, help="also time this many random shapes and settings")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hard", action="store_true", help="also time the slowest kinds of input found")
    parser.add_argument("--long", action="store_true", help="only transform ten minutes of audio, and give the memory")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Signal support is too small")
    print(hardware())
    if arguments.long:
        return ten_minutes()
    if arguments.cases:
        fixed_cases([CASES[row] for row in arguments.cases])
    if arguments.shapes:
        other_cases(random_cases(np.random.default_rng(arguments.seed)), arguments.shapes)
    if arguments.hard:
        other_cases(HARD, len(HARD))
    return None


def fixed_cases(cases):
    print_header("Input, J, Q", "Kymatio, ms", "ondelet, ms", "Forward", "With backward", "Portable", "Error")
    for shape, J, Q in cases:
        x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        peer = kymatio.Scattering1D(J, shape[-1], Q, frontend="torch")
        fused, portable = Scattering1D(J, Q=Q), Scattering1D(J, Q=Q, backend="torch")
        theirs, ours = best_split_seconds(peer, x, forward), timed(forward, fused, x)
        both = best_split_seconds(peer, x, forward_and_backward) / timed(forward_and_backward, fused, x)
        plain = theirs / timed(forward, portable, x)
        error = worst_error(fused(x).unbind(-2), peer(x).unbind(-2))
        times = f"{1000 * theirs:.0f}", f"{1000 * ours:.1f}"
        name = f"{shape[0]}×{shape[1]}, {J}, {Q}"
        print_row(name, *times, f"{theirs / ours:.0f}×", f"{both:.0f}×", f"{plain:.1f}×", f"{error:.0e}")


def random_cases(rng):
    while True:
        length = int(2 ** rng.uniform(6, 19))
        batch = max(1, int(2 ** rng.uniform(0, 18.5) / length * 2))
        J = int(rng.integers(2, min(14, np.log2(length))))
        options = {"J": J, "Q": int(rng.choice([1, 2, 4, 8, 12, 16]))}
        extras = [{"T": 0, "out_type": "list"}, {"oversampling": 1}, {"max_order": 1}, {"T": 2 ** (J // 2)}, {}, {}, {}]
        options |= extras[rng.integers(len(extras))]
        yield (batch, length), options


def other_cases(cases, count):
    print_header("Input", "Settings", "Kymatio, ms", "Forward", "Error")
    ratios = []
    for (batch, length), options in cases:
        x = torch.randn(batch, length)
        peer, fused = kymatio.Scattering1D(shape=length, frontend="torch", **options), Scattering1D(**options)
        theirs = best_split_seconds(peer, x, forward, budget=0.2)
        if theirs < SLOW_ENOUGH:
            continue
        ratios.append(theirs / timed(forward, fused, x, budget=0.1))
        error = worst_error(*(paths(layer(x)) for layer in (fused, peer)))
        settings = ", ".join(f"{name}={value}" for name, value in options.items() if name != "out_type")
        print_row(f"{batch}×{length}", settings, f"{1000 * theirs:.0f}", f"{ratios[-1]:.0f}×", f"{error:.0e}")
        if len(ratios) == count:
            break
    print(f"Worst {min(ratios):.1f}×, median {np.median(ratios):.0f}×")


def ten_minutes():
    x = torch.randn(10 * 60 * 44100)
    print_header("J, Q", "Seconds", "Output, MB", "The process's peak so far, MB")
    for J, Q in [(8, 12), (13, 12), (6, 16)]:
        start = time.perf_counter()
        size = Scattering1D(J, Q=Q)(x).nbytes
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print_row(f"{J}, {Q}", f"{time.perf_counter() - start:.1f}", f"{size / 1e6:.0f}", f"{peak / 1e6:,.0f}")


def timed(step, layer, x, budget=1.0):
    return seconds(lambda: step(layer, x), budget)


def paths(y):
    return [path["coef"] for path in y] if isinstance(y, list) else y.unbind(-2)


def worst_error(got, want):
    return max(((a - b).double().norm() / b.double().norm()).item() for a, b in zip(got, want, strict=True))


if __name__ == "__main__":
    main()
