"""How every benchmark measures: medians after a warm-up, and the error of the worst path."""

import platform
import statistics
import time
from pathlib import Path

import torch


def seconds(work, budget=1.0, at_least=3):
    """The median time of `work`, over about `budget` seconds."""

    def once():
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    once()
    times = []
    while len(times) < at_least or sum(times) < budget:
        times.append(once())
    return statistics.median(times)


def best_split_seconds(layer, x, step, budget=1.0, at_least=2):
    """A peer at its best: the whole batch at once, in halves or in quarters."""
    sizes = {max(1, len(x) // parts) for parts in (1, 2, 4)}
    return min(
        seconds(lambda size=size: [step(layer, part) for part in x.split(size)], budget / len(sizes), at_least)
        for size in sizes
    )


def forward(layer, x):
    with torch.no_grad():
        return layer(x)


def forward_and_backward(layer, x):
    x = x.detach().requires_grad_()
    y = layer(x)
    return torch.autograd.grad(y, x, y.detach())[0]


def worst_path_error(got, want):
    got, want = (y.double().movedim(-3, 0).flatten(1) for y in (got, want))
    return ((got - want).norm(dim=1) / want.norm(dim=1)).max().item()


def kymatio_layer(J, shape, frontend="torch", **options):
    import kymatio

    return kymatio.Scattering2D(J, tuple(shape), frontend=frontend, **options)


def hardware():
    from ondelet.native.compiler import host_compiler

    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    name = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.processor())
    compiler = host_compiler()
    threads = torch.get_num_threads()
    return f"{name} ({compiler.cpu}, {compiler.lanes} lanes), {threads} threads, torch {torch.__version__}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
