"""Long 1-D transforms as chains of short passes that work in place on numbered slots."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from math import gcd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ondelet.scattering.backends.butterflies import butterfly, generator_powers, smallest_factor

Indices = NDArray[np.int64]
Factors = NDArray[Any]  # complex, or boolean for a mask

NOWHERE = -1  # in place of an input or output index: a slot that is only padding
LARGEST_PRIME = 47  # beyond it, a convolution beats a straight-line DFT
_LARGEST_RADIX = 20
_LONG_RADICES = (24, 28, 30, 32, 36, 40)  # worth their spills only where they are the whole DFT
_PASS_COST, _TWIDDLE_COST = 2.0, 1.5  # cycles a row
_ADJOINTS = {"dft": "idft", "idft": "dft", "turn": "turn_back", "turn_back": "turn"}


@dataclass(frozen=True, eq=False)
class Pass:
    slots: Indices  # (butterflies, radix)
    stages: tuple[str, ...]
    factors: tuple[Factors, ...] = ()  # shaped like `slots`, one for each stage that multiplies

    @property
    def radix(self) -> int:
        return int(self.slots.shape[1])

    def adjoint(self) -> Pass:
        stages = tuple(_ADJOINTS.get(stage, stage) for stage in reversed(self.stages))
        return Pass(self.slots, stages, tuple(np.conj(factor) for factor in reversed(self.factors)))

    def then(self, other: Pass) -> Pass:
        return Pass(self.slots, self.stages + other.stages, self.factors + other.factors)


@dataclass(frozen=True, eq=False)
class Chain:
    """Slot s starts as input `inputs[s]`, and ends as output `outputs[s]`."""

    passes: tuple[Pass, ...]
    inputs: Indices
    outputs: Indices

    def adjoint(self) -> Chain:
        return Chain(tuple(p.adjoint() for p in reversed(self.passes)), self.outputs, self.inputs)

    def before(self, stage: str, factors: Factors | None = None) -> Chain:
        """With a stage ahead of the first pass; its `factors` go by slot."""
        first = self.passes[0]
        return replace(self, passes=(_pointwise(first, stage, factors).then(first), *self.passes[1:]))

    def after(self, stage: str, factors: Factors | None = None) -> Chain:
        last = self.passes[-1]
        return replace(self, passes=(*self.passes[:-1], last.then(_pointwise(last, stage, factors))))

    def and_back(self, stage: str, factors: Factors | None = None) -> Chain:
        """This chain, a stage, and the chain's adjoint, turning round inside one pass."""
        there, back = self.after(stage, factors).passes, self.adjoint().passes
        return Chain((*there[:-1], there[-1].then(back[0]), *back[1:]), self.inputs, self.inputs)

    def cost(self) -> float:
        """Roughly, in cycles."""
        a_row = 0.0
        for this in self.passes:
            transforms = sum("dft" in stage for stage in this.stages)
            a_row += _PASS_COST + _butterfly_cost(this.radix) * transforms
        return len(self.inputs) * a_row


