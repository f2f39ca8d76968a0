"""Time the Triton backend with one field of its launch configuration changed at a time."""

from dataclasses import replace
from functools import partial

import torch
from device import capture_graph, create_parser, describe_device
from kernel_profile import CASES
from timing import forward, print_header, print_row, seconds

from ondelet import Scattering2D
from ondelet.scattering.backends.cuda import tuning
from ondelet.scattering.planning import forget_plans

CANDIDATES = {
    "working_bytes": [2**26, 2**28, 2**32],
    "fft_block_size": [1024, 4096],
    "fold_run_length": [2, 8, 16],
    "product_block_rows": [32, 128],
    "product_block_depth": [16, 64],
    "product_warps": [2, 8],
    "gather_block_size": [128, 512],
    "gather_warps": [4],
}


def time_cases(config, device):
    """Milliseconds for each case, inside a CUDA graph, so that launch overhead is excluded."""
    tuning.CONFIG = config
    forget_plans()
    for shape, J in CASES[device]:
        x, layer = torch.rand(shape, device=device), Scattering2D(J, backend="triton")
        yield f"{1e3 * seconds(capture_graph(partial(forward, layer, x), device), 0.1):.3f}"


def main():
    device = create_parser(__doc__).parse_args().device
    print(describe_device(device))
    default = tuning.CONFIG
    print(default)
    print_header("Change", *(f"{'×'.join(map(str, shape))}, J={J}, ms" for shape, J in CASES[device]))
    print_row("none", *time_cases(default, device))
    for field, values in CANDIDATES.items():
        for value in values if device == "cuda" else values[-1:]:
            print_row(f"{field}={value}", *time_cases(replace(default, **{field: value}), device))


if __name__ == "__main__":
    main()
