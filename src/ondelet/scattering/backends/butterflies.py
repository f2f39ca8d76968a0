"""Short DFTs as straight-line programs, which the CPU and GPU kernels both unroll.

Every operation is `a + c·b` with a constant c. Values carry their constant factors lazily, so
twiddles and signs end up inside those operations and cost nothing of their own.
"""

import cmath
import math
from collections.abc import Iterable
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Butterfly(NamedTuple):
    """Values 0 to 2n−1 are the inputs' real and imaginary parts in turn; each operation appends one."""

    operations: tuple[tuple[int, int, float], ...]  # value[a] + c · value[b], as (a, b, c)
    outputs: tuple[tuple[int, float], ...]  # (value, factor), in the order of the inputs


_Scaled = tuple[int, float]
_Complex = tuple[_Scaled, _Scaled]
_Taps = NDArray[np.float64]
_ZERO = (0, 0.0), (0, 0.0)


@cache
def butterfly(n: int, sign: int, zeros: frozenset[int] = frozenset()) -> Butterfly:
    """The unscaled DFT of length n with kernel exp(sign · 2πi·jk/n). The values `zeros` are known to be 0."""
    tracer = _Tracer(2 * n, sign)
    values = [(index, float(index not in zeros)) for index in range(2 * n)]
    outputs = tracer.dft(list(zip(values[::2], values[1::2], strict=True)))
    return Butterfly(tuple(tracer.operations), tuple(part for z in outputs for part in z))


def needed_values(program: Butterfly, outputs: Iterable[int]) -> set[int]:
    """The values that some of a butterfly's outputs depend on."""
    needed = {program.outputs[index][0] for index in outputs}
    for value, (a, b, _) in reversed(list(enumerate(program.operations, len(program.outputs)))):
        if value in needed:
            needed |= {a, b}
    return needed


def smallest_factor(n: int) -> int:
    return next((p for p in range(2, math.isqrt(n) + 1) if n % p == 0), n)


