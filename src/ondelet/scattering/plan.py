"""The plan: the one statement of a transform on one periodic grid, as data for the back ends.

A *level* is a grid: level k keeps every 2^k-th sample of the padded input along each axis. A *stage*
applies the wavelets of one scale to the input, or to the moduli of a first-order stage.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import prod
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.native.threads import call_on_new_thread
from ondelet.native.tracing import has_active_modes


@dataclass(frozen=True, eq=False)
class Stage:
    """Convolve with each wavelet of `scale`, decimate from level `source` to `level`, take the modulus."""

    scale: int
    source: int
    level: int
    channels: NDArray[np.int64]  # output channels: (wavelets,), or (the parent's wavelets, wavelets)
    children: tuple["Stage", ...] = ()

    @property
    def order(self) -> int:
        return self.channels.ndim

    @property
    def wavelets(self) -> int:
        return int(self.channels.shape[-1])


class Spectra(NamedTuple):
    """Filter spectra on the part of the source grid where they are not zero.

    Each axis is a whole number of target sides long, so index i aliases to i modulo that side.
    """

    values: Tensor  # (filters, *lengths of `bins`), float64
    bins: tuple[Tensor, ...]  # of the source grid, for each axis


class Plan(ABC):
    def __init__(self, padded: tuple[int, ...], stages: tuple[Stage, ...]) -> None:
        self.padded, self.stages = padded, stages
        self.every_stage = [stage for parent in stages for stage in (parent, *parent.children)]
        # In the moduli of all the paths of one plane: a measure of the work.
        self.samples = sum(stage.channels.size * prod(self.grid(stage.level)) for stage in self.every_stage)
        self._tables: dict[Hashable, Any] = {}
        self._lock = Lock()

    def grid(self, level: int) -> tuple[int, ...]:
        return tuple(side >> level for side in self.padded)

    @abstractmethod
    def spectra(self, stage: Stage, bank: Tensor | None = None) -> Spectra:
        """The stage's wavelets on its source grid. `bank` overrides their parameters, where they have any."""

    def table[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """What a back end derives from this plan, built once and dropped with the plan. Do not nest calls.

        A table that refers to the plan must do so weakly, or both wait for the garbage collector.
        """

        def build_once() -> None:
            with self._lock:
                if key not in self._tables:
                    self._tables[key] = build()

        if key in self._tables:
            return self._tables[key]
        if has_active_modes():  # they hold for one thread, and must not mark tensors that outlive them
            call_on_new_thread(build_once)
        else:  # a new thread's first FFT can hang in a forked process, on a lock in MKL
            with torch.inference_mode(False):
                build_once()
        return self._tables[key]


def stage_tree(paths: Sequence[tuple[int, ...]], level_of: Callable[[int], int]) -> tuple[Stage, ...]:
    """Group channels into stages. `paths` holds each channel's scales, and `level_of` gives a scale's level."""
    channels: dict[tuple[int, ...], list[int]] = {}
    for channel, scales in enumerate(paths):
        channels.setdefault(scales, []).append(channel)

    def stages_below(parent: tuple[int, ...], source: int, parent_shape: tuple[int, ...]) -> tuple[Stage, ...]:
        stages = []
        for scales, members in channels.items():
            if scales and scales[:-1] == parent:
                level, by_wavelet = level_of(scales[-1]), np.reshape(members, (*parent_shape, -1))
                children = stages_below(scales, level, by_wavelet.shape)
                stages.append(Stage(scales[-1], source, level, by_wavelet, children))
        return tuple(stages)

    return stages_below((), 0, ())


def fft_frequencies(n: int) -> Tensor:
    """[−n/2, n/2) in the order of an FFT's output."""
    return (torch.arange(n, device="cpu") + n // 2) % n - n // 2
