"""The sweeps of the 1-D transform.

Moduli are real, so two of them share each DFT, as its real and imaginary parts: a route is a *pair* of
paths, or a single one where a stage has an odd number of wavelets. The low-pass is real too, and so keeps
the two apart. Only a parent's spectrum has to be separated, for the complex wavelets below it.
"""

from ondelet.scattering.backends.cpu.assembler import Assembler, Field, Step
from ondelet.scattering.backends.cpu.bands import Bands, Region, Window
from ondelet.scattering.backends.cpu.cascade import Cascade, Route, Sweeps, once
from ondelet.scattering.backends.cpu.kernels import Extent
from ondelet.scattering.backends.cpu.operations import Side
from ondelet.scattering.backends.cpu.records import FIRST_CHANNEL_CUT, Frame
from ondelet.scattering.backends.cpu.signal_kernels import Crop, Pad
from ondelet.scattering.plan import Stage
from ondelet.scattering.signals.plan import Plan1D


def share_out(plan: Plan1D, parts: int) -> list[list[Route]]:
    """Each pair, from the costliest down, goes to the part that has the least work so far."""
    routes = []
    for stage in plan.stages:
        wavelets = tuple(range(stage.wavelets))
        routes += [Route(stage, wavelets[first : first + 2]) for first in wavelets[::2]]
    shares: list[list[Route]] = [[] for _ in range(parts)]
    work = [0] * parts
    for route in sorted(routes, key=lambda route: -route_samples(plan, route)):
        least = work.index(min(work))
        shares[least].append(route)
        work[least] += route_samples(plan, route)
    return shares


def route_samples(plan: Plan1D, route: Route) -> int:
    """In the moduli of a first-order route and all below it."""
    below = sum(child.wavelets * (plan.size >> child.level) for child in route.stage.children)
    return len(route.first) * ((plan.size >> route.stage.level) + below)


