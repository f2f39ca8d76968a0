"""The back ends as PyTorch operators, which autograd, `torch.func`, the compiler and export understand.

Operators take the transform as JSON rather than as a handle, so that a saved export still runs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ondelet.native.tracing import untraced
from ondelet.scattering.backends import graph, portable
from ondelet.scattering.backends.selection import choose_backend, load_backend
from ondelet.scattering.plan import Plan
from ondelet.scattering.planning import make_plan, output_shape, parse_transform

torch.library.define("ondelet::scatter", "(Tensor images, str transform, str backend) -> Tensor")
torch.library.define(
    "ondelet::scatter_adjoint", "(Tensor images, Tensor gradient, str transform, str backend) -> Tensor"
)

PLACEHOLDER = "ondelet"  # as a back end, it leaves one ONNX node of this domain, for `export` to replace

_CAPTURED_PLANS: set[Plan] = set()  # a CUDA graph holds the addresses of their tables


def scatter(images: Tensor, transform: str, backend: str) -> Tensor:
    """Images, (N, H, W), or signals, (N, length), to (N, *output shape), in float32 or float64."""
    if torch.compiler.is_dynamo_compiling():
        return _scatter_op(images, transform, backend)
    if torch.compiler.is_compiling():
        if backend == PLACEHOLDER:
            return _placeholder(images, transform)
        if backend == "torch" or torch.onnx.is_in_onnx_export():
            return graph.scatter(_plan(images, transform), images)
        return _scatter_op(images, transform, backend)
    if choose_backend(backend, images.device, images.dtype).name == "torch":
        return _portable_scatter(transform, images)
    if untraced(images) and not (images.requires_grad and torch.is_grad_enabled()):
        return _scatter_op(images, transform, backend)  # `apply` would add a fifth to a small call
    return _Scatter.apply(images, transform, backend)


def _placeholder(images: Tensor, transform: str) -> Tensor:
    size = [int(side) for side in images.shape[1:]]
    shape = images.shape[0], *output_shape(parse_transform(transform), *size)
    attributes: dict[str, Any] = {"transform": transform, "size": size}
    return torch.onnx.ops.symbolic(f"{PLACEHOLDER}::Scatter", (images,), attributes, dtype=images.dtype, shape=shape)


def _plan(images: Tensor, transform: str) -> Plan:
    plan = make_plan(parse_transform(transform), *map(int, images.shape[1:]))
    if images.is_cuda and torch.cuda.is_current_stream_capturing():
        _CAPTURED_PLANS.add(plan)
    return plan


def _run(function: str, tensors: tuple[Tensor, ...], transform: str, backend: str) -> Tensor:
    images = tensors[0]
    module = load_backend(choose_backend(backend, images.device, images.dtype).name)
    result: Tensor = getattr(module, function)(_plan(images, transform), *(t.contiguous() for t in tensors))
    return result.contiguous()


@torch.library.impl("ondelet::scatter", "default")
def _(images: Tensor, transform: str, backend: str) -> Tensor:
    return _run("scatter", (images,), transform, backend)


@torch.library.impl("ondelet::scatter_adjoint", "default")
def _(images: Tensor, gradient: Tensor, transform: str, backend: str) -> Tensor:
    return _run("scatter_adjoint", (images, gradient), transform, backend)


@torch.library.register_fake("ondelet::scatter")
def _(images: Tensor, transform: str, backend: str) -> Tensor:
    return images.new_empty(images.shape[0], *output_shape(parse_transform(transform), *images.shape[1:]))


@torch.library.register_fake("ondelet::scatter_adjoint")
def _(images: Tensor, gradient: Tensor, transform: str, backend: str) -> Tensor:
    return images.new_empty(images.shape)


_scatter_op: Callable[..., Tensor] = torch.ops.ondelet.scatter.default
_adjoint_op: Callable[..., Tensor] = torch.ops.ondelet.scatter_adjoint.default


def _vmap(op: Callable[..., Tensor], info: Any, dims: tuple[int | None, ...], *arguments: Any) -> tuple[Tensor, int]:
    """Planes are independent, so a mapped axis joins the batch."""
    *tensors, transform, backend = arguments
    stacked = [
        tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        for tensor, dim in zip(tensors, dims, strict=False)
    ]
    return op(*(t.flatten(0, 1) for t in stacked), transform, backend).unflatten(0, stacked[0].shape[:2]), 0


def _portable_scatter(transform: str, images: Tensor) -> Tensor:
    return portable.scatter(_plan(images, transform), images)


def _portable_adjoint(transform: str, images: Tensor, gradient: Tensor) -> Tensor:
    return portable.scatter_adjoint(_plan(images, transform), images, gradient)


def _push_forward(function: Callable[..., Tensor], points: tuple[Tensor, ...], tangents: tuple[Any, ...]) -> Tensor:
    """Forward-mode derivative, as the adjoint of the adjoint: forward mode cannot be nested."""
    value, pull_back = torch.func.vjp(function, *points)[:2]
    result: Tensor = torch.func.vjp(pull_back, torch.zeros_like(value))[1](tangents[: len(points)])[0]
    return result


class _Operator(torch.autograd.Function):
    """Only the inputs are saved. What the fused kernels lack, the portable back end differentiates."""

    generate_vmap_rule = True

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        *tensors, ctx.transform, ctx.backend = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)


class _Scatter(_Operator):
    @staticmethod
    def forward(images: Tensor, transform: str, backend: str) -> Tensor:
        return _scatter_op(images, transform, backend)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _Adjoint.apply(*ctx.saved_tensors, *gradients, ctx.transform, ctx.backend), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _push_forward(partial(_portable_scatter, ctx.transform), ctx.saved_tensors, tangents)


class _Adjoint(_Operator):
    @staticmethod
    def forward(images: Tensor, gradient: Tensor, transform: str, backend: str) -> Tensor:
        return _adjoint_op(images, gradient, transform, backend)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        pull_back = torch.func.vjp(partial(_portable_adjoint, ctx.transform), *ctx.saved_tensors)[1]
        return *pull_back(*gradients), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _push_forward(partial(_portable_adjoint, ctx.transform), ctx.saved_tensors, tangents)


torch.library.register_autograd("ondelet::scatter", _Scatter.backward, setup_context=_Operator.setup_context)
torch.library.register_vmap("ondelet::scatter", partial(_vmap, _scatter_op))
torch.library.register_vmap("ondelet::scatter_adjoint", partial(_vmap, _adjoint_op))