class _Tracer:
    def __init__(self, inputs: int, sign: int) -> None:
        self.inputs, self.sign = inputs, sign
        self.operations: list[tuple[int, int, float]] = []

    def add_real(self, x: _Scaled, y: _Scaled) -> _Scaled:
        # The sum inherits one factor; prefer 1, which never has to be multiplied out.
        (a, kept), (b, other) = sorted((x, y), key=lambda v: (v[1] != 1, abs(v[1]) != 1, -abs(v[1])))
        if abs(other) < 1e-12:
            return a, kept
        self.operations.append((a, b, _snap(other / kept)))
        return self.inputs + len(self.operations) - 1, kept

    def add(self, x: _Complex, y: _Complex, factor: complex = 1) -> _Complex:
        """x + factor · y"""
        y = self.multiply(y, factor)
        return self.add_real(x[0], y[0]), self.add_real(x[1], y[1])

    def multiply(self, z: _Complex, w: complex) -> _Complex:
        (re, a), (im, b) = z
        return (
            self.add_real((re, _snap(a * w.real)), (im, _snap(-b * w.imag))),
            self.add_real((re, _snap(a * w.imag)), (im, _snap(b * w.real))),
        )

    def root(self, k: int, n: int) -> complex:
        return cmath.exp(self.sign * 2j * math.pi * k / n)

    def dft(self, x: list[_Complex]) -> list[_Complex]:
        n = len(x)
        if n <= 2:
            return x if n == 1 else [self.add(x[0], x[1]), self.add(x[0], x[1], -1)]
        p = smallest_factor(n)
        if p == n:
            return self.prime(x)
        power = math.gcd(n, p**n)
        return self.coprime(x, power, n // power) if power < n else self.twiddled(x, p, n // p)

    def prime(self, x: list[_Complex]) -> list[_Complex]:
        """Outputs k and n − k share their cosine sum and their sine sum.

        Taken in the order of a generator's powers, each sum is a correlation (Rader).
        """
        n, half = len(x), len(x) // 2
        powers = generator_powers(n)
        roots = np.array([self.root(k, n) for k in powers])
        sums, differences = self.sums_and_differences([x[j] for j in powers])
        total, evens = self.cyclic(sums, roots.real[:half], x[0])
        odds = self.hankel(differences, roots.imag, [_ZERO] * half)
        y = [total] * n
        for k, even, odd in zip(powers, evens, odds, strict=False):
            y[k], y[-k] = self.add(even, odd, 1j), self.add(even, odd, -1j)
        return y

    def cyclic(self, x: list[_Complex], h: _Taps, start: _Complex) -> tuple[_Complex, list[_Complex]]:
        """start + Σ x[q], and for each r, start + Σ h[(q + r) mod m] · x[q]. An even length m splits in two."""
        if len(x) % 2:
            # Subtracting the last value from all costs nothing, and keeps a large mean from swamping the rest.
            centred = [*(self.add(each, x[-1], -1) for each in x[:-1]), _ZERO]
            starts = [self.add(start, x[-1], float(h.sum()))] * len(x)
            return reduce(self.add, x, start), self.hankel(centred, np.tile(h, 2), starts)
        (low, high), (sums, differences) = np.split(h, 2), self.sums_and_differences(x)
        total, common = self.cyclic(sums, (low + high) / 2, start)
        opposed = self.hankel(differences, np.concatenate([low - high, high - low]) / 2, [_ZERO] * len(sums))
        y = [self.add(a, b, sign) for sign in (1, -1) for a, b in zip(common, opposed, strict=True)]
        return total, y

    def hankel(self, x: list[_Complex], h: _Taps, starts: list[_Complex]) -> list[_Complex]:
        """starts[r] + Σ h[q + r] · x[q]. Where the starts are alike, three of four half-size blocks do (Karatsuba)."""
        m, half = len(x), len(x) // 2
        if m < 5 or len(set(starts)) > 1:
            return [self.dot(x, h[r:], start) for r, start in enumerate(starts)]
        first, second, rest = x[:half], x[half : 2 * half], x[2 * half :]
        shared = self.hankel(list(map(self.add, first, second)), h[half:], starts[:half])
        y = self.hankel(first, h[:-half] - h[half:], shared)
        y += self.hankel(second, h[2 * half :] - h[half:-half], shared)
        y = [self.dot(rest, h[2 * half + r :], each) for r, each in enumerate(y)]
        return y + [self.dot(x, h[m - 1 :], starts[0]) for _ in rest]

    def dot(self, x: list[_Complex], h: _Taps, start: _Complex) -> _Complex:
        for term, factor in zip(x, h, strict=False):
            start = self.add(start, term, float(factor))
        return start

    def sums_and_differences(self, x: list[_Complex]) -> tuple[list[_Complex], list[_Complex]]:
        """Of the first half and the second."""
        pairs = [(self.add(a, b), self.add(a, b, -1)) for a, b in zip(x, x[len(x) // 2 :], strict=False)]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def coprime(self, x: list[_Complex], p: int, q: int) -> list[_Complex]:
        """Good–Thomas: coprime factors need no twiddles."""
        rows = [self.dft([x[(a * q + b * p) % (p * q)] for a in range(p)]) for b in range(q)]
        columns = [self.dft([row[k] for row in rows]) for k in range(p)]
        return [columns[k % p][k % q] for k in range(p * q)]

    def twiddled(self, x: list[_Complex], p: int, q: int) -> list[_Complex]:
        """Cooley–Tukey, decimating in time."""
        parts = [self.dft(x[a::p]) for a in range(p)]
        columns = [self.dft([self.multiply(parts[a][k], self.root(a * k, p * q)) for a in range(p)]) for k in range(q)]
        return [columns[k % q][k // q] for k in range(p * q)]


def generator_powers(p: int) -> list[int]:
    """1, g, g², ... modulo the prime p, for the first g whose powers reach every number from 1 to p − 1."""
    cycles = ([pow(g, q, p) for q in range(p - 1)] for g in range(2, p))
    return next(cycle for cycle in cycles if len(set(cycle)) == p - 1)


def _snap(c: float) -> float:
    return float(round(c)) if abs(c - round(c)) < 1e-12 else c
