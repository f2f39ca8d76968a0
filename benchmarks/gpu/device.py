"""What the GPU sections share: the --device flag, graph capture, and memory and error measurements."""

import argparse
import platform

import torch
import triton
from torch.utils._pytree import tree_leaves


def create_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a trial on tiny inputs")
    return parser


def describe_device(device):
    name = torch.cuda.get_device_name() if device == "cuda" else "A trial on the CPU, whose times mean nothing"
    return f"{name}; Python {platform.python_version()}, torch {torch.__version__}, Triton {triton.__version__}"


def capture_graph(function, device):
    """Return a callable that replays `function` from a CUDA graph; on the CPU, `function` itself."""
    if device != "cuda":
        return function
    function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function()
    return graph.replay


def measure_peak_megabytes(function, device):
    """The device memory that `function` adds at its peak, its output included."""
    if device != "cuda":
        return float("nan")
    torch.cuda.reset_peak_memory_stats()
    baseline = torch.cuda.memory_allocated()
    function()
    return (torch.cuda.max_memory_allocated() - baseline) / 1e6


def compute_relative_error(actual, expected):
    actual, expected = (torch.cat([y.flatten() for y in tree_leaves(ys)]).double() for ys in (actual, expected))
    return ((actual - expected).norm() / expected.norm()).item()
