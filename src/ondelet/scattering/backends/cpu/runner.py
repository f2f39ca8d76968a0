"""Run programs on the caller's tensors, on as many threads as PyTorch uses."""

import weakref
from array import array
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.native.compiler import host_compiler
from ondelet.native.memory import aligned_zeros, empty_floats
from ondelet.native.records import WORD_BYTES, field_offset, words
from ondelet.native.threads import run_interruptibly, run_on_threads
from ondelet.scattering.backends.cpu.assembler import Assembler
from ondelet.scattering.backends.cpu.cascade import AdjointCascade
from ondelet.scattering.backends.cpu.framing import cuts, gather_gradient, pieces
from ondelet.scattering.backends.cpu.images_adjoint import ImageAdjoint
from ondelet.scattering.backends.cpu.layout import Layout, choose_layout, describe
from ondelet.scattering.backends.cpu.records import Array, Frame, Job
from ondelet.scattering.backends.cpu.signals_adjoint import SignalAdjoint
from ondelet.scattering.backends.cpu.worker import Worker
from ondelet.scattering.plan2d import Plan2D
from ondelet.scattering.signals.plan import Plan1D

_KEPT_SCRATCH = 64 * 2**20  # a thread's scratch memory is reused between calls up to this size
_LONG_CALL = 2**26  # samples of moduli a thread: a third of a second on a slow processor


def scatter(plan: Plan1D | Plan2D, x: Tensor, layout: Layout | None = None) -> Tensor:
    """Images, (N, H, W), or signals, (N, length), to (N, *output shape)."""
    batch = _batch(plan, x)
    coefficients = empty_floats(len(x), *batch.output_shape, dtype=x.dtype)
    if len(x):
        _programs(plan, batch, layout, adjoint=False).run(batch, coefficients)
    return coefficients


def scatter_adjoint(plan: Plan1D | Plan2D, x: Tensor, gradient: Tensor, layout: Layout | None = None) -> Tensor:
    """The gradient at `x`, from the `gradient` of its coefficients."""
    if not len(x):
        return torch.empty_like(x)
    batch = _batch(plan, x)
    programs = _programs(plan, batch, layout, adjoint=True)
    shares = empty_floats(programs.parts, len(x), *batch.gradient_shape, dtype=x.dtype)
    programs.run(batch, gradient, shares)
    if isinstance(plan, Plan1D):
        return gather_gradient(shares, plan.framing(x.shape[1]))
    return shares.squeeze_(0) if programs.parts == 1 else shares.sum(0)


class _Batch(NamedTuple):
    """The input, the shapes of one plane of each tensor, and for signals the tables of their framing."""

    planes: Tensor
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    gradient_shape: tuple[int, ...]
    blocks: int = 1
    cuts: NDArray[np.int64] | None = None
    pieces: NDArray[np.int64] | None = None


def _batch(plan: Plan1D | Plan2D, x: Tensor) -> _Batch:
    if isinstance(plan, Plan2D):
        return _Batch(x, plan.shape, plan.output_shape, plan.shape)
    framing = plan.framing(x.shape[-1])
    shapes = (framing.length,), framing.output_shape, (framing.blocks, framing.size)
    return _Batch(x, *shapes, framing.blocks, cuts(framing), pieces(framing))


class _Scratch:
    """One thread's buffers, and the frame that holds their addresses."""

    def __init__(self, sizes: list[int]) -> None:
        self.buffers = [aligned_zeros(size) for size in sizes]
        addresses = [buffer.ctypes.data for buffer in self.buffers]
        self.frame = np.array([0] * Frame.FIRST_SCRATCH + addresses, np.int64)
        self.frame_address = self.frame.ctypes.data


