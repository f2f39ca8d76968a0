"""Operator calls and Triton's compile time, which need no CUDA device: python benchmarks/gpu_estimates.py"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from timing import (
    kymatio_layer,
    print_header,
    print_row,
)
from torch.utils._python_dispatch import TorchDispatchMode

from ondelet import Scattering2D

CASES = [((128, 3, 32, 32), 2), ((128, 3, 224, 224), 3), ((128, 3, 224, 224), 4)]
FIRST_CALLS = [(32, 2), (224, 3), (224, 4), (384, 3), (1024, 4)]
COMPILE_FOR_GPU = Path(__file__).parents[1] / "tests" / "scattering" / "compile_for_gpu.py"


class OperatorCount(TorchDispatchMode):
    """Each operator that is not a view is at least one kernel launch."""

    calls = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.calls += not operator.is_view
        return operator(*arguments, **(options or {}))


def count_operators():
    print_header("Input, J", "Kymatio's operator calls", "The portable back end's")
    for shape, J in CASES:
        counts = []
        # Kymatio's count does not depend on the batch. Ours does, and on "meta" takes a GPU's chunks.
        for layer, x in [
            (kymatio_layer(J, shape[-2:]), torch.rand(shape[-2:])),
            (Scattering2D(J), torch.empty(shape, device="meta")),
        ]:
            with OperatorCount() as count:
                layer(x)
            counts.append(count.calls)
        print_row(f"{'×'.join(map(str, shape))}, {J}", *counts)


def time_first_calls():
    """Everything but the launches, for sm_90, in a fresh process with an empty Triton cache."""
    print_header("Side, J", "First call, s", "With backward, s", "Kernels", "Bytes spilled")
    for side, J in FIRST_CALLS:
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"TRITON_CACHE_DIR": cache, "TRITON_INTERPRET": "0"}
            command = [sys.executable, COMPILE_FOR_GPU, "90", str(side), str(J)]
            found = json.loads(subprocess.check_output(command, env=environment))
        times = (f"{found['seconds'][part]:.1f}" for part in ("forward", "both"))
        kernels = found["kernels"].values()
        print_row(f"{side}, {J}", *times, len(kernels), sum(kernel["spilled"] for kernel in kernels))


if __name__ == "__main__":
    count_operators()
    time_first_calls()
