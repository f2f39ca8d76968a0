"""The transform as a graph of real operators, for exports: small constants, and any batch size.

A runtime has fast matrix products, but fuses nothing. So a DFT is about four short products that need no
transposition between them, and only a filter's live aliases are multiplied. Tensors hold (planes, paths, ...)
followed by a `Layout`, and each step reshapes them to what it needs, with −1 for the leading axes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ondelet.scattering.backends import blocks
from ondelet.scattering.backends.graph_tables import (
    Layout,
    Pass,
    choose_layout,
    make_fold,
    outer_passes,
    run_pass,
    twiddled_run_pass,
)
from ondelet.scattering.backends.portable import root
from ondelet.scattering.backends.scaling import plane_scales, rescale
from ondelet.scattering.plan import Plan, Spectra, Stage
from ondelet.scattering.plan2d import Plan2D
from ondelet.scattering.signals.plan import Plan1D

_REAL, _IMAGINARY = 0, 1


class Operators[Value](Protocol):
    """What a graph is made of, with NumPy's meanings."""

    samples_at_once: int  # of one plane's moduli; fewer stay in the cache, but take more nodes

    def constant(self, table: Tensor) -> Value: ...
    def reshape(self, x: Value, *shape: int) -> Value: ...
    def permute(self, x: Value, *axes: int) -> Value: ...
    def take(self, x: Value, indices: Value, axis: int) -> Value: ...
    def slice(self, x: Value, start: int, stop: int) -> Value: ...
    def concat(self, parts: Sequence[Value], axis: int) -> Value: ...
    def add(self, x: Value, y: Value) -> Value: ...
    def multiply(self, x: Value, y: Value) -> Value: ...
    def matmul(self, x: Value, y: Value) -> Value: ...
    def sqrt(self, x: Value) -> Value: ...


def scatter(plan: Plan, x: Tensor) -> Tensor:
    """(N, *size) → (N, *output shape), for a tracer to record."""
    settings = _TorchOperators(), x.dtype, x.device
    if isinstance(plan, Plan1D):
        framing = plan.framing(int(x.shape[1]))
        return blocks.stitch(_in_safe_range(SignalGraph(plan, *settings), blocks.cut(x, framing)), framing)
    return _in_safe_range(ImageGraph(plan, *settings), x)


