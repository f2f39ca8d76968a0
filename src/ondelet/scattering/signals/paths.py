"""Which output channel of the 1-D transform holds which frequencies."""

from functools import lru_cache
from typing import NamedTuple

from ondelet.scattering.signals.filters import Filter, wavelets


class Path1D(NamedTuple):
    """One output channel. Each tuple has an entry for each wavelet on the way, so `order` of them.

    A first-order path measures how strong the signal is around `frequency[0]`. A second-order path
    measures how much that strength fluctuates, at rates around `frequency[1]`.

    Attributes:
        order: 0, 1 or 2.
        j: The scales. A wavelet's output is decimated by up to 2^j.
        n: The wavelets' places in their banks, from the highest frequency down.
        frequency: The centre frequencies: in Hz if the layer has a `sample_rate`, otherwise in cycles a sample.
        bandwidth: The standard deviations of the wavelets' Gaussian spectra, in the same unit. A band is
            1.67 times that wide at half power.
    """

    order: int
    j: tuple[int, ...]
    n: tuple[int, ...]
    frequency: tuple[float, ...]
    bandwidth: tuple[float, ...]

    @property
    def wavelets(self) -> tuple[int, ...]:
        """What tells apart the wavelets of one scale: `n`."""
        return self.n


@lru_cache(maxsize=16)
def list_paths(J: int, Q: tuple[int, int], max_order: int, sample_rate: float = 1.0) -> tuple[Path1D, ...]:
    """S0, then S1 by n1, then S2 by (n1, n2) with j2 > j1."""

    def extend(path: Path1D, n: int, wavelet: Filter) -> Path1D:
        return Path1D(
            order=path.order + 1,
            j=(*path.j, wavelet.j),
            n=(*path.n, n),
            frequency=(*path.frequency, wavelet.xi * sample_rate),
            bandwidth=(*path.bandwidth, wavelet.sigma * sample_rate),
        )

    root = Path1D(0, (), (), (), ())
    first_order = [extend(root, n, wavelet) for n, wavelet in enumerate(wavelets(J, Q[0]))]
    second_order = []
    for parent in first_order if max_order == 2 else ():
        for n, wavelet in enumerate(wavelets(J, Q[1])):
            if wavelet.j > parent.j[0]:
                second_order.append(extend(parent, n, wavelet))
    return (root, *first_order, *second_order)
