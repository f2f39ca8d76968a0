"""The 1-D Morlet wavelets and the Gaussian low-pass. Frequencies are in cycles a sample."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SIGMA_0 = 0.1  # the bandwidth of a low-pass over one sample
_ALPHA = 5.0  # a filter is decimated as if it ended this many bandwidths above its centre
_REACH = 8.0  # a Gaussian is below 1e-13 of its peak this many standard deviations out
_IGNORED_MASS = 1e-3  # of the low-pass, beyond what counts as its support


class Filter(NamedTuple):
    """A wavelet or, where `xi` is 0, the low-pass. Its spectrum is a Gaussian of mean `xi` and deviation `sigma`."""

    xi: float
    sigma: float

    @property
    def j(self) -> int:
        """The scale: the output can be decimated by 2^j."""
        highest = min(self.xi + _ALPHA * self.sigma, 0.5)
        return math.floor(-math.log2(highest)) - 1

    @property
    def duration(self) -> float:
        """The standard deviation of the envelope, in samples."""
        return 1 / (2 * math.pi * self.sigma)

    @property
    def support(self) -> tuple[float, float]:
        """The frequencies outside which the spectrum vanishes."""
        reach = _REACH * self.sigma
        if self.xi >= reach:
            return self.xi - reach, self.xi + reach
        # The small Gaussian round 0 that cancels the mean reaches further down than the one round `xi`.
        return -math.sqrt(reach**2 - self.xi**2), self.xi + reach


def lowpass(T: float) -> Filter:
    return Filter(0.0, _SIGMA_0 / T)


@lru_cache(maxsize=64)
def wavelets(J: int, Q: int) -> tuple[Filter, ...]:
    """From the highest down: Q an octave while they are shorter than about 2^J samples, then Q − 1 evenly spaced."""
    narrowest, step = _SIGMA_0 / 2**J, 2 ** (1 / Q)
    xi = max(1 / (1 + 2 ** (3 / Q)), 0.35)
    sigma = xi * (step - 1) / (step + 1) / math.sqrt(math.log(2))  # neighbours cross at half power
    if sigma <= narrowest:
        geometric, elbow = [], sigma
    else:
        geometric = [Filter(xi, sigma)]
        while sigma > narrowest * step:
            xi, sigma = xi / step, sigma / step
            geometric.append(Filter(xi, sigma))
        elbow = xi
    even = [Filter(elbow * (1 - q / Q), narrowest) for q in range(1, Q)]
    return (*geometric, *even)


def spectrum(filter: Filter, bins: NDArray[np.int64], size: int, level: int = 0) -> NDArray[np.float64]:
    """The real spectrum at `bins` of a period of `size` samples. The filter has an L1 norm of 1 in time.

    At a `level` above 0 it is the filter for an input decimated by 2^level: its aliases add, which keeps the gain.
    """
    return _unnormalised(filter, bins / size, 2.0**-level) / _l1_norm(filter, size)


def lowpass_support(T: float, length: int) -> int:
    """How far the low-pass reaches to each side, in samples, when it wraps round a period of `length`."""
    duration = lowpass(T).duration
    reach = math.ceil(_REACH * duration)
    times = np.arange(-reach, reach + 1)
    envelope = np.exp(-0.5 * (times / duration) ** 2)
    period = min(length, 2 * len(times))  # a longer one only adds zeros
    one_side = np.bincount(times % period, envelope / envelope.sum(), period)[: period // 2]
    mass_from_here_on = np.cumsum(one_side[::-1])[::-1]
    return min(int(np.count_nonzero(mass_from_here_on > _IGNORED_MASS)) + 1, length // 2)


def _unnormalised(filter: Filter, frequencies: NDArray[np.float64], rate: float) -> NDArray[np.float64]:
    """ψ̂ = ĝ(ω − ξ) − κ ĝ(ω), where κ makes the mean of ψ zero."""
    xi, sigma = filter
    if xi == 0:
        return _gaussian(frequencies, sigma, rate)
    at_xi, at_zero = _gaussian(np.array([xi, 0]), sigma, 1.0)
    return _gaussian(frequencies - xi, sigma, rate) - at_xi / at_zero * _gaussian(frequencies, sigma, rate)


def _gaussian(frequencies: NDArray[np.float64], sigma: float, rate: float) -> NDArray[np.float64]:
    """With the copies of it, `rate` apart, that sampling makes."""
    nearest = frequencies - rate * np.round(frequencies / rate)
    copies = int(_REACH * sigma / rate + 0.5)
    total = np.zeros(len(frequencies))
    for copy in range(-copies, copies + 1):
        total += np.exp(-0.5 * ((nearest + copy * rate) / sigma) ** 2)
    return total


@lru_cache(maxsize=4096)
def _l1_norm(filter: Filter, size: int) -> float:
    """Any period that holds the whole filter gives the same sum, so a short one is taken."""
    if filter.xi == 0:  # positive, so its sum is its spectrum at 0
        return float(_gaussian(np.zeros(1), filter.sigma, 1.0)[0])
    period = min(size, 2 ** math.ceil(math.log2(2 * _REACH * filter.duration)))
    return float(abs(np.fft.ifft(_unnormalised(filter, np.arange(period) / period, 1.0))).sum())
