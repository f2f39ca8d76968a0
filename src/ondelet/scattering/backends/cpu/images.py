"""The sweeps of the 2-D transform. A route is one path.

Each 2-D operation is two sweeps with a transposition between them. Spectra and the output have
the image's rows as their rows; the moduli in between lie transposed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ondelet.scattering.backends.cpu import kernels
from ondelet.scattering.backends.cpu.assembler import Field, Step
from ondelet.scattering.backends.cpu.cascade import Cascade, Route, Sweeps, once
from ondelet.scattering.backends.cpu.chains import Chain, Indices, dft_chain
from ondelet.scattering.backends.cpu.passes import Butterflies
from ondelet.scattering.backends.cpu.products import Sparse, average, product
from ondelet.scattering.backends.cpu.records import Frame
from ondelet.scattering.backends.cpu.spectra import Spectrum, strips_with_spares, unpack
from ondelet.scattering.backends.cpu.taps import Merge, Wavelet, encode_wavelet
from ondelet.scattering.plan import Stage
from ondelet.scattering.plan2d import Plan2D

_CACHED_BYTES = 2**20  # a stage that reads more prefetches it, which would only slow the others


class ImageCascade(Cascade):
    plan: Plan2D

    def share_out(self, parts: int) -> list[list[Route]]:
        shares = []
        for angles in np.array_split(np.arange(self.plan.transform.L), parts):
            shares.append([Route(stage, (int(angle),)) for stage in self.plan.stages for angle in angles])
        return shares

    def start(self, order_zero: bool) -> Sweeps:
        sweeps = [*self.load_images(True), *self.finish_spectrum(0, 0)]
        return sweeps + self.write(0, 0) if order_zero else sweeps

    def paths(self, route: Route) -> Sweeps:
        stage, (angle,), (channel,) = route.stage, route.wavelets, route.channels
        sweeps = [self.fold(stage, angle), self.rectify(stage.level, bool(stage.children))]
        sweeps += self.write(stage.level, channel)
        return sweeps + self.finish_spectrum(stage.level, 1) if stage.children else sweeps

    @once
    def load_images(self, averaged: bool) -> Sweeps:
        """Read and pad the images, then start their spectrum and, if `averaged`, their low-pass."""
        (height, width), (padded_height, _) = self.plan.shape, self.plan.padded
        staging, half = self.asm.staging(height, width), self.turned("work", width, 0, 1)
        turning, turn = self.ops.turning(staging, half, padded_height)
        steps = [*product(self.ops, self.padding(1), half, self.moduli(0)), *self.start_spectrum(0)]
        return [
            self.copy(Frame.INPUT, self.plan.shape, 0, outward=False),
            self.normalise(staging, staging.rows * staging.row),
            self.sweep(width, [*product(self.ops, self.padding(0), staging, turning), *turn]),
            self.sweep(padded_height, [*steps, *self.start_average(0)] if averaged else steps),
        ]

    @once
    def fold(self, stage: Stage, angle: int) -> int:
        """Filter and decimate the spectrum above the stage, and invert it along the height."""
        first, *rest = self.fold_steps(stage.source, stage.level, stage.order - 1)
        folding, merging = self.with_wavelet(first, stage, angle, adjoint=False)
        return self.tap_sweep(stage.level, [*merging, folding, *rest])

    def with_wavelet(self, step: Step, stage: Stage, angle: int, adjoint: bool) -> tuple[Step, list[Step]]:
        """A pass that folds or unfolds, told of the wavelet, and the step that merges its surplus taps, if any."""
        wavelet = self.wavelets(stage)[angle]
        assert isinstance(step.kernel, Butterflies)
        weight_bytes = wavelet.weight_bytes * stage.wavelets
        is_large = self.spectrum(stage.source, stage.order - 1).size + weight_bytes > _CACHED_BYTES
        kernel = replace(step.kernel, columns=self.asm.columns, taps=wavelet.taps_a_bin, prefetch=is_large)
        step = replace(step.with_numbers(taps=wavelet.taps), kernel=kernel)
        if not wavelet.merges:
            return step, []
        spectrum = step.target if adjoint else step.source
        return step, [Step(Merge(self.asm.columns, adjoint), wavelet.merges, spectrum)]

    @once
    def fold_steps(self, source: int, level: int, depth: int) -> list[Step]:
        spectrum = replace(self.spectrum(source, depth).field, strip=0)  # each tap names its own strip
        return self.ops.turned_chain(self.inverse(level, 0), spectrum, self.work(level), "fold")

    @once
    def rectify(self, level: int, is_parent: bool) -> int:
        """Invert along the width, take the modulus, and start its low-pass and a parent's spectrum."""
        chain = self.inverse(level, 1).after("modulus")
        steps = self.ops.chain(chain, self.work(level), self.moduli(level), ("load", "store_real"))
        steps += self.start_average(level)
        return self.sweep(self.plan.grid(level)[0], steps + self.start_spectrum(level) if is_parent else steps)

    def start_average(self, level: int) -> list[Step]:
        width = self.plan.output_shape[2]
        turning, turn = self.ops.turning(self.moduli(level), self.half_averaged(level), width)
        return [*average(self.ops, self.plan.averaging(level, 1), self.moduli(level), turning), *turn]

    def write(self, level: int, channel: int) -> Sweeps:
        return [self.finish_average(level), self.copy(Frame.COEFFICIENTS, self.plan.output_shape[1:], channel, True)]

    @once
    def finish_average(self, level: int) -> int:
        _, height, width = self.plan.output_shape
        staging = self.asm.staging(height, width)
        return self.sweep(width, average(self.ops, self.plan.averaging(level, 0), self.half_averaged(level), staging))

    def start_spectrum(self, level: int) -> list[Step]:
        """A real field's DFT costs half: it is taken of even columns + i · odd columns, and unpacked."""
        height, width = self.plan.grid(level)
        packed = self.asm.field("packed", height, width // 2, 2)
        return self.ops.turned_chain(dft_chain(width // 2, -1), self.moduli(level).paired(), packed)

    @once
    def finish_spectrum(self, level: int, depth: int) -> Sweeps:
        height, width = self.plan.grid(level)
        packed, half = self.asm.field("packed", height, width // 2, 2), self.asm.field("work", height, width // 2, 2)
        return [
            self.sweep(width // 2, self.ops.chain(dft_chain(height, -1), packed, half)),
            *unpack(self.ops, half, self.spectrum(level, depth), adjoint=False),
        ]

    def copy(self, buffer: int, shape: tuple[int, ...], channel: int, outward: bool) -> int:
        """Move one map of each plane between the caller's array and the staging field."""
        rows, length = shape
        staging, size = self.asm.staging(rows, length), self.asm.float_bytes * rows * length
        plane_bytes = size * (self.plan.output_shape[0] if buffer == Frame.COEFFICIENTS else 1)
        if length % self.asm.columns == 0:  # no gaps, so one long row
            rows, length = 1, rows * length
        outside = Field(buffer, rows, 0, self.asm.float_bytes * length, offset=int(channel) * size)
        kernel = kernels.Copy(self.asm.columns, outward, scaled=outward and buffer == Frame.COEFFICIENTS)
        step = Step(kernel, kernel.Numbers(length, plane_bytes), staging.by_row(), self.scales(), outside)
        return self.asm.sweep(rows, [step])

    def wavelets(self, stage: Stage) -> list[Wavelet]:
        # Below a modulus that is not decimated, the second order reads the tables of the first.
        return self.encode_wavelets(self.plan.stages[stage.scale] if stage.source == 0 else stage)

    @once
    def encode_wavelets(self, stage: Stage) -> list[Wavelet]:
        height, width = self.plan.grid(stage.level)
        spectrum, chain = self.spectrum(stage.source, stage.order - 1), self.inverse(stage.level, 0)
        wavelets = []
        for values, rows, columns in self.plan.wavelets(stage, self.asm.dtype):
            blocks = values.reshape(-1, height, len(columns) // width, width) / 2  # `Unpack` doubles
            rows, columns = rows.reshape(-1, height), columns.reshape(-1, width)
            wavelets.append(encode_wavelet(self.asm, blocks, rows, columns, spectrum, chain))
        return wavelets

    def padding(self, axis: int) -> Sparse:
        sources = self.plan.padding(axis)
        return Sparse((len(sources), self.plan.shape[axis]), np.arange(len(sources)), sources, np.ones(len(sources)))

    def inverse(self, level: int, axis: int) -> Chain:
        return dft_chain(self.plan.grid(level)[axis], +1, even_last=axis == 0)

    def sweep(self, columns: int, steps: Sequence[Step]) -> int:
        return self.asm.sweep(self.asm.strips(columns), steps)

    def tap_sweep(self, level: int, steps: Sequence[Step]) -> int:
        height, width = self.plan.grid(level)
        return self.asm.sweep(self.asm.strips(width), steps, most_together=strips_with_spares(height))

    def spectrum(self, level: int, depth: int, name: str = "spectrum") -> Spectrum:
        """Of the image at depth 0, of a first-order modulus at depth 1."""
        return Spectrum.reserve(self.asm, f"{name} {depth}", *self.plan.grid(level))

    def work(self, level: int, name: str = "work") -> Field:
        return self.turned(name, self.plan.grid(level)[1], level, 2)

    def turned(self, name: str, rows: int, level: int, parts: int) -> Field:
        """A field whose columns are the rows of the level."""
        return replace(self.asm.field(name, rows, self.plan.grid(level)[0], parts), columns=self.row_order(level))

    @once
    def row_order(self, level: int) -> Indices | None:
        return self.ops.turned_order(self.inverse(level, 0), self.plan.grid(level)[1])

    def moduli(self, level: int) -> Field:
        return replace(self.asm.local("moduli", self.plan.grid(level)[1], 1), columns=self.row_order(level))

    def half_averaged(self, level: int) -> Field:
        return self.asm.field("half averaged", self.plan.grid(level)[0], self.plan.output_shape[2], 1)
