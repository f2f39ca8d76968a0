"""First-call time and peak memory, each in a fresh process: python benchmarks/costs.py"""

import os
import subprocess
import sys
import tempfile

from timing import hardware, print_header, print_row

PROGRAM = """
import resource, sys, time, torch
from timing import forward, forward_and_backward, kymatio_layer
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
x = torch.rand({shape})
before, start = peak(), time.perf_counter()
import ondelet
{step}({layer}, x)
print(time.perf_counter() - start, peak() - before, peak())
"""


def measure(name, shape, J, step="forward", cache=None, peer=False):
    layer = f"kymatio_layer({J}, x.shape[-2:])" if peer else f"ondelet.Scattering2D({J})"
    environment = os.environ | {"PYTHONPATH": sys.path[0]} | ({"ONDELET_CACHE_DIR": cache} if cache else {})
    command = [sys.executable, "-c", PROGRAM.format(shape=shape, step=step, layer=layer)]
    time, added, whole = map(
        float, subprocess.run(command, env=environment, capture_output=True, check=True).stdout.split()
    )
    print_row(name, f"{'×'.join(map(str, shape))}, {J}", f"{time:.2f}", f"{added:,.0f}", f"{whole:,.0f}")


def main():
    print(hardware())
    print_header("First call", "Input, J", "Seconds", "Added MiB", "Whole process, MiB")
    with tempfile.TemporaryDirectory() as cache:
        measure("empty cache", (3, 224, 224), 3, cache=cache)
        measure("new process", (3, 224, 224), 3, cache=cache)
        for shape, J in [
            ((3, 32, 32), 2),
            ((3, 236, 250), 2),
            ((3, 115, 183), 2),
            ((3, 256, 256), 6),
            ((3, 256, 256), 8),
        ]:
            measure("new size", shape, J, cache=cache)
        measure("first backward", (3, 224, 224), 3, "forward_and_backward", cache)
    measure("forward and backward", (16, 3, 224, 224), 3, "forward_and_backward")
    measure("the same in Kymatio", (16, 3, 224, 224), 3, "forward_and_backward", peer=True)
    measure("a large image", (4096, 4096), 4)


if __name__ == "__main__":
    main()
