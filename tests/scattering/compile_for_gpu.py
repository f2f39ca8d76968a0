"""Compile every kernel of one transform for a GPU that is not here, and print the time and what each needs, as JSON.

A script, because Triton decides at import whether it interprets: python compile_for_gpu.py ARCH SIDE J
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from ondelet.scattering.backends import cuda
from ondelet.scattering.backends.cuda.launch import Launch
from ondelet.scattering.plan2d import Plan2D
from ondelet.scattering.transform import Transform

architecture, side, J = map(int, sys.argv[1:])
kernels = {}


def record_instead(launch, tensors, fields):
    kernel = launch.compile(tensors, fields)
    kernels.setdefault(kernel, f"{kernel.name}{launch.constants}")


def resources(kernel):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cubin").write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", Path(folder, "k.cubin")]
        dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    usage = {name: int(value) for name, value in re.findall(r"(\w+):(\d+)", dump)}
    return {"shared": kernel.metadata.shared, "registers": usage["REG"], "spilled": usage["STACK"] + usage["LOCAL"]}


driver = SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", architecture, 32),
)
triton.runtime.driver.set_active(driver)
Launch.run = record_instead

start = time.perf_counter()
plan, images = Plan2D(Transform(J), side, side), torch.zeros(1, side, side)
coefficients = cuda.scatter(plan, images)
seconds = {"forward": time.perf_counter() - start}
cuda.scatter_adjoint(plan, images, coefficients)
seconds["both"] = time.perf_counter() - start
print(json.dumps({"seconds": seconds, "kernels": {name: resources(kernel) for kernel, name in kernels.items()}}))