class _Programs:
    """The programs that share a transform between them, and the scratch memory that they have used."""

    def __init__(self, cascade: AdjointCascade, parts: int, adjoint: bool) -> None:
        self.asm, self.parts = cascade.asm, parts
        self.dtype = getattr(torch, self.asm.dtype)
        self.worker = self.asm.compiler.address(Worker())
        build = cascade.adjoint if adjoint else cascade.forward
        shares = cascade.share_out(parts)
        self.address = self.asm.programs([build(routes, part == 0) for part, routes in enumerate(shares)])
        self.samples = cascade.plan.samples * (3 if adjoint else 1)
        self.scratch_bytes = list(self.asm.scratch_bytes)
        self.idle: list[_Scratch] = []

    def run(self, batch: _Batch, coefficients: Tensor, shares: Tensor | None = None) -> None:
        planes = len(batch.planes)
        tasks = -(-planes // self.asm.planes) * batch.blocks * self.parts
        threads = min(torch.get_num_threads(), tasks)
        scratches = [self._borrow_scratch() for _ in range(threads)]
        frames = array("q", [scratch.frame_address for scratch in scratches])
        job = Job(
            tasks=tasks,
            parts=self.parts,
            programs=self.address,
            blocks=batch.blocks,
            cuts=0 if batch.cuts is None else batch.cuts.ctypes.data,
            pieces=0 if batch.pieces is None else batch.pieces.ctypes.data,
            planes=planes,
            group=self.asm.planes,
            frames=_address(frames),
            input=self._array(batch.planes, planes, batch.input_shape),
            coefficients=self._array(coefficients, planes, batch.output_shape),
            input_gradient=Array() if shares is None else self._array(shares, planes, batch.gradient_shape, self.parts),
        )
        memory = array("q", words(job))
        held = self, memory, frames, scratches, batch, coefficients, shares

        def cancel() -> None:
            memory[field_offset(Job, "cancelled") // WORD_BYTES] = 1

        if planes * batch.blocks * self.samples > threads * _LONG_CALL:
            run_interruptibly(self.worker, _address(memory), threads, held, cancel)
        else:
            run_on_threads(self.worker, _address(memory), threads, held)
        if sum(self.scratch_bytes) <= _KEPT_SCRATCH:
            self.idle += scratches

    def _array(self, tensor: Tensor, planes: int, plane_shape: tuple[int, ...], parts: int | None = None) -> Array:
        """The kernels check nothing, so nothing reaches them unchecked. With `parts`, there is a share for each."""
        shape = (planes, *plane_shape) if parts is None else (parts, planes, *plane_shape)
        if not (tensor.shape == shape and tensor.dtype == self.dtype and tensor.is_cpu and tensor.is_contiguous()):
            found = f"{tuple(tensor.shape)}, {tensor.dtype} on {tensor.device}"
            raise ValueError(
                f"The CPU kernels need a contiguous {self.asm.dtype} tensor of shape {shape}, not {found}."
            )
        plane_bytes = self.dtype.itemsize * prod(plane_shape)
        return Array(tensor.data_ptr(), plane_bytes, 0 if parts is None else planes * plane_bytes)

    def _borrow_scratch(self) -> _Scratch:
        try:
            return self.idle.pop()
        except IndexError:
            return _Scratch(self.scratch_bytes)


def _programs(plan: Plan1D | Plan2D, batch: _Batch, layout: Layout | None, adjoint: bool) -> _Programs:
    compiler, dtype = host_compiler(), "float64" if batch.planes.dtype == torch.float64 else "float32"
    if layout is None:
        workload = plan.table(("cpu workload", dtype), lambda: describe(plan, compiler.vector_bytes, dtype))
        layout = choose_layout(workload, len(batch.planes), batch.blocks, torch.get_num_threads())
    columns, parts = layout
    kind = SignalAdjoint if isinstance(plan, Plan1D) else ImageAdjoint
    cascade = plan.table(
        ("cpu", columns, dtype), lambda: kind(weakref.proxy(plan), Assembler(compiler, columns, dtype))
    )
    return plan.table(("cpu", columns, dtype, parts, adjoint), lambda: _Programs(cascade, parts, adjoint))


def _address(memory: "array[int]") -> int:
    return memory.buffer_info()[0]
