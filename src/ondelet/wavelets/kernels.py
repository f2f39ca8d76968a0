"""Native kernels for one level of the wavelet transform and its gradients, a row of output at a time.

An *item* is (H, W, c), with its c planes fastest. Filtering down the columns gives a low-pass and a
high-pass row. These stay in the cache, get their borders, and are filtered along the row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from ondelet.native.compiler import Kernel
from ondelet.native.simd import Function, Int, Vector, deinterleave, interleave

SCRATCH_ROWS = 11
_FILTERED, _FILTERED_GRADIENT, _BAND_GRADIENT, _ZEROS, _DISCARDED, _SUMS = 0, 2, 4, 8, 9, 10


class Job(NamedTuple):
    """The kernels' argument, as int64 words. Strides and offsets are in bytes."""

    threads_started: Any
    items_started: Any
    items: Any
    planes: Any
    width: Any
    band_height: Any
    band_width: Any
    image: Any
    image_stride: Any
    image_gradient: Any
    image_gradient_stride: Any
    low: Any
    low_stride: Any
    low_gradient: Any  # (items, taps, lanes)
    bands: Any  # or their gradient
    item_stride: Any
    row_stride: Any
    column_stride: Any
    band_stride: Any
    rows: Any  # for each extended row: 0 if it is all zero and else 1, and its offset
    lead: Any  # the offset of a filtered row's first sample, after its border
    borders: Any
    border_table: Any  # for each border sample: its offset, and that of its source
    scratch: Any
    scratch_row: Any


@dataclass(frozen=True)
class Analysis(Kernel):
    """With one plane the lanes hold neighbouring columns; with several, `stacked`, they hold planes."""

    taps: int
    stacked: bool

    def emit(self, f: Function) -> None:
        for item in _items(f, self):
            for row in f.range(0, item.job.band_height):
                item.filter_columns(row)
                item.filter_row(row)


