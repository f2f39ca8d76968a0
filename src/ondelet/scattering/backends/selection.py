"""Which back end runs a tensor, and why."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from os import environ
from types import ModuleType
from typing import NamedTuple

import torch

from ondelet.errors import InputError
from ondelet.native.threads import NO_FORK

_MODULES = {"torch": "portable", "numba": "cpu", "triton": "cuda"}
BACKENDS = ("auto", *_MODULES)


class Choice(NamedTuple):
    """A back end, and why it was taken.

    Attributes:
        name: "torch", "numba" or "triton".
        reason: A phrase for people to read.
    """

    name: str
    reason: str


def choose_backend(requested: str, device: torch.device, dtype: torch.dtype) -> Choice:
    """A back end that is asked for by name runs or raises; "auto" takes the fastest that can run."""
    if requested == "auto":
        if device.type == "cuda":
            return Choice("torch", "the Triton kernels have not yet been tested on a real GPU")
        if obstacle := _obstacle("numba", device, dtype):
            return Choice("torch", obstacle)
        return Choice("numba", "fused kernels on the CPU")
    if requested != "torch" and (obstacle := _obstacle(requested, device, dtype)):
        raise InputError(f"backend={requested!r} cannot run: {obstacle}. Use backend='auto' or 'torch'.")
    return Choice(requested, "asked for by name")


@cache
def load_backend(name: str) -> ModuleType:
    """A module with `scatter(plan, images)` and `scatter_adjoint(plan, images, gradient)`."""
    with NO_FORK:  # a child would wait for ever for an import that another thread had begun
        return import_module(f"ondelet.scattering.backends.{_MODULES[name]}")


def _obstacle(name: str, device: torch.device, dtype: torch.dtype) -> str | None:
    if name == "triton" and dtype == torch.float64:
        return "the triton kernels compute in float32, and the input is float64"
    interpreted = name == "triton" and environ.get("TRITON_INTERPRET") == "1"
    if device.type != {"numba": "cpu", "triton": "cuda"}[name] and not interpreted:
        return f"the {name} kernels do not run on {device.type}"
    if name == "triton" and not _has_triton():
        return "Triton is not installed"
    if name == "triton" and not interpreted and not _is_supported_gpu(device):
        return "the Triton kernels need an NVIDIA GPU of compute capability 8.0 or later"
    return None


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


@cache
def _is_supported_gpu(device: torch.device) -> bool:
    return torch.version.hip is None and torch.cuda.get_device_capability(device) >= (8, 0)
