"""The settings of a 1-D scattering transform."""

import math
from dataclasses import dataclass

from ondelet.errors import InputError
from ondelet.scattering.settings import MAX_PATHS, Settings, checked_integer
from ondelet.scattering.signals import filters
from ondelet.scattering.signals.filters import Filter
from ondelet.scattering.signals.paths import Path1D, list_paths

AMPLITUDE, KYMATIO_0_3 = NORMALIZATIONS = ("amplitude", "kymatio-0.3")  # checkpoints store an index into this


@dataclass(frozen=True)
class Transform1D(Settings):
    """Everything that defines a 1-D transform except the signal's length.

    `T` is the width of the low-pass, or None for 2^J. It sets the padding even where nothing is averaged.
    """

    J: int
    Q: tuple[int, int] = (1, 1)
    T: float | None = None
    max_order: int = 2
    average: bool = True
    oversampling: int = 0
    normalization: str = AMPLITUDE

    def __post_init__(self) -> None:
        self._check_integer("J", 0, 24, "the longest wavelet spans about 2^J samples")
        self._check_integer("max_order", 1, 2, "order 0 is channel 0 of either")
        self._check_integer("oversampling", 0, 2**31, "every step decimates 2^oversampling times less")
        densities = [checked_integer("Q", q, 1, 256, "it counts the wavelets in an octave") for q in self.Q]
        object.__setattr__(self, "Q", tuple(densities))
        if self.T is not None and not 1 <= self.T < math.inf:
            raise InputError(f"T={self.T!r} is not valid; use a number of samples from 1 up, or 0 to average nothing.")
        if self.normalization not in NORMALIZATIONS:
            raise InputError(f"normalization={self.normalization!r} is unknown; use 'amplitude' or 'kymatio-0.3'.")
        if self.channels > MAX_PATHS:
            raise InputError(
                f"J={self.J} and Q={self.Q} give {self.channels:,} paths, over the limit of {MAX_PATHS:,}; "
                "lower either, or set max_order=1."
            )

    @property
    def window(self) -> float:
        """The width of the low-pass, in samples."""
        return 2**self.J if self.T is None else self.T

    @property
    def window_scale(self) -> int:
        return math.floor(math.log2(self.window))

    @property
    def lowpass(self) -> Filter:
        return filters.lowpass(self.window)

    def bank(self, order: int) -> tuple[Filter, ...]:
        return filters.wavelets(self.J, self.Q[order - 1])

    @property
    def paths(self) -> tuple[Path1D, ...]:
        return list_paths(self.J, self.Q, self.max_order)

    @property
    def channels(self) -> int:
        first, second = ([wavelet.j for wavelet in self.bank(order)] for order in (1, 2))
        children = {j1: sum(j2 > j1 for j2 in second) for j1 in set(first)}
        return 1 + len(first) + (sum(children[j1] for j1 in first) if self.max_order == 2 else 0)

    def level(self, scale: int) -> int:
        """The output of a filter of this scale keeps every 2^level-th sample."""
        coarsest = min(scale, self.window_scale) if self.average else scale
        return max(coarsest - self.oversampling, 0)

    def get_filter_gain(self, source_level: int) -> float:
        """The factor on a filter whose input is at `source_level`. Kymatio 0.3 averages aliases that should add."""
        return 2.0**-source_level if self.normalization == KYMATIO_0_3 else 1.0

    def output_level(self, path: Path1D) -> int:
        if self.average:
            return self.level(self.window_scale)
        return self.level(path.j[-1]) if path.j else 0
