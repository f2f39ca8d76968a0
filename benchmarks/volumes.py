"""3-D scattering on the CPU, beside Kymatio: python benchmarks/volumes.py [--memory] [--cases ROW...]"""

import argparse
import multiprocessing
import re
from pathlib import Path

import scipy.special
import torch
from timing import best_split_seconds, forward, forward_and_backward, hardware, print_header, print_row, seconds

from ondelet.torch import HarmonicScattering3D

# The input's shape, J and L.
CASES = [
    ((32, 16, 16, 16), 2, 3),
    ((8, 32, 32, 32), 2, 3),
    ((1, 64, 64, 64), 2, 3),
    ((2, 48, 40, 24), 3, 2),
    ((2, 33, 45, 27), 2, 3),
    ((2, 31, 31, 31), 2, 3),
    ((1, 96, 96, 96), 2, 3),
]


def kymatio_layer(J, shape, L):
    if not hasattr(scipy.special, "sph_harm"):  # SciPy 1.17 removed it, and Kymatio 0.3.0 imports it
        scipy.special.sph_harm = lambda m, l, azimuth, polar: scipy.special.sph_harm_y(l, m, polar, azimuth)
    from kymatio.torch import HarmonicScattering3D

    return HarmonicScattering3D(J, shape, L)


def volumes(shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def speed_row(shape, J, L):
    x, peer, layer = volumes(shape), kymatio_layer(J, shape[1:], L), HarmonicScattering3D(J, shape[1:], L)
    theirs, ours = best_split_seconds(peer, x, forward, 0.5), seconds(lambda: forward(layer, x), 0.3)
    both = best_split_seconds(peer, x, forward_and_backward, 0.5) / seconds(lambda: forward_and_backward(layer, x), 0.3)
    has_odd_side = any(side % 2 for side in shape[1:])  # there Kymatio's filters are off centre, and ours are not
    error = "" if has_odd_side else f"{(layer(x) / peer(x) - 1).abs().max():.0e}"
    return f"{1e3 * theirs:,.0f}", f"{1e3 * ours:,.0f}", f"{theirs / ours:.1f}×", f"{both:.1f}×", error


def added_megabytes(build, step, shape, J, L):
    """How far building a layer and running it once raises this process's peak, on Linux."""

    def megabytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    x = volumes(shape)
    step(build(J, (4, 4, 4), L), volumes((1, 4, 4, 4)))  # load the libraries
    before = megabytes("VmRSS")
    step(build(J, shape[1:], L), x)
    return megabytes("VmHWM") - before


def memory_row(*case):
    for step in (forward, forward_and_backward):
        for build in (kymatio_layer, HarmonicScattering3D):
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                yield f"{fresh.apply(added_megabytes, (build, step, *case)):,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="measure peak memory instead of time")
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)), help="rows to run, from 0")
    arguments = parser.parse_args()
    print(hardware())
    if arguments.memory:
        print_header("Input, J, L", "Kymatio, MB", "ondelet", "Kymatio with backward", "ondelet")
    else:
        print_header("Input, J, L", "Kymatio, ms", "ondelet", "Forward", "With backward", "Error")
    for shape, J, L in (CASES[row] for row in arguments.cases):
        cells = memory_row(shape, J, L) if arguments.memory else speed_row(shape, J, L)
        print_row(f"{'×'.join(map(str, shape))}, {J}, {L}", *cells)


if __name__ == "__main__":
    main()
