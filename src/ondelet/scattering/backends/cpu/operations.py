"""Operations down the strips of a field, each turned into steps and the tables that they read."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ondelet.scattering.backends.cpu.assembler import Assembler, Field, Step
from ondelet.scattering.backends.cpu.chains import NOWHERE, Chain, Indices, Pass
from ondelet.scattering.backends.cpu.kernels import Clear, Extent, Transpose
from ondelet.scattering.backends.cpu.passes import BAND_STAGES, BandNumbers, Butterflies


class Side(NamedTuple):
    """A chain's third operand."""

    field: Field
    rows: Indices  # the row of it that each slot reads, or keeps its value in


class Operations:
    def __init__(self, assembler: Assembler) -> None:
        self.asm = assembler

    def chain(
        self,
        chain: Chain,
        source: Field,
        target: Field,
        ends: tuple[str, str] = ("load", "store"),
        side: Side | None = None,
        slots: Field | None = None,
    ) -> list[Step]:
        """Run a chain between the stages `ends`, a step for each pass. In between, its rows lie in `slots`."""
        slots = slots or self._slots(chain)
        steps = []
        for index, this in enumerate(chain.passes):
            is_first, is_last = index == 0, index == len(chain.passes) - 1
            in_place = slots.sources(this.slots)
            reads = source.sources(chain.inputs[this.slots]) if is_first else in_place
            writes = target.targets(chain.outputs[this.slots]) if is_last and target.order is None else in_place
            sides = in_place
            if side:
                locate = side.field.targets if "keep" in this.stages else side.field.sources
                sides = locate(side.rows[this.slots])

            start, reading = (ends[0], source) if is_first else ("load", slots)
            end, writing = (ends[1], target) if is_last else ("store", slots)
            runs = self._run(reading, reads), self._run(writing, writes)
            kernel = Butterflies(this.radix, (start, *this.stages, end), runs=runs)
            if "transpose" in this.stages:
                kernel = replace(kernel, columns=self.asm.columns)
            numbers = self._pass_numbers(kernel, this, np.stack([reads, writes, sides], 1))
            steps.append(Step(kernel, numbers, reading, writing, side.field if side else None))
        return steps

    def turned_order(self, chain: Chain, rows: int) -> Indices | None:
        """The `columns` that a field of `rows` must have, if the chain's last pass is to transpose into it."""
        last, columns = chain.passes[-1], self.asm.columns
        if last.radix % columns or not 1 < columns <= rows or NOWHERE in chain.outputs:
            return None
        return chain.outputs[last.slots].ravel()

    def turned_chain(self, chain: Chain, source: Field, target: Field, start: str = "load") -> list[Step]:
        """`chain`, with its output rows becoming the target's columns."""
        used = np.flatnonzero(chain.outputs != NOWHERE)
        if self.asm.columns == 1:
            return self.chain(chain, source, self.across(target, len(used)), (start, "store"))
        if self._turns_in_registers(chain, source, target):
            return self.chain(self._into_blocks(chain, target), source, self._blocks(target, chain), (start, "store"))
        slots = self._slots(chain)
        places = slots.sources(used[np.argsort(chain.outputs[used])]) // slots.row
        result = replace(slots, rows=len(used), order=places, columns=source.columns)
        return [*self.chain(chain, source, result, (start, "store")), self._transpose(result, target, 2)]

    def chain_from_turned(self, chain: Chain, source: Field, target: Field, end: str) -> list[Step]:
        """The adjoint of `turned_chain(chain, target, source)`."""
        rows, columns = int((chain.outputs != NOWHERE).sum()), self.asm.columns
        if columns == 1:
            return self.chain(chain.adjoint(), self.across(source, rows), target, ("load", end))
        if self._turns_in_registers(chain, target, source):
            back = self._into_blocks(chain, source).adjoint()
            return self.chain(back, self._blocks(source, chain), target, ("load", end))
        # Otherwise a block of rows from every strip of the source becomes one strip.
        local, blocks = self.asm.local("turning", rows, 2), self.asm.strips(rows)
        # A source narrower than a vector has fewer rows than a block; the other lanes repeat the first.
        in_block = source.sources(np.arange(columns))
        reads = self.asm.table(np.arange(blocks)[:, None] * source.strip + in_block, np.int32)
        writes = self.asm.table(np.tile(np.arange(columns) * local.row, self.asm.strips(source.rows)), np.int32)
        numbers = Transpose.Numbers(blocks, reads, writes, columns * local.row)
        turn = Step(Transpose(columns, 2), numbers, self.across(source, rows), local)
        return [turn, *self.chain(chain.adjoint(), local, target, ("load", end))]

    def on_band(self, step: Step, slots: tuple[int, ...], band: BandNumbers) -> Step:
        """A step of a 1-D transform, told of its twiddles and, if it touches the spectrum, of the band's rows."""
        if not isinstance(step.kernel, Butterflies) or not BAND_STAGES.intersection(step.kernel.stages):
            return step
        touches_spectrum = (step.kernel.stages[0], step.kernel.stages[-1]) != ("load", "store")
        kernel = replace(step.kernel, columns=self.asm.columns, band=slots if touches_spectrum else ())
        step = step.with_numbers(band=band, constants=self.asm.floats(kernel.constants()))
        return replace(step, kernel=kernel)

    def turning(self, source: Field, target: Field, rows: int) -> tuple[Field, list[Step]]:
        """Where to write real rows made from the source's, and the steps that then make them the target's columns."""
        if self.asm.columns == 1:
            return self.across(target, rows), []
        local = replace(self.asm.local("turning", rows, 1), columns=source.columns)
        return local, [self._transpose(local, target, 1)]

    def across(self, field: Field, columns: int) -> Field:
        """The field with rows and strips exchanged: its transpose, where a vector holds one column."""
        return replace(field, rows=columns, row=field.strip, strip=field.row * self.asm.columns)

    def clear_spare(self, field: Field, size: int) -> Step:
        """Zero `size` bytes of each strip, from the row after the field's last."""
        return Step(Clear(), Extent(size), target=replace(field, offset=field.offset + field.rows * field.row))

    def _pass_numbers(self, kernel: Butterflies, this: Pass, offsets: Indices) -> Butterflies.Numbers:
        factors = np.stack(this.factors, 1) if this.factors else np.zeros(0)
        return Butterflies.Numbers(
            butterflies=len(this.slots),
            offsets=self.asm.table(offsets, np.int32),
            factors=self.asm.floats(np.stack([factors.real, factors.imag], -1)),
            constants=self.asm.floats(kernel.constants()),
        )

    def _slots(self, chain: Chain) -> Field:
        """Laid out so that the rows of each butterfly of the middle pass lie end to end."""
        middle = chain.passes[len(chain.passes) // 2].slots
        if middle.size < len(chain.inputs):
            return self.asm.local("slots", len(chain.inputs), 2)
        count, radix = middle.shape
        spacing = radix | 1  # which keeps the rows of the other passes out of each other's cache sets
        butterfly, row = np.divmod(np.argsort(middle.ravel()), radix)
        return replace(self.asm.local("slots", count * spacing, 2), order=butterfly * spacing + row)

    def _run(self, field: Field, offsets: Indices) -> int:
        """How many complex rows at a time lie end to end, in every butterfly."""
        radix, vector = offsets.shape[1], self.asm.vector
        for run in (radix, self.asm.columns):
            if field.imag == vector and radix % run == 0 and (np.diff(offsets.reshape(-1, run)) == 2 * vector).all():
                return run
        return 1

    def _turns_in_registers(self, chain: Chain, source: Field, target: Field) -> bool:
        order = self.turned_order(chain, target.rows)
        if order is None or source.columns is not None:
            return False
        return np.array_equal(order, target.columns_at(np.arange(len(order))))

    def _into_blocks(self, chain: Chain, target: Field) -> Chain:
        """The chain, then transposing; its outputs are rows of `_blocks`."""
        strip, row = np.divmod(np.argsort(chain.passes[-1].slots.ravel()), self.asm.columns)
        return replace(chain.after("transpose"), outputs=strip * (target.strip // target.row) + row)

    def _blocks(self, field: Field, chain: Chain) -> Field:
        """The field with its strips end to end, as rows, and a strip for each block of `columns` of its rows."""
        rows = self.asm.strips(len(chain.outputs)) * field.strip // field.row
        return replace(field, rows=rows, strip=self.asm.columns * field.row)

    def _transpose(self, source: Field, target: Field, parts: int) -> Step:
        def places(count: int) -> Indices:
            return np.arange(self.asm.strips(count) * self.asm.columns)

        numbers = Transpose.Numbers(
            blocks=self.asm.strips(source.rows),
            source_rows=self.asm.table(source.sources(target.columns_at(places(source.rows))), np.int32),
            target_rows=self.asm.table(source.columns_at(places(target.rows)) * target.row, np.int32),
            target_block_bytes=target.strip,
        )
        return Step(Transpose(self.asm.columns, parts), numbers, source, replace(target, strip=0))
