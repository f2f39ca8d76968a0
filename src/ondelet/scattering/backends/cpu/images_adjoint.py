"""The sweeps of the 2-D transform's backward pass."""

from dataclasses import replace

from ondelet.scattering.backends.cpu.assembler import Field, Step
from ondelet.scattering.backends.cpu.cascade import AdjointCascade, Route, Sweeps, once
from ondelet.scattering.backends.cpu.chains import dft_chain
from ondelet.scattering.backends.cpu.images import ImageCascade
from ondelet.scattering.backends.cpu.operations import Side
from ondelet.scattering.backends.cpu.products import average, product
from ondelet.scattering.backends.cpu.records import Frame
from ondelet.scattering.backends.cpu.spectra import unpack
from ondelet.scattering.plan import Stage


class ImageAdjoint(ImageCascade, AdjointCascade):
    def start_adjoint(self) -> Sweeps:
        return [*self.load_images(False), *self.finish_spectrum(0, 0), self.clear_gradient(0, 0)]

    def leaf(self, route: Route) -> Sweeps:
        stage, (angle,), (channel,) = route.stage, route.wavelets, route.channels
        there = [*self.read(stage.level, channel), self.fold(stage, angle)]
        return [*there, self.turn_round(stage.level), self.unfold(stage, angle)]

    def enter_parent(self, route: Route) -> Sweeps:
        stage, (angle,) = route.stage, route.wavelets
        sweeps = [self.fold(stage, angle), self.keep(stage.level), *self.finish_spectrum(stage.level, 1)]
        return [*sweeps, self.clear_gradient(stage.level, 1)]

    def leave_parent(self, route: Route) -> Sweeps:
        stage, (angle,), (channel,) = route.stage, route.wavelets, route.channels
        sweeps = [*self.read(stage.level, channel), *self.unpack_gradient(stage.level, 1)]
        return [*sweeps, self.through_kept(stage.level), self.unfold(stage, angle)]

    def finish_adjoint(self, order_zero: bool) -> Sweeps:
        sweeps = self.read(0, 0) if order_zero else []
        return [*sweeps, *self.unpack_gradient(0, 0), *self.store_images(order_zero)]

    def read(self, level: int, channel: int) -> Sweeps:
        """Load one channel's gradient, and undo its low-pass along the height."""
        return [self.copy(Frame.COEFFICIENTS, self.plan.output_shape[1:], channel, False), self.start_spread(level)]

    @once
    def start_spread(self, level: int) -> int:
        _, height, width = self.plan.output_shape
        staging = self.asm.staging(height, width)
        turning, turn = self.ops.turning(staging, self.half_spread(level), self.plan.grid(level)[0])
        steps = average(self.ops, self.plan.averaging(level, 0), staging, turning, True)
        return self.sweep(width, steps + turn)

    def finish_spread(self, level: int) -> list[Step]:
        return average(self.ops, self.plan.averaging(level, 1), self.half_spread(level), self.moduli(level), True)

    @once
    def turn_round(self, level: int) -> int:
        """Invert along the width, pass the gradient through the modulus, and transform back."""
        chain = self.inverse(level, 1)
        side = Side(self.moduli(level), chain.outputs)
        steps = self.ops.chain(chain.and_back("phase"), self.work(level), self.work(level), side=side)
        return self.sweep(self.plan.grid(level)[0], self.finish_spread(level) + steps + self.clear_margin(level))

    @once
    def keep(self, level: int) -> int:
        """Finish a parent's convolution, keep it for its phase, and start the spectrum of its modulus."""
        chain = self.inverse(level, 1).after("keep").after("modulus")
        kept = Side(self.work(level, "kept"), chain.outputs)
        steps = self.ops.chain(chain, self.work(level), self.moduli(level), ("load", "store_real"), kept)
        return self.sweep(self.plan.grid(level)[0], steps + self.start_spectrum(level))

    @once
    def through_kept(self, level: int) -> int:
        chain = self.inverse(level, 1).adjoint().before("phase")
        side = Side(self.moduli(level), chain.inputs)
        steps = self.ops.chain(chain, self.work(level, "kept"), self.work(level), side=side) + self.clear_margin(level)
        return self.sweep(self.plan.grid(level)[0], self.field_gradient(level, True) + steps)

    @once
    def unfold(self, stage: Stage, angle: int) -> int:
        *rest, last = self.unfold_steps(stage.source, stage.level, stage.order - 1)
        unfolding, merging = self.with_wavelet(last, stage, angle, adjoint=True)
        return self.tap_sweep(stage.level, [*rest, unfolding, *merging])

    @once
    def unfold_steps(self, source: int, level: int, depth: int) -> list[Step]:
        target = replace(self.spectrum(source, depth, "gradient").field, strip=0)
        return self.ops.chain_from_turned(self.inverse(level, 0), self.work(level), target, "unfold")

    @once
    def clear_gradient(self, level: int, depth: int) -> int:
        gradient = self.spectrum(level, depth, "gradient")
        return self.clear(gradient.field, gradient.size)

    @once
    def unpack_gradient(self, level: int, depth: int) -> Sweeps:
        """The adjoint of `finish_spectrum`."""
        height, width = self.plan.grid(level)
        half = self.asm.field("work", height, width // 2, 2)
        packing = unpack(self.ops, half, self.spectrum(level, depth, "gradient"), adjoint=True)
        steps = self.ops.turned_chain(dft_chain(height, +1), half, self.turned("packed", width // 2, level, 2))
        return [*packing, self.sweep(width // 2, steps)]

    def field_gradient(self, level: int, averaged: bool) -> list[Step]:
        """The gradient of a real field: through its spectrum and, if `averaged`, through its low-pass."""
        width = self.plan.grid(level)[1]
        chain, gradient = dft_chain(width // 2, +1), self.moduli(level).paired()
        packed = self.turned("packed", width // 2, level, 2)
        if not averaged:
            return self.ops.chain(chain, packed, gradient)
        steps = self.ops.chain(chain.after("add"), packed, gradient, side=Side(gradient, chain.outputs))
        return self.finish_spread(level) + steps

    @once
    def store_images(self, averaged: bool) -> Sweeps:
        (height, width), (padded_height, _) = self.plan.shape, self.plan.padded
        half = self.asm.field("work", padded_height, width, 1)
        turning, turn = self.ops.turning(self.moduli(0), half, width)
        unpad = product(self.ops, self.padding(1).transposed(), self.moduli(0), turning)
        return [
            self.sweep(padded_height, self.field_gradient(0, averaged) + unpad + turn),
            self.sweep(width, product(self.ops, self.padding(0).transposed(), half, self.asm.staging(height, width))),
            self.copy(Frame.INPUT_GRADIENT, self.plan.shape, 0, outward=True),
        ]

    def half_spread(self, level: int) -> Field:
        return self.turned("half averaged", self.plan.output_shape[2], level, 1)

    def clear_margin(self, level: int) -> list[Step]:
        """The rows of `work` that become lanes past the last column. Even a zero weight would pass a NaN on."""
        work = self.work(level)
        rows = -work.rows % self.asm.columns
        return [self.ops.clear_spare(work, rows * work.row)] if rows else []