@lru_cache(maxsize=256)
def dft_chain(n: int, sign: int, even_last: bool = False) -> Chain:
    """The unscaled DFT with kernel exp(sign · 2πi·jk/n), for any n.

    The longest radix comes last or, with `even_last`, the one with the most factors of two.
    """
    smooth = next(d for d in range(n, 0, -1) if n % d == 0 and _factorise(d))
    factorisation = _factorise(smooth)
    radices = factorisation.radices if factorisation and (smooth > 1 or n == 1) else ()
    if even_last:
        radices = tuple(sorted(radices, key=lambda radix: gcd(radix, 16)))

    passes = []
    blocks = np.arange(n)[None]  # each row holds the slots of a DFT still to do
    for radix in radices:
        this, blocks = _split_off(radix, blocks, sign)
        passes.append(this)

    frequencies = np.arange(n // smooth)
    for radix in reversed(radices):
        frequencies = _merge_frequencies(radix, frequencies)
    chain = Chain(tuple(passes), np.arange(n), frequencies[np.argsort(blocks.ravel())])
    if smooth == n:
        return chain
    convolutions = filter(None, [_bluestein(n // smooth, sign), _rader(n // smooth, sign)])
    return _finish_blocks(chain, blocks, min(convolutions, key=Chain.cost))


def _split_off(radix: int, blocks: Indices, sign: int) -> tuple[Pass, Indices]:
    """The pass that turns each DFT in `blocks` into `radix` shorter ones, and the slots of those."""
    count, size = blocks.shape
    rest = size // radix
    a, b = np.arange(radix)[:, None], np.arange(rest)
    coprime = gcd(radix, rest) == 1  # Good–Thomas indexing then makes the twiddles vanish
    places = (a * rest + b * radix) % size if coprime else a * rest + b
    slots = blocks[:, places]
    this = Pass(slots.transpose(0, 2, 1).reshape(-1, radix), ("dft" if sign < 0 else "idft",))
    if not coprime:
        twiddles = np.exp(sign * 2j * np.pi * (a * b).T / size)
        this = this.then(Pass(this.slots, ("twiddle",), (np.tile(twiddles, (count, 1)),)))
    return this, slots.reshape(-1, rest)


def _merge_frequencies(radix: int, inner: Indices) -> Indices:
    """The order of a DFT's outputs, from the order `inner` of those of the shorter ones that `_split_off` leaves."""
    rest = len(inner)
    k = np.arange(radix)[:, None]
    if gcd(radix, rest) > 1:
        return np.ravel(k + radix * inner)
    by_remainders = k * rest * pow(rest, -1, radix) + inner * radix * pow(radix, -1, rest)
    return np.ravel(by_remainders % (radix * rest))


def _finish_blocks(chain: Chain, blocks: Indices, dft: Chain) -> Chain:
    """Go on with the `dft` of each row of `blocks`. The slots that it needs besides come last."""
    used = dft.inputs != NOWHERE
    spare = blocks.size + np.arange(len(blocks) * (~used).sum())
    slots = blocks[:, dft.inputs]
    slots[:, ~used] = spare.reshape(len(blocks), -1)
    passes = list(chain.passes)
    for this in dft.passes:
        factors = tuple(np.tile(factor, (len(blocks), 1)) for factor in this.factors)
        passes.append(Pass(np.concatenate(slots[:, this.slots]), this.stages, factors))
    outputs = np.full(slots.size, NOWHERE)
    outputs[slots[:, used]] = chain.outputs[blocks[:, dft.outputs[used]]]
    return Chain(tuple(passes), np.append(chain.inputs, np.full(len(spare), NOWHERE)), outputs)


def _bluestein(n: int, sign: int) -> Chain:
    """Any DFT: jk = (j² + k² − (k − j)²) / 2 makes it a convolution, of twice the length."""
    chirp = np.exp(sign * 1j * np.pi * (np.arange(-n + 1, n) ** 2 % (2 * n)) / n)
    return _padded_convolution(chirp.conj(), chirp[n - 1 :])


def _rader(p: int, sign: int) -> Chain | None:
    """A prime DFT, where p − 1 takes two passes: in the order of a generator's powers it is a convolution.

    Input and output 0 stand apart. They go through the outer passes in a butterfly of their own, padded with zeros,
    and so give each middle butterfly one more row, for the stage "rader".
    """
    factorisation = _factorise(p - 1)
    if smallest_factor(p) < p or not factorisation or len(factorisation.radices) != 2:
        return None
    forward, powers = dft_chain(p - 1, -1), np.array(generator_powers(p))
    outer, middle = forward.passes
    inverses, apart = powers[-np.arange(p - 1)], p - 1 + np.arange(outer.radix)
    padding = [0] + [NOWHERE] * (outer.radix - 1)
    inputs, outputs = np.append(powers, padding), np.append(inverses, padding)

    twiddles = tuple(np.vstack([factor, np.ones(outer.radix)]) for factor in outer.factors)
    outer = Pass(np.vstack([outer.slots, apart]), outer.stages, twiddles)
    outer = _pointwise(outer, "mask", inputs != NOWHERE).then(outer)
    spectrum = np.fft.fft(np.exp(sign * 2j * np.pi * inverses / p))[forward.outputs] / (p - 1)
    factors = np.column_stack([spectrum[middle.slots], apart == apart[0]])
    middle = Pass(np.column_stack([middle.slots, apart]), ("dft", "rader", "idft"), (factors,))
    return Chain((outer, middle, outer.adjoint()), inputs, outputs)


def convolution_chain(kernel: Factors) -> Chain:
    """Circular convolution with `kernel`."""
    n = len(kernel)
    if _factorise(n) is None:
        return _padded_convolution(kernel[np.arange(-n + 1, n) % n], np.ones(n, complex))
    forward = dft_chain(n, -1)
    return forward.and_back("scale", np.fft.fft(kernel)[forward.outputs] / n)


def _padded_convolution(by_lag: Factors, window: Factors) -> Chain:
    """y[k] = window[k] · Σ by_lag[k − j] · window[j] · x[j], on a longer grid that factorises well."""
    n = len(window)
    size = _cheapest_length(range(2 * n - 1, 2 * n + max(16, n // 4)))
    chain = convolution_chain(np.roll(np.pad(by_lag, (0, size - len(by_lag))), 1 - n))
    window = np.pad(window, (0, size - n))
    used = np.where(np.arange(size) < n, np.arange(size), NOWHERE)
    chain = chain.before("scale", window).before("mask", used != NOWHERE)
    return Chain(chain.after("scale", window).after("mask", used != NOWHERE).passes, used, used)


def _cheapest_length(lengths: range) -> int:
    costs = {}
    for length in lengths:
        if factorisation := _factorise(length):
            costs[length] = factorisation.cost * length
    return min(costs, key=costs.__getitem__)


def _pointwise(beside: Pass, stage: str, factors: Factors | None) -> Pass:
    return Pass(beside.slots, (stage,), () if factors is None else (factors[beside.slots],))


class _Factorisation(NamedTuple):
    cost: float  # cycles a row
    radices: tuple[int, ...]


@lru_cache(maxsize=4096)
def _factorise(n: int, is_whole: bool = True) -> _Factorisation | None:
    """The cheapest radices for n; None where a prime factor is too large."""
    options = []
    for radix in range(min(n, 2), LARGEST_PRIME + 1):
        is_long = radix > _LARGEST_RADIX and smallest_factor(radix) < radix
        if n % radix or (is_long and not (is_whole and radix == n and n in _LONG_RADICES)):
            continue
        rest = _Factorisation(0.0, ()) if radix == n else _factorise(n // radix, is_whole=False)
        if rest is not None:
            twiddles = 0 if gcd(radix, n // radix) == 1 else _TWIDDLE_COST * (1 - 1 / radix)
            cost = _PASS_COST + _butterfly_cost(radix) + twiddles + rest.cost
            options.append(_Factorisation(cost, (radix, *rest.radices)))
    return min(options, key=lambda option: (round(option.cost, 6), option.radices), default=None)


@lru_cache
def _butterfly_cost(radix: int) -> float:
    """Cycles a row, as measured: multiply-adds cost more than additions, and long butterflies spill registers."""
    factors = [c for _, _, c in butterfly(radix, -1).operations]
    arithmetic = sum(0.2 if abs(c) == 1 else 0.5 for c in factors)
    return (arithmetic + 1) / radix + 0.02 * radix