class SignalCascade(Cascade):
    """Where a method takes a stage, None stands for the input."""

    plan: Plan1D

    def __init__(self, plan: Plan1D, assembler: Assembler) -> None:
        super().__init__(plan, assembler)
        self.bands = Bands(self.ops)
        self.averaged = plan.output_level is not None

    def share_out(self, parts: int) -> list[list[Route]]:
        return share_out(self.plan, parts)

    def start(self, order_zero: bool) -> Sweeps:
        sweeps = list(self.load_signals())
        if order_zero:
            sweeps += self.write(None, (0,))
        return sweeps

    def paths(self, route: Route) -> Sweeps:
        return [*self.moduli(route), *self.write(route.stage, route.channels), *self.separate(route, False)]

    @once
    def load_signals(self) -> Sweeps:
        n = self.plan.size
        samples = self.staging(n).field
        signals, extent = Field(Frame.INPUT, 1, 0, 0), Extent(n * self.bands.bin_bytes)
        return [
            self.asm.sweep(1, [Step(Pad(self.asm.columns, outward=False), extent, samples, side=signals)]),
            self.normalise(samples, self.asm.strips(n) * self.asm.vector),
            self.start_spectrum(n, 1),
            *self.finish_spectrum(None),
        ]

    def moduli(self, route: Route) -> Sweeps:
        """Leave the spectrum of the moduli, where it is needed, and unaveraged moduli in `staging`."""
        stage, members = route.stage, len(route.first)
        n = self.length(stage)
        sweeps = []
        for member in range(members):
            sweeps += [self.filter(route, member), self.rectify(n, member, members)]
        if not self.averaged and stage.children:
            sweeps.append(self.start_spectrum(n, members))
        if self.averaged or stage.children:
            sweeps += self.finish_spectrum(stage)
        return sweeps

    def filter(self, route: Route, member: int) -> int:
        """Start the convolution of one of the route's paths."""
        wavelet = self.wavelets(route.stage)[route.wavelets[member]]
        return self.synthesise(self.above(route, member, "spectrum").field, wavelet)

    @once
    def rectify(self, n: int, member: int, members: int) -> int:
        """Finish a convolution and take its modulus. The last member's also starts the spectrum of the pair."""
        bands, chain, work = self.bands, self.bands.inverse(n), self.bands.work(n)
        if not self.averaged:
            moduli = self.staging(n).field.part(member)
            return bands.down_work(n, chain.after("modulus"), work, moduli, ("load", "store_real"))
        first = bands.work(n, "moduli", parts=1)
        if member < members - 1:
            return bands.down_work(n, chain.after("modulus"), work, first, ("load", "store_real"))
        if members == 1:
            return bands.down_work(n, chain.and_back("modulus"), work, work)
        side = Side(first, chain.outputs)
        return bands.down_work(n, chain.and_back("second_modulus"), work, work, side=side)

    @once
    def start_spectrum(self, n: int, members: int) -> int:
        """Of the samples in `staging`."""
        ends = "load" if members == 2 else "load_real", "store"
        return self.bands.down_work(n, self.bands.inverse(n).adjoint(), self.staging(n).field, self.bands.work(n), ends)

    @once
    def finish_spectrum(self, stage: Stage | None) -> Sweeps:
        return self.bands.analyse(self.pair(stage, "spectrum").field, self.needed(stage), self.wanted(stage))

    def write(self, stage: Stage | None, channels: tuple[int, ...]) -> Sweeps:
        n = self.output_length(stage)
        sweeps = []
        if self.averaged:
            sweeps = [self.synthesise(self.pair(stage, "spectrum").field, self.lowpass(stage)), self.to_staging(n)]
        return sweeps + self.crop_channels(n, channels, outward=True)

    @once
    def to_staging(self, n: int) -> int:
        """Finish an inverse DFT."""
        bands = self.bands
        return bands.down_work(n, bands.inverse(n), bands.work(n), self.staging(n).field)

    def separate(self, route: Route, adjoint: bool) -> Sweeps:
        if len(route.first) == 1 or not route.stage.children:
            return []
        return [self.separate_pair(route.stage, adjoint)]

    @once
    def separate_pair(self, stage: Stage, adjoint: bool) -> int:
        kind = "gradient" if adjoint else "spectrum"
        pair, first, second = self.pair(stage, kind), self.member(stage, 0, kind), self.member(stage, 1, kind)
        if adjoint:
            start, stop = self.needed(stage).start, self.needed(stage).stop
        else:
            windows = self.windows_below(stage)
            start, stop = min(window.start for window in windows), max(window.stop for window in windows)
        return self.bands.separate(pair.field, first.field, second.field, start, stop, adjoint)

    def crop_channels(self, n: int, channels: tuple[int, ...], outward: bool) -> Sweeps:
        samples = self.staging(n).field
        return [
            self.crop(samples.part(member), Frame.COEFFICIENTS, FIRST_CHANNEL_CUT + channel, outward)
            for member, channel in enumerate(channels)
        ]

    def crop(self, samples: Field, buffer: int, cut: int, outward: bool) -> int:
        kernel = Crop(self.asm.columns, outward, scaled=outward and buffer == Frame.COEFFICIENTS)
        return self.asm.sweep(1, [Step(kernel, kernel.Which(cut), samples, self.scales(), Field(buffer, 1, 0, 0))])

    @once
    def synthesise(self, spectrum: Field, window: Window) -> int:
        return self.bands.synthesise(spectrum, window)

    @once
    def wavelets(self, stage: Stage) -> list[Window]:
        bands = self.plan.bands(stage, self.asm.dtype)
        return [self.bands.wavelet(self.length(stage), band, not self.averaged) for band in bands]

    def lowpass(self, stage: Stage | None) -> Window:
        return self.lowpass_from(stage.level if stage else 0, self.output_length(stage))

    @once
    def lowpass_from(self, level: int, n: int) -> Window:
        return self.bands.lowpass(n, self.plan.lowpass_band(level, self.asm.dtype))

    def windows_below(self, stage: Stage | None) -> list[Window]:
        windows = []
        for child in stage.children if stage else self.plan.stages:
            windows += self.wavelets(child)
        return windows

    @once
    def needed(self, stage: Stage | None) -> Window:
        """Whole rows that cover `wanted`."""
        wanted, in_order = self.wanted(stage), stage is None or not self.averaged
        return self.bands.covering(self.length(stage), wanted.start, wanted.stop, in_order)

    def wanted(self, stage: Stage | None) -> range:
        """The bins of the stage's spectra that some filter reads and, to separate a pair, their opposites."""
        windows = self.windows_below(stage)
        starts, stops = [window.start for window in windows], [window.stop for window in windows]
        if stage:
            starts, stops = starts + [1 - stop for stop in stops], stops + [1 - start for start in starts]
        if self.averaged:
            starts.append(self.lowpass(stage).start)
            stops.append(self.lowpass(stage).stop)
        return range(min(starts), max(stops))

    def above(self, route: Route, member: int, kind: str) -> Region:
        """What one of the route's wavelets filters, or its gradient. A single parent needs no separating."""
        parent = self.parent_of(route.stage)
        return self.member(parent, member, kind) if parent and len(route.first) == 2 else self.pair(parent, kind)

    @once
    def parent_of(self, stage: Stage) -> Stage | None:
        return next((parent for parent in self.plan.stages if stage in parent.children), None)

    @once
    def pair(self, stage: Stage | None, kind: str) -> Region:
        return self.bands.spectrum(f"{kind} {stage.order if stage else 0}", self.needed(stage).reach)

    @once
    def member(self, stage: Stage, member: int, kind: str) -> Region:
        return self.bands.spectrum(f"{kind} of member {member}", self.needed(stage).reach)

    @once
    def staging(self, n: int) -> Region:
        return self.bands.samples("staging", n)

    def length(self, stage: Stage | None) -> int:
        return self.plan.size >> (stage.level if stage else 0)

    def output_length(self, stage: Stage | None) -> int:
        return self.length(stage) if self.plan.output_level is None else self.plan.size >> self.plan.output_level
