"""The device time of each kernel of the Triton backend, in launch order."""

from collections import defaultdict
from functools import partial

import torch
from device import create_parser, describe_device
from timing import forward, forward_and_backward, print_header, print_row, seconds
from torch.profiler import ProfilerActivity, profile

from ondelet import Scattering2D

CASES = {"cuda": [((128, 3, 32, 32), 2), ((128, 3, 224, 224), 3)], "cpu": [((1, 4, 4), 1)]}


def profile_kernels(function, device):
    """Return (name, microseconds) for each kernel that one call launches; on the CPU, for each operator."""
    function()
    activity = ProfilerActivity.CUDA if device == "cuda" else ProfilerActivity.CPU
    with profile(activities=[activity]) as profiler:
        function()
    events = [event for event in profiler.events() if event.device_type.name == device.upper()]
    events.sort(key=lambda event: event.time_range.start)
    return [(event.name, event.time_range.elapsed_us()) for event in events]


def print_profile(kernels):
    durations = defaultdict(list)
    for name, microseconds in kernels:
        durations[name[:90]].append(microseconds)
    print_header("Kernel", "Launches", "Total, µs", "The first launches, µs")
    for name, values in durations.items():
        print_row(name, len(values), f"{sum(values):,.0f}", " ".join(f"{value:.0f}" for value in values[:32]))


def main():
    device = create_parser(__doc__).parse_args().device
    print(describe_device(device))
    if device == "cuda":
        block = torch.rand(2**28, device=device)
        print(f"A copy moves {2 * block.nbytes / seconds(block.clone, 0.1) / 1e12:.1f} TB/s")
    for shape, J in CASES[device]:
        x, layer = torch.rand(shape, device=device), Scattering2D(J, backend="triton")
        for step in (forward, forward_and_backward):
            function = partial(step, layer, x)
            kernels = profile_kernels(function, device)
            device_ms, wall_ms = sum(duration for _, duration in kernels) / 1e3, 1e3 * seconds(function, 0.2)
            print(f"\n{shape}, J={J}, {step.__name__}: {len(kernels)} launches, {device_ms:.2f} of {wall_ms:.2f} ms\n")
            print_profile(kernels)


if __name__ == "__main__":
    main()
