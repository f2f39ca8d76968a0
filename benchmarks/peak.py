"""The kernels' arithmetic as a share of one core's peak: python benchmarks/peak.py"""

import ctypes
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from scattering import CASES, case_name
from timing import hardware, print_header, print_row, seconds

from ondelet.native.compiler import Compiler, Kernel
from ondelet.native.simd import Vector
from ondelet.scattering.backends import cpu
from ondelet.scattering.backends.cpu import runner
from ondelet.scattering.plan2d import Plan2D
from ondelet.scattering.transform import Transform

CHAINS, ROUNDS = 12, 10**7
COUNTER = np.zeros(1, np.int64)
FLOPS = {"__add__": 1, "__sub__": 1, "__mul__": 1, "sqrt": 1, "times_plus": 2}


@dataclass(frozen=True)
class MultiplyAdds(Kernel):
    def emit(self, f):
        memory = f.arguments[0]
        x, starts = memory.load(), [(memory + 4 * i).spread() for i in range(CHAINS)]
        for total in f.accumulate(0, f.integer(ROUNDS), starts, lambda _, sums: [x.times_plus(x, s) for s in sums]):
            total.pin()


def count_flops(compiler, transform, x):
    """Run kernels that also count every operation that they execute."""
    COUNTER[0] = 0

    def counting(method, flops):
        def emit(vector, *others):
            address = vector.f.integer(COUNTER.ctypes.data)
            address.set_word(0, address.word(0) + flops * vector.f.lanes)
            return method(vector, *others)

        return emit

    methods = {name: counting(getattr(Vector, name), flops) for name, flops in FLOPS.items()}
    with patch.multiple(Vector, **methods), patch.object(runner, "host_compiler", lambda: compiler):
        cpu.scatter(Plan2D(transform, *x.shape[1:]), x)
    return int(COUNTER[0])


def main():
    torch.set_num_threads(1)
    compiler, memory = Compiler(), np.ones(32, np.float32)
    with tempfile.TemporaryDirectory() as folder:
        compiler.folder = Path(folder)  # these kernels must stay out of the real cache
        spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(compiler.address(MultiplyAdds()))
        peak = 2 * compiler.lanes * CHAINS * ROUNDS / seconds(lambda: spin(memory.ctypes.data), 0.3)
        print(f"{hardware()}; multiply-adds peak at {peak / 1e9:.0f} GFLOP/s")
        print_header("Input, J", "MFLOP a plane", "GFLOP/s", "Share of the peak")
        for shape, J in CASES:
            x, plan = torch.rand(shape).flatten(0, 1), Plan2D(Transform(J), *shape[2:])
            flops = count_flops(compiler, plan.transform, x)
            rate = flops / seconds(lambda plan=plan, x=x: cpu.scatter(plan, x), 0.3)
            print_row(case_name(shape, J), f"{flops / len(x) / 1e6:.1f}", f"{rate / 1e9:.0f}", f"{rate / peak:.0%}")


if __name__ == "__main__":
    main()
