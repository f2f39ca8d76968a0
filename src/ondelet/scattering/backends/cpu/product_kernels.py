"""The kernels that apply real matrices down strips."""

from dataclasses import dataclass
from typing import NamedTuple

from ondelet.native.records import Word
from ondelet.native.simd import Function, Int, Vector
from ondelet.scattering.backends.cpu.kernels import StepKernel, StepView, Strip


@dataclass(frozen=True)
class Product(StepKernel):
    """Multiply real strips by a sparse matrix, two input rows and `rows` output rows at a time.

    A `mirrored` matrix stays the same when both its axes are flipped. Then the sum and the difference
    of two opposite input rows give two opposite output rows, for half the multiplications.
    """

    rows: int
    mirrored: bool

    class Numbers(NamedTuple):
        blocks: Word  # of output rows
        starts: Word  # int32, each block's first pair of inputs
        inputs: Word  # int32, the pairs' offsets
        weights: Word  # 2 × `rows` for each pair
        outputs: Word  # int32, the offsets of each block's rows and of their opposites

    def emit(self, f: Function) -> None:
        step = StepView(f, self.Numbers)
        numbers = step.numbers
        for _, source, target, _ in step.strips():

            def add_pair(pair: Int, sums: list[Vector], source: Strip = source) -> list[Vector]:
                offsets = numbers.inputs + pair * 8
                a, b = ((source.real + offsets.offset(i)).load() for i in range(2))
                inputs = (a + b, a - b) if self.mirrored else (a, b)
                weights = numbers.weights.floats_on(pair * len(sums))
                return [inputs[i // self.rows].times_plus(weights.spread(index=i), s) for i, s in enumerate(sums)]

            for block in f.range(0, numbers.blocks):
                zeros = [f.constant(0)] * (2 * self.rows)
                sums = f.accumulate(numbers.starts.offset(block), numbers.starts.offset(block + 1), zeros, add_pair)
                places = numbers.outputs + block * (8 * self.rows)
                for i, (first, second) in enumerate(zip(sums, sums[self.rows :], strict=False)):
                    if self.mirrored:
                        (target.real + places.offset(self.rows + i)).store(first - second)
                    (target.real + places.offset(i)).store(first + second)


@dataclass(frozen=True)
class Correlate(StepKernel):
    """Slide `taps` weights down real strips, for `rows` output rows at a time, and add up several such *runs*.

    A filter that decimates is a run for each phase. The weights stay in registers, unlike `Product`'s.
    """

    rows: int
    taps: int

    class Numbers(NamedTuple):
        blocks: Word  # of output rows
        runs: Word  # of each block
        inputs: Word  # int32, `rows` + `taps` − 1 offsets for each run
        weights: Word  # `taps` for each run
        outputs: Word  # int32, the offsets of each block's rows

    def emit(self, f: Function) -> None:
        step = StepView(f, self.Numbers)
        numbers, reach = step.numbers, self.rows + self.taps - 1
        for _, source, target, _ in step.strips():

            def add_run(run: Int, sums: list[Vector], source: Strip = source) -> list[Vector]:
                offsets, table = numbers.inputs + run * (4 * reach), numbers.weights.floats_on(run * self.taps)
                weights = [table.spread(index=tap) for tap in range(self.taps)]
                sums = list(sums)
                for place in range(reach):
                    x = (source.real + offsets.offset(place)).load()
                    for row in range(max(0, place - self.taps + 1), min(self.rows, place + 1)):
                        sums[row] = x.times_plus(weights[place - row], sums[row])
                        sums[row].pin()
                return sums

            for block in f.range(0, numbers.blocks):
                first = block * numbers.runs
                sums = f.accumulate(first, first + numbers.runs, [f.constant(0)] * self.rows, add_run)
                for row, total in enumerate(sums):
                    (target.real + (numbers.outputs + block * (4 * self.rows)).offset(row)).store(total)
