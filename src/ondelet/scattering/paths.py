"""Which output channel holds which scales and angles."""

from itertools import product
from typing import NamedTuple


class Path(NamedTuple):
    """One output channel: the scale `j` and the angle index `theta` of each wavelet on its way.

    Attributes:
        order: 0, 1 or 2.
        j: The scales, from 0 for the finest.
        theta: The angle indices. Index l is the angle (int(L/2 − 1) − l) · π / L.
    """

    order: int
    j: tuple[int, ...]
    theta: tuple[int, ...]

    @property
    def wavelets(self) -> tuple[int, ...]:
        """What tells apart the wavelets of one scale: `theta`."""
        return self.theta


def list_paths(J: int, L: int, max_order: int) -> tuple[Path, ...]:
    """S0, then S1 by (j1, l1), then S2 by (j1, l1, j2, l2) with j2 > j1."""
    wavelets = list(product(range(J), range(L)))
    paths = [Path(0, (), ()), *(Path(1, (j,), (l,)) for j, l in wavelets)]
    if max_order == 2:
        for j1, l1 in wavelets:
            paths += [Path(2, (j1, j2), (l1, l2)) for j2, l2 in wavelets if j2 > j1]
    return tuple(paths)