@dataclass(frozen=True)
class Adjoint(Analysis):
    """Adds up the gradient of the filter and, if `to_image`, writes that of the image."""

    to_image: bool

    def emit(self, f: Function) -> None:
        for item in _items(f, self):
            if self.to_image:
                for lanes in _vectors(item.job.image_gradient_stride // 4):
                    lanes.store(item.image_gradient, f.constant(0))
            for row in f.range(0, item.job.band_height):
                item.filter_columns(row)
                item.unfilter_row(row)
                item.unfilter_columns(row, self.to_image)
                item.hand_in_sums()


class _Lanes(NamedTuple):
    """A vector's place in a run of floats. The last may be only partly `used`."""

    offset: Int
    used: Int | None

    def load(self, run: Int) -> Vector:
        return (run + self.offset).load() if self.used is None else (run + self.offset).load_first(self.used)

    def store(self, run: Int, x: Vector) -> None:
        (run + self.offset).store(x) if self.used is None else (run + self.offset).store_first(self.used, x)


def _vectors(floats: Int) -> Iterator[_Lanes]:
    f = floats.f
    rest = floats % f.lanes
    whole = (floats - rest) * 4
    for offset in f.range(0, whole, 4 * f.lanes):
        yield _Lanes(offset, None)
    for _ in f.range(0, rest.min(1)):
        yield _Lanes(whole, rest)


def _items(f: Function, kernel: Analysis) -> Iterator["_Item"]:
    words = f.arguments[0]
    job = Job(*(words.word(i) for i in range(len(Job._fields))))
    scratch = job.scratch + words.draw() * job.scratch_row * SCRATCH_ROWS
    for index in f.tickets(words + 8, job.items):
        yield _Item(kernel, job, index, [scratch + job.scratch_row * i for i in range(SCRATCH_ROWS)])


class _Item:
    def __init__(self, kernel: Analysis, job: Job, index: Int, scratch: list[Int]) -> None:
        self.f, self.job, self.index, self.scratch = index.f, job, index, scratch
        self.taps, self.stacked, self.sample = kernel.taps, kernel.stacked, job.planes * 4
        self.image = job.image + index * job.image_stride
        self.image_gradient = job.image_gradient + index * job.image_gradient_stride
        self.low = [(job.low + index * job.low_stride + 4 * tap).spread() for tap in range(self.taps)]

    def filter_columns(self, row: Int) -> None:
        sources = self._rows(row, self.image, _ZEROS)
        for lanes in _vectors(self.job.width * self.job.planes):
            samples = [lanes.load(source) for source in sources]
            for high in range(2):
                lanes.store(self.scratch[_FILTERED + high] + self.job.lead, self._filtered(high, samples))
        for border, source, lanes in self._borders(_FILTERED):
            lanes.store(border, lanes.load(source))

    def filter_row(self, row: Int) -> None:
        for column, lanes in self._columns(self.job.band_width):
            for down in range(2):
                filtered = self.scratch[_FILTERED + down]
                samples = [x for pair in range(self.taps // 2) for x in self._load_pair(filtered, column + pair, lanes)]
                for along in range(2):
                    lanes.store(self._band(2 * along + down, row, column), self._filtered(along, samples))

    def unfilter_row(self, row: Int) -> None:
        reach = self.taps // 2 - 1  # the bands' gradients are copied between this many zeros
        for column, lanes in self._columns(self.job.band_width):
            for band in range(4):
                padded = self.scratch[_BAND_GRADIENT + band] + (column + reach) * self.sample
                lanes.store(padded, lanes.load(self._band(band, row, column)))
        for down in range(2):
            for column, lanes in self._columns(self.job.band_width + reach):
                samples = self._load_pair(self.scratch[_FILTERED + down], column, lanes)
                gradients = [self.f.constant(0)] * 2
                sums: dict[int, Vector] = {}
                for along, pair in product(range(2), range(reach + 1)):
                    padded = self.scratch[_BAND_GRADIENT + 2 * along + down]
                    gradient = lanes.load(padded + (column + (reach - pair)) * self.sample)
                    for odd in range(2):
                        gradients[odd] = self._add_tap(along, 2 * pair + odd, gradient, gradients[odd])
                        self._note_tap(along, 2 * pair + odd, gradient, samples[odd], sums)
                self._store_pair(self.scratch[_FILTERED_GRADIENT + down], column, lanes, gradients)
                self._add_sums(sums)
        for border, source, lanes in self._borders(_FILTERED_GRADIENT):
            lanes.store(source, lanes.load(source) + lanes.load(border))

    def unfilter_columns(self, row: Int, to_image: bool) -> None:
        job = self.job
        sources, targets = self._rows(row, self.image, _ZEROS), self._rows(row, self.image_gradient, _DISCARDED)
        for lanes in _vectors(job.width * job.planes):
            gradients = [lanes.load(self.scratch[_FILTERED_GRADIENT + high] + job.lead) for high in range(2)]
            sums: dict[int, Vector] = {}
            for tap, (source, target) in enumerate(zip(sources, targets, strict=True)):
                sample = lanes.load(source)
                for high, gradient in enumerate(gradients):
                    self._note_tap(high, tap, gradient, sample, sums)
                if to_image:
                    total = self._add_tap(0, tap, gradients[0], lanes.load(target))
                    lanes.store(target, self._add_tap(1, tap, gradients[1], total))
            self._add_sums(sums)

    def hand_in_sums(self) -> None:
        """Summing each row apart keeps the rounding small on large images."""
        vector = 4 * self.f.lanes
        for tap in range(self.taps):
            total = self.job.low_gradient + (self.index * self.taps + tap) * vector
            total.store(total.load() + (self.scratch[_SUMS] + tap * vector).load())
            (self.scratch[_SUMS] + tap * vector).store(self.f.constant(0))

    def _tap(self, high: int, tap: int, x: Vector) -> tuple[int, Vector]:
        """A tap of either filter times `x`, as a tap of the low-pass filter and its factor."""
        return (self.taps - 1 - tap, -x if tap % 2 else x) if high else (tap, x)

    def _add_tap(self, high: int, tap: int, x: Vector, total: Vector) -> Vector:
        tap, x = self._tap(high, tap, x)
        return x.times_plus(self.low[tap], total)

    def _filtered(self, high: int, samples: list[Vector]) -> Vector:
        total = self.f.constant(0)
        for tap, sample in enumerate(samples):
            total = self._add_tap(high, tap, sample, total)
        return total

    def _note_tap(self, high: int, tap: int, gradient: Vector, sample: Vector, sums: dict[int, Vector]) -> None:
        tap, gradient = self._tap(high, tap, gradient)
        sums[tap] = gradient.times_plus(sample, sums[tap]) if tap in sums else gradient * sample

    def _add_sums(self, sums: dict[int, Vector]) -> None:
        for tap, term in sums.items():
            total = self.scratch[_SUMS] + tap * 4 * self.f.lanes
            total.store(total.load() + term)

    def _rows(self, row: Int, image: Int, outside: int) -> list[Int]:
        """The rows of `image` under the filter; for a row of a zero border, the scratch row `outside`."""
        table, elsewhere = self.job.rows + row * 32, self.scratch[outside]
        return [elsewhere + table.word(2 * i) * (image - elsewhere) + table.word(2 * i + 1) for i in range(self.taps)]

    def _borders(self, first: int) -> Iterator[tuple[Int, Int, _Lanes]]:
        for border in self.f.range(0, self.job.borders):
            target, source = (self.job.border_table.word(border * 2 + i) for i in range(2))
            for lanes in _vectors(self.job.planes):
                for row in self.scratch[first : first + 2]:
                    yield row + target, row + source, lanes

    def _columns(self, count: Int) -> Iterator[tuple[Int, _Lanes]]:
        if self.stacked:
            for column in self.f.range(0, count):
                for lanes in _vectors(self.job.planes):
                    yield column, lanes
        else:
            for lanes in _vectors(count):
                yield self.f.integer(0), lanes

    def _band(self, band: int, row: Int, column: Int) -> Int:
        job = self.job
        first: Int = job.bands + self.index * job.item_stride + job.band_stride * band
        return first + row * job.row_stride + column * job.column_stride

    def _load_pair(self, row: Int, column: Int, lanes: _Lanes) -> list[Vector]:
        """Samples 2·column and 2·column + 1 of a scratch row, which has room for whole vectors."""
        start, count = row + column * self.sample * 2, self.f.lanes
        if self.stacked:
            return [lanes.load(start), lanes.load(start + self.sample)]
        return deinterleave([(start + lanes.offset * 2 + half * 4 * count).load() for half in range(2)])

    def _store_pair(self, row: Int, column: Int, lanes: _Lanes, pair: list[Vector]) -> None:
        start, count = row + column * self.sample * 2, self.f.lanes
        if self.stacked:
            lanes.store(start, pair[0])
            lanes.store(start + self.sample, pair[1])
            return
        for half, samples in enumerate(interleave(pair)):
            (start + lanes.offset * 2 + half * 4 * count).store(samples)
