"""The settings of a 2-D scattering transform, and the sizes that follow from them."""

import math
from dataclasses import dataclass

from ondelet.errors import InputError
from ondelet.scattering.settings import MAX_PATHS, Settings

BORDERS = ("reflect", "periodic")
MAX_PIXELS = 8192 * 8192
MAX_SIDE = 32768


@dataclass(frozen=True)
class Transform(Settings):
    """Everything that defines a transform except the image size.

    `wavelets` replaces the standard filter bank with the flattened (J, L, 4) parameters of another.
    """

    J: int
    L: int = 8
    max_order: int = 2
    pre_pad: bool = False
    oversampling: int = 0
    border: str = "reflect"
    global_average: bool = False
    wavelets: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        self._check_integer("J", 1, 13, "the averaging window is 2^J pixels wide")
        self._check_integer("L", 1, 256, "it counts the angles")
        self._check_integer("max_order", 1, 2, "order 0 is channel 0 of either")
        self._check_integer("oversampling", 0, self.J, "the output stride is 2^(J - oversampling)")
        if self.border not in BORDERS:
            raise InputError(f"border={self.border!r} is unknown; use 'reflect' or 'periodic'.")
        if self.pre_pad and self.border == "periodic":
            raise InputError("pre_pad=True and border='periodic' conflict: a periodic image has no padding.")
        if self.wavelets is not None:
            widths_and_slants = self.wavelets[0::4] + self.wavelets[3::4]
            sound = all(map(math.isfinite, self.wavelets)) and min(widths_and_slants, default=0) > 0
            if len(self.wavelets) != self.J * self.L * 4 or not sound:
                raise InputError(
                    f"wavelets must be {self.J}×{self.L}×4 finite numbers, with widths and slants above 0."
                )
        if self.channels > MAX_PATHS:
            raise InputError(
                f"J={self.J} and L={self.L} give {self.channels:,} paths, over the limit of {MAX_PATHS:,}; "
                "lower either, or set max_order=1."
            )

    @property
    def channels(self) -> int:
        second_order = self.L**2 * self.J * (self.J - 1) // 2 if self.max_order == 2 else 0
        return 1 + self.J * self.L + second_order

    def padded_side(self, side: int) -> int:
        """The side of the grid on which an input side is transformed."""
        if self.pre_pad or self.border == "periodic":
            return side
        return (side // 2**self.J + 2) * 2**self.J

    def map_side(self, side: int) -> int:
        """The side of the coefficient maps, before any global average."""
        margin = 0 if self.border == "periodic" else 2
        return (self.padded_side(side) // 2**self.J - margin) * 2**self.oversampling

    def output_shape(self, height: int, width: int) -> tuple[int, int, int]:
        if self.global_average:
            return self.channels, 1, 1
        return self.channels, self.map_side(height), self.map_side(width)

    def check_size(self, height: int, width: int) -> None:
        window = 2**self.J
        if min(height, width) < window:
            raise InputError(
                f"J={self.J} needs sides of at least 2^J = {window} pixels, but the image is {height}×{width}; "
                "lower J or enlarge the image."
            )
        if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
            raise InputError(
                f"An image of {height}×{width} is over the limit of {MAX_PIXELS:,} pixels and {MAX_SIDE:,} a side; "
                "resize it or cut it into tiles."
            )
        divisible = height % window == 0 and width % window == 0
        if self.border == "periodic" and not divisible:
            raise InputError(
                f"border='periodic' needs sides that are multiples of 2^J = {window}, but the image is "
                f"{height}×{width}; resize it or lower J."
            )
        if self.pre_pad and not (divisible and min(height, width) >= 3 * window):
            raise InputError(
                f"pre_pad=True needs each side padded to (side // {window} + 2) * {window}, which {height}×{width} "
                "is not; pad the image or drop pre_pad."
            )
