"""The sweeps of the 1-D transform's backward pass. A pair's gradient is one complex signal, as its moduli are."""

from ondelet.scattering.backends.cpu.assembler import Field
from ondelet.scattering.backends.cpu.bands import Region, Window
from ondelet.scattering.backends.cpu.cascade import AdjointCascade, Route, Sweeps, once
from ondelet.scattering.backends.cpu.operations import Side
from ondelet.scattering.backends.cpu.records import INPUT_GRADIENT_CUT, Frame
from ondelet.scattering.backends.cpu.signals import SignalCascade
from ondelet.scattering.plan import Stage


class SignalAdjoint(SignalCascade, AdjointCascade):
    def start_adjoint(self) -> Sweeps:
        return [*self.load_signals(), self.zero(self.pair(None, "gradient"))]

    def leaf(self, route: Route) -> Sweeps:
        sweeps = [self.zero(self.pair(route.stage, "gradient"))] if self.averaged else []
        return sweeps + self.through_moduli(route)

    def enter_parent(self, route: Route) -> Sweeps:
        child = next(route.children())
        gradients = [self.above(child, member, "gradient") for member in range(len(route.first))]
        return [*self.moduli(route), *self.separate(route, False), *map(self.zero, gradients)]

    def leave_parent(self, route: Route) -> Sweeps:
        return self.separate(route, True) + self.through_moduli(route)

    def finish_adjoint(self, order_zero: bool) -> Sweeps:
        sweeps = self.gradient_in_time(None, (0,) if order_zero else ())
        samples = self.staging(self.plan.size).field
        return [*sweeps, self.crop(samples, Frame.INPUT_GRADIENT, INPUT_GRADIENT_CUT, outward=True)]

    def through_moduli(self, route: Route) -> Sweeps:
        stage = route.stage
        sweeps = self.gradient_in_time(stage, route.channels)
        for member, wavelet in enumerate(route.wavelets):
            unfilter = self.analyse(self.above(route, member, "gradient").field, self.wavelets(stage)[wavelet])
            sweeps += [self.filter(route, member), self.turn_round(self.length(stage), member), *unfilter]
        return sweeps

    def gradient_in_time(self, stage: Stage | None, channels: tuple[int, ...]) -> Sweeps:
        """That of the stage's moduli: from their `channels`, and from what their spectrum's gradient holds."""
        n, output = self.length(stage), self.output_length(stage)
        sweeps = [self.zero(self.staging(output)), *self.crop_channels(output, channels, outward=False)]
        if not self.averaged and stage and not stage.children:
            return sweeps
        spectrum = self.pair(stage, "gradient").field
        if self.averaged:
            sweeps += [self.start_spectrum(output, 2), *self.analyse(spectrum, self.lowpass(stage))]
        sweeps.append(self.synthesise(spectrum, self.needed(stage)))
        if not self.averaged:
            return [*sweeps, self.add_to_staging(n)]
        return [*sweeps, self.to_moduli_gradient(n) if stage else self.to_staging(n)]

    @once
    def add_to_staging(self, n: int) -> int:
        chain, samples = self.bands.inverse(n), self.staging(n).field
        side = Side(samples, chain.outputs)
        return self.bands.down_work(n, chain.after("add"), self.bands.work(n), samples, side=side)

    @once
    def to_moduli_gradient(self, n: int) -> int:
        return self.bands.down_work(n, self.bands.inverse(n), self.bands.work(n), self.moduli_gradient(n))

    @once
    def turn_round(self, n: int, member: int) -> int:
        """Finish a convolution, pass the gradient through its modulus, and start the DFT back."""
        chain, work = self.bands.inverse(n), self.bands.work(n)
        side = Side(self.moduli_gradient(n).part(member), chain.outputs)
        return self.bands.down_work(n, chain.and_back("phase"), work, work, side=side)

    def moduli_gradient(self, n: int) -> Field:
        return self.bands.work(n, "moduli") if self.averaged else self.staging(n).field

    @once
    def analyse(self, spectrum: Field, window: Window) -> Sweeps:
        return self.bands.analyse(spectrum, window)

    @once
    def zero(self, region: Region) -> int:
        return self.clear(region.whole, region.size)
