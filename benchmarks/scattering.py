"""Scattering on the CPU, beside Kymatio.

python benchmarks/scattering.py [--quick] [--float64] [--cases ROW...] [--plot FILE]
"""

import argparse
from functools import partial

import torch
from timing import (
    best_split_seconds,
    forward,
    forward_and_backward,
    hardware,
    kymatio_layer,
    print_header,
    print_row,
    seconds,
    worst_path_error,
)

import ondelet.numpy
from ondelet import Scattering2D

CASES = [
    ((128, 3, 32, 32), 2),
    ((128, 1, 28, 28), 2),
    ((32, 3, 96, 96), 2),
    ((16, 3, 224, 224), 3),
    ((8, 3, 224, 224), 4),
    ((1, 3, 224, 224), 3),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="forward only")
    parser.add_argument("--float64", action="store_true", help="the NumPy front ends, on float64 arrays")
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)), help="rows to run, from 0")
    parser.add_argument("--plot", help="draw the speed-ups into this file")
    arguments = parser.parse_args()
    print(hardware())
    if arguments.float64:
        compare_float64([CASES[row] for row in arguments.cases])
        return
    print_header("Input, J", "Kymatio, images/s", "ondelet", "Forward", "With backward", "Portable", "Error")
    ratios = {}
    for shape, J in (CASES[row] for row in arguments.cases):
        x = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        peer, fused, portable = (kymatio_layer(J, shape[-2:]), Scattering2D(J), Scattering2D(J, backend="torch"))
        theirs = best_split_seconds(peer, x, forward)
        ours, plain = (seconds(lambda layer=layer, x=x: forward(layer, x)) for layer in (fused, portable))
        both = float("nan")
        if not arguments.quick:
            both = best_split_seconds(peer, x, forward_and_backward)
            both /= seconds(lambda fused=fused, x=x: forward_and_backward(fused, x))
        name = case_name(shape, J)
        ratios[name] = theirs / ours, both
        rates = (f"{len(x) / time:,.0f}" for time in (theirs, ours))
        error = worst_path_error(fused(x), peer(x))
        print_row(name, *rates, f"{theirs / ours:.0f}×", f"{both:.0f}×", f"{theirs / plain:.1f}×", f"{error:.0e}")
    if arguments.plot:
        plot(ratios, arguments.plot)


def compare_float64(cases):
    """Kymatio's filters are float32, so the error is from the portable back end."""
    print_header("Input, J", "Kymatio, images/s", "ondelet", "Forward", "With backward, to portable", "Error")
    for shape, J in cases:
        x = torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        peer, layer = kymatio_layer(J, shape[-2:], frontend="numpy"), ondelet.numpy.Scattering2D(J)
        fused, portable = Scattering2D(J), Scattering2D(J, backend="torch")
        theirs = best_split_seconds(peer, x, lambda peer, part: peer(part.numpy()), at_least=1)
        ours = seconds(partial(layer, x.numpy()))
        both, plain = (seconds(partial(forward_and_backward, each, x), 0.5, 2) for each in (fused, portable))
        rates = (f"{len(x) / time:,.0f}" for time in (theirs, ours))
        error = worst_path_error(fused(x), portable(x))
        print_row(case_name(shape, J), *rates, f"{theirs / ours:.0f}×", f"{plain / both:.0f}×", f"{error:.0e}")


def case_name(shape, J):
    return f"{'×'.join(map(str, shape))}, {J}"


def plot(ratios, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.subplots()
    for column, (shift, label) in enumerate([(-0.2, "forward"), (0.2, "forward and backward")]):
        bars = axes.barh(
            [i + shift for i in range(len(ratios))], [r[column] for r in ratios.values()], 0.4, label=label
        )
        axes.bar_label(bars, fmt="%.0f×", padding=2, fontsize=8)
    axes.set_yticks(range(len(ratios)), [name.replace(", ", ", J=") for name in ratios])
    axes.invert_yaxis()
    axes.set_xlabel("times as fast as Kymatio 0.3.0")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(file, dpi=110)


if __name__ == "__main__":
    main()