class Graph[Value](ABC):
    """The walk of `portable.Cascade`, in the operators that it is given."""

    def __init__(self, plan: Any, operators: Operators[Value], dtype: torch.dtype, device: torch.device) -> None:
        self.plan, self.ops, self.dtype, self.device = plan, operators, dtype, device

    def scatter(self, maps: Value) -> Value:
        """Padded planes to (planes, samples of every channel)."""
        ops, spectrum = self.ops, self.forward(maps, 0)
        first_order, second_order = [ops.reshape(self.average(maps, 0, spectrum), -1, self.cells(0))], []
        for stage in self.plan.stages:
            size = self.layout(stage.level).size
            moduli = self.join([(group, count * size) for group, count in self.propagate(spectrum, stage)])
            parents = self.forward(moduli, stage.level) if stage.children else None
            averages = self.average(moduli, stage.level, parents)
            first_order.append(ops.reshape(averages, -1, stage.wavelets * self.cells(stage.level)))
            if parents is not None:
                leaves = [leaf for child in stage.children for leaf in self.leaves(parents, child)]
                samples = stage.wavelets * sum(length for _, length in leaves)
                second_order.append(ops.reshape(self.join(leaves), -1, samples))
        return ops.concat(first_order + second_order, 1)

    def leaves(self, parents: Value, stage: Stage) -> Iterator[tuple[Value, int]]:
        for moduli, count in self.propagate(parents, stage):
            yield self.average(moduli, stage.level), count * self.cells(stage.level)

    def join(self, groups: list[tuple[Value, int]]) -> Value:
        """Put groups of paths side by side. Each comes with the number of samples that it has for one parent."""
        if len(groups) == 1:
            return groups[0][0]
        return self.ops.concat([self.ops.reshape(group, -1, length) for group, length in groups], 1)

    def propagate(self, spectra: Value, stage: Stage) -> Iterator[tuple[Value, int]]:
        """|x ⋆ ψ| on the stage's grid, for a group of wavelets at a time, and how many they are."""
        ops, filters = self.ops, partial(self.plan.spectra, stage)
        for folded, count in self.fold(spectra, stage, filters, stage.source, stage.level, stage.channels.size):
            real, imag = self.inverse(folded, stage.level, (_REAL, _IMAGINARY))
            yield ops.sqrt(ops.add(ops.multiply(real, real), ops.multiply(imag, imag))), count

    def fold(
        self, spectra: Value, key: Hashable, filters: Callable[[], Spectra], source: int, level: int, paths: int
    ) -> Iterator[tuple[Value, int]]:
        """Filter, and decimate from the level `source` to `level`, for a group of filters at a time."""
        ops, origin, target = self.ops, self.layout(source), self.layout(level)
        fold = self.cached(key, lambda: make_fold(filters(), origin, target, self.dtype))
        aliases = ops.reshape(spectra, -1, 1, 2, origin.size // fold.piece, fold.piece)
        if source != level:
            aliases = ops.take(aliases, ops.constant(fold.sources), 3)
        # The weights depend on no input, so a runtime works them out once, as it loads the graph.
        weights = ops.reshape(reduce(ops.matmul, map(ops.constant, fold.factors)), fold.filters, 1, -1, fold.piece)
        count = math.ceil(fold.filters / math.ceil(paths * target.size / ops.samples_at_once))
        for first in range(0, fold.filters, count):
            last = min(first + count, fold.filters)
            products = ops.multiply(aliases, weights if count == fold.filters else ops.slice(weights, first, last))
            if fold.aliases > 1:  # runtimes are slower to sum than to multiply by ones
                ones = self.table(("ones", fold.aliases), lambda: torch.ones(1, fold.aliases))
                products = ops.matmul(ones, ops.reshape(products, -1, fold.aliases, target.size))
            yield products, last - first

    def forward(self, maps: Value, level: int) -> Value:
        """The DFT of real maps: the adjoint of the real part of `inverse`."""
        layout = self.layout(level)
        passes = self.cached(("forward", level), lambda: [Pass(m.mT, rest) for m, rest in outer_passes(layout)])
        return reduce(self._apply, reversed(passes), self.forward_runs(maps, layout))

    def inverse(self, spectra: Value, level: int, parts: Sequence[int]) -> list[Value]:
        layout = self.layout(level)
        passes = self.cached(("inverse", level), lambda: outer_passes(layout))
        return self.inverse_runs(reduce(self._apply, passes, spectra), layout, parts)

    @abstractmethod
    def forward_runs(self, maps: Value, layout: Layout) -> Value:
        """The first pass of the DFT, within each run."""

    @abstractmethod
    def inverse_runs(self, runs: Value, layout: Layout, parts: Sequence[int]) -> list[Value]:
        """The last pass of the inverse DFT, for each of these parts of the maps."""

    @abstractmethod
    def average(self, maps: Value, level: int, spectra: Value | None = None) -> Value:
        """Convolve with φ, decimate, and put the samples in order. `spectra` are the maps', where they are at hand."""

    @abstractmethod
    def cells(self, level: int) -> int:
        """How many samples `average` gives for a map of this level."""

    def layout(self, level: int) -> Layout:
        return self.cached(("layout", level), lambda: choose_layout(self.plan, level))

    def table(self, key: Hashable, build: Callable[[], Tensor]) -> Value:
        return self.ops.constant(self.cached(key, build))

    def cached[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """Built outside the trace, and once, so that an export stores each tensor once."""

        def move(table: Tensor) -> Tensor:
            dtype = self.dtype if table.is_floating_point() else table.dtype
            return table.to(self.device, dtype, copy=True, memory_format=torch.contiguous_format)

        result: T = self.plan.table((Graph, key, self.dtype, self.device), lambda: tree_map_only(Tensor, move, build()))
        return result

    def _apply(self, x: Value, step: Pass) -> Value:
        digits = self.ops.reshape(x, -1, *step.matrices.shape[:2], step.rest)
        return self.ops.matmul(self.ops.constant(step.matrices), digits)


class ImageGraph[Value](Graph[Value]):
    plan: Plan2D

    def __call__(self, images: Value) -> Value:
        ops, layout = self.ops, self.layout(0)
        for axis in (1, 0):
            images = ops.take(images, self.table(("padding", axis), partial(self._padding, layout, axis)), axis + 1)
        maps = ops.permute(ops.reshape(images, -1, layout.rows, layout.runs, layout.run), 0, 2, 1, 3)
        return ops.reshape(self.scatter(maps), -1, *self.plan.output_shape)

    def forward_runs(self, maps: Value, layout: Layout) -> Value:
        matrices = self.table(("forward runs", layout), lambda: run_pass(layout)[_REAL].mT)
        return self.ops.matmul(self.ops.reshape(maps, -1, *layout), matrices)

    def inverse_runs(self, runs: Value, layout: Layout, parts: Sequence[int]) -> list[Value]:
        matrices = self.cached(("inverse runs", layout), lambda: list(run_pass(layout)))
        runs = self.ops.reshape(runs, -1, layout.runs, layout.rows, 2 * layout.run)
        return [self.ops.matmul(runs, self.ops.constant(matrices[part])) for part in parts]

    def average(self, maps: Value, level: int, spectra: Value | None = None) -> Value:
        ops, layout = self.ops, self.layout(level)
        down = self.table(("down", level), lambda: self._averaging(layout, level, 0))
        across = self.table(("across", level), lambda: self._averaging(layout, level, 1).T)
        by_run = ops.matmul(down, ops.reshape(maps, -1, *layout))
        by_row = ops.reshape(ops.permute(by_run, 0, 2, 1, 3), -1, layout.runs * layout.run)
        return ops.matmul(by_row, across)

    def cells(self, level: int) -> int:
        return math.prod(self.plan.output_shape[1:])

    def _padding(self, layout: Layout, axis: int) -> Tensor:
        return torch.from_numpy(self.plan.padding(axis))[layout.positions(axis)]

    def _averaging(self, layout: Layout, level: int, axis: int) -> Tensor:
        return torch.from_numpy(self.plan.averaging(level, axis).matrix())[:, layout.positions(axis)]


class SignalGraph[Value](Graph[Value]):
    """Its planes are the signals' blocks."""

    plan: Plan1D

    def __call__(self, signals: Value) -> Value:
        layout = self.layout(0)
        return self.scatter(self.ops.take(signals, self.table("shuffle", lambda: layout.positions(1).int()), 1))

    def forward_runs(self, maps: Value, layout: Layout) -> Value:
        def halves() -> list[tuple[Tensor, Tensor]]:
            twiddles, matrices = twiddled_run_pass(layout)
            return list(zip(twiddles.unbind(1), matrices[_REAL].T.chunk(2, 1), strict=True))

        ops, runs, terms = self.ops, self.ops.reshape(maps, -1, layout.runs, layout.run), []
        for twiddles, matrix in self.cached(("forward runs", layout), halves):
            terms.append(ops.multiply(ops.matmul(runs, ops.constant(matrix)), ops.constant(twiddles)))
        return ops.add(*terms)

    def inverse_runs(self, runs: Value, layout: Layout, parts: Sequence[int]) -> list[Value]:
        ops = self.ops
        twiddles = self.table(("twiddles", layout), lambda: twiddled_run_pass(layout)[0])
        matrices = self.cached(("inverse runs", layout), lambda: list(twiddled_run_pass(layout)[1]))
        products = ops.multiply(ops.reshape(runs, -1, layout.runs, 1, 2 * layout.run), twiddles)
        products = ops.reshape(products, -1, 4 * layout.run)
        return [ops.matmul(products, ops.constant(matrices[part])) for part in parts]

    def average(self, maps: Value, level: int, spectra: Value | None = None) -> Value:
        output_level = self._output_level(level)
        if self.plan.transform.average:
            spectra = self.forward(maps, level) if spectra is None else spectra
            lowpass = partial(self.plan.lowpass_spectra, level, output_level)
            ((folded, _),) = self.fold(spectra, ("lowpass", level), lowpass, level, output_level, 1)
            (maps,) = self.inverse(folded, output_level, (_REAL,))
        layout = self.layout(output_level)
        order = self.table(("order", layout), lambda: layout.positions(1).argsort().int())
        return self.ops.take(self.ops.reshape(maps, -1, layout.size), order, 1)

    def cells(self, level: int) -> int:
        return self.plan.size >> self._output_level(level)

    def _output_level(self, level: int) -> int:
        return level if self.plan.output_level is None else self.plan.output_level


class _TorchOperators:
    samples_at_once = 2**22  # as each node takes a tracer milliseconds

    def constant(self, table: Tensor) -> Tensor:
        return table

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return x.reshape(shape)

    def permute(self, x: Tensor, *axes: int) -> Tensor:
        return x.permute(axes)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return x.index_select(axis, indices)

    def slice(self, x: Tensor, start: int, stop: int) -> Tensor:
        return x[start:stop]

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(parts), axis)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y

    def multiply(self, x: Tensor, y: Tensor) -> Tensor:
        return x * y

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        return x @ y

    def sqrt(self, x: Tensor) -> Tensor:
        return x.sqrt() if torch.onnx.is_in_onnx_export() else root(x)  # ONNX takes no derivatives


def _in_safe_range(graph: Callable[[Tensor], Tensor], planes: Tensor) -> Tensor:
    scales = plane_scales(planes)
    return rescale(graph(planes / scales), scales)
