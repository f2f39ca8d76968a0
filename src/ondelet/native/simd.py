"""Python operators that emit LLVM instructions, so that kernels read as arithmetic on vectors."""

from __future__ import annotations

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_REGISTER_CLASSES = {"x86_64": "v", "amd64": "v", "aarch64": "w", "arm64": "w"}  # of vectors, in inline assembly


class Function:
    """A native function under construction. Its arguments are 64-bit integers or addresses."""

    def __init__(self, name: str, arguments: int, vector_bytes: int, dtype: str) -> None:
        self.module = ir.Module(name)
        function = ir.Function(self.module, _signature(arguments), name)
        function.attributes.add("nounwind")
        function.attributes.alignstack = vector_bytes  # else every spilled vector straddles two cache lines
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.arguments = [Int(self, argument) for argument in function.args]
        self.limits = np.finfo(dtype)
        self.vector_bytes, self.float_bytes = vector_bytes, self.limits.bits // 8
        self.lanes = vector_bytes // self.float_bytes
        self.register_class = _REGISTER_CLASSES.get(platform.machine().lower())
        self.float_type = ir.FloatType() if self.float_bytes == 4 else ir.DoubleType()
        self.vector_type = ir.VectorType(self.float_type, self.lanes)
        self.vector_name = f"v{self.lanes}f{self.limits.bits}"  # in the names of intrinsics
        self._constants: dict[float, Vector] = {}

    def finish(self) -> str:
        self.builder.ret_void()
        return str(self.module)

    def integer(self, value: Int | int) -> Int:
        return value if isinstance(value, Int) else Int(self, _I64(value))

    def constant(self, value: float) -> Vector:
        if value not in self._constants:
            rounded = self.float_type(float(self.limits.dtype.type(value)))
            self._constants[value] = Vector(self, self.vector_type([rounded] * self.lanes))
        return self._constants[value]

    def intrinsic(self, name: str, result: ir.Type, *values: ir.Value, flags: Sequence[str] = ()) -> ir.Value:
        kind = ir.FunctionType(result, [value.type for value in values])
        callee = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return self.builder.call(callee, values, fastmath=flags)

    def range(self, start: Int | int, stop: Int, step: Int | int = 1) -> Iterator[Int]:
        """`for i in f.range(...)` emits its body once, inside a run-time loop."""
        for index, _ in self._loop(start, stop, step, []):
            yield index

    def accumulate(
        self, start: Int | int, stop: Int, sums: list[Vector], body: Callable[[Int, list[Vector]], list[Vector]]
    ) -> list[Vector]:
        """A run-time loop that threads `sums` through `body` in registers."""
        for index, carried in self._loop(start, stop, 1, sums):
            sums = list(carried)
            carried[:] = body(index, sums)
        return sums

    @contextmanager
    def only_if(self, flag: Int) -> Iterator[None]:
        """Run what the block emits only where `flag` is not zero."""
        with self.builder.if_then(self.builder.icmp_signed("!=", flag.value, _I64(0))):
            yield

    def _loop(
        self, start: Int | int, stop: Int, step: Int | int, initial: list[Vector]
    ) -> Iterator[tuple[Int, list[Vector]]]:
        builder, entry = self.builder, self.builder.block
        head, body, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        nodes = [builder.phi(_I64), *(builder.phi(self.vector_type) for _ in initial)]
        builder.cbranch(builder.icmp_signed("<", nodes[0], stop.value), body, done)
        builder.position_at_end(body)
        index, carried = Int(self, nodes[0]), [Vector(self, node) for node in nodes[1:]]
        yield index, carried
        firsts, nexts = [self.integer(start), *initial], [index + step, *carried]
        for node, first, following in zip(nodes, firsts, nexts, strict=True):
            node.add_incoming(first.value, entry)  # type: ignore[attr-defined]
            node.add_incoming(following.value, builder.block)  # type: ignore[attr-defined]
        builder.branch(head)
        builder.position_at_end(done)

    def tickets(self, counter: Int, stop: Int) -> Iterator[Int]:
        """Loop over the numbers below `stop` that this thread draws from a shared counter."""
        builder = self.builder
        head, body, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        ticket = counter.draw()
        builder.cbranch(builder.icmp_signed("<", ticket.value, stop.value), body, done)
        builder.position_at_end(body)
        yield ticket
        builder.branch(head)
        builder.position_at_end(done)

    def return_if_set(self, flag: Int) -> None:
        """Leave the function if another thread has made the int64 at `flag` anything but zero."""
        value = self.builder.load_atomic(flag.pointer(_I64), "monotonic", 8)
        with self.builder.if_then(self.builder.icmp_signed("!=", value, _I64(0)), likely=False):
            self.builder.ret_void()


@dataclass(frozen=True)
class Int:
    """A run-time integer. As an address it loads, stores and calls."""

    f: Function
    value: ir.Value

    def _apply(self, operation: str, other: Int | int) -> Int:
        return Int(self.f, getattr(self.f.builder, operation)(self.value, self.f.integer(other).value))

    def __add__(self, other: Int | int) -> Int:
        return self if isinstance(other, int) and other == 0 else self._apply("add", other)

    def __sub__(self, other: Int | int) -> Int:
        return self._apply("sub", other)

    def __mul__(self, other: Int | int) -> Int:
        return self._apply("mul", other)

    def __floordiv__(self, other: Int | int) -> Int:
        return self._apply("udiv", other)

    def __mod__(self, other: Int | int) -> Int:
        return self._apply("urem", other)

    def min(self, other: Int | int) -> Int:
        return Int(self.f, self.f.intrinsic("llvm.smin.i64", _I64, self.value, self.f.integer(other).value))

    def max(self, other: Int | int) -> Int:
        return Int(self.f, self.f.intrinsic("llvm.smax.i64", _I64, self.value, self.f.integer(other).value))

    def pointer(self, kind: ir.Type) -> ir.Value:
        return self.f.builder.inttoptr(self.value, kind.as_pointer())

    def word(self, index: Int | int) -> Int:
        """Element `index` of the int64 array at this address."""
        return Int(self.f, self.f.builder.load((self + index * 8).pointer(_I64)))

    def set_word(self, index: int, value: Int) -> None:
        self.f.builder.store(value.value, (self + index * 8).pointer(_I64))

    def draw(self) -> Int:
        """Atomically count up the int64 at this address, and return its old value."""
        return Int(self.f, self.f.builder.atomic_rmw("add", self.pointer(_I64), _I64(1), "monotonic"))

    def offset(self, index: Int | int) -> Int:
        """Element `index` of the int32 array at this address."""
        return Int(self.f, self.f.builder.sext(self.f.builder.load((self + index * 4).pointer(_I32)), _I64))

    def floats_on(self, count: Int | int) -> Int:
        """The address `count` floats further."""
        return self + count * self.f.float_bytes

    def load(self) -> Vector:
        return Vector(self.f, self.f.builder.load(self.pointer(self.f.vector_type), align=4))

    def spread(self, count: int = 1, index: Int | int = 0) -> Vector:
        """Of the groups of `count` floats at this address, load one, and repeat each float until they fill a vector."""
        group = self.floats_on(index * count)
        short = self.f.builder.load(group.pointer(ir.VectorType(self.f.float_type, count)), align=4)
        lanes = self.f.lanes
        return Vector(self.f, short).shuffle([lane * count // lanes for lane in range(lanes)])

    def store(self, x: Vector) -> None:
        self.f.builder.store(x.value, self.pointer(self.f.vector_type), align=4)

    def prefetch(self) -> None:
        """Start to bring this address into the cache. It need not be valid."""
        self.f.intrinsic("llvm.prefetch.p0", ir.VoidType(), self.pointer(_I32), _I32(0), _I32(3), _I32(1))

    def load_first(self, count: Int) -> Vector:
        """Load `count` floats, touching no memory after them; the other lanes are zero."""
        f = self.f
        arguments = self.pointer(f.vector_type), _I32(4), count._mask(), f.constant(0).value
        return Vector(f, f.intrinsic(f"llvm.masked.load.{f.vector_name}.p0", f.vector_type, *arguments))

    def store_first(self, count: Int, x: Vector) -> None:
        f = self.f
        arguments = x.value, self.pointer(f.vector_type), _I32(4), count._mask()
        f.intrinsic(f"llvm.masked.store.{f.vector_name}.p0", ir.VoidType(), *arguments)

    def call(self, *arguments: Int) -> None:
        self.f.builder.call(self.pointer(_signature(len(arguments))), [a.value for a in arguments])

    def _mask(self) -> ir.Value:
        builder, kind = self.f.builder, ir.VectorType(_I32, self.f.lanes)
        first = builder.insert_element(kind(None), builder.trunc(self.value, _I32), _I32(0))
        everywhere = builder.shuffle_vector(first, first, kind(None))
        return builder.icmp_signed("<", kind(list(range(self.f.lanes))), everywhere)


@dataclass(frozen=True)
class Vector:
    """A vector of the function's floats. Only `times_plus` fuses, so every layout rounds in the same way."""

    f: Function
    value: ir.Value

    def _apply(self, operation: str, *others: Vector) -> Vector:
        emit = getattr(self.f.builder, operation)
        return Vector(self.f, emit(self.value, *(other.value for other in others), flags=("nsz",)))

    def _call(self, name: str, *others: Vector, flags: Sequence[str] = ("nsz",)) -> Vector:
        f, values = self.f, [self.value, *(other.value for other in others)]
        return Vector(f, f.intrinsic(f"llvm.{name}.{f.vector_name}", f.vector_type, *values, flags=flags))

    def __add__(self, other: Vector) -> Vector:
        return self._apply("fadd", other)

    def __sub__(self, other: Vector) -> Vector:
        return self._apply("fsub", other)

    def __mul__(self, other: Vector) -> Vector:
        return self._apply("fmul", other)

    def __truediv__(self, other: Vector) -> Vector:
        return self._apply("fdiv", other)

    def __neg__(self) -> Vector:
        return self._apply("fneg")

    def pin(self) -> None:
        """Compute this value here: LLVM's own order keeps far more values live than there are registers."""
        if self.f.register_class:
            kind = ir.FunctionType(ir.VoidType(), [self.f.vector_type])
            self.f.builder.asm(kind, "", self.f.register_class + ",~{memory}", [self.value], side_effect=True)

    def times_plus(self, factor: Vector, term: Vector) -> Vector:
        return self._call("fmuladd", factor, term)

    def sqrt(self) -> Vector:
        return self._call("sqrt")

    def inverse_sqrt(self) -> Vector:
        """By the processor's estimate and a Newton step, where it has one."""
        root = self._call("sqrt", flags=("fast",))
        return Vector(self.f, self.f.builder.fdiv(self.f.constant(1).value, root.value, flags=("fast",)))

    def larger(self, other: Vector) -> Vector:
        builder = self.f.builder
        return Vector(
            self.f, builder.select(builder.fcmp_ordered(">", self.value, other.value), self.value, other.value)
        )

    def power_of_two_below(self) -> Vector:
        """The exponent alone: 0 for subnormal numbers, and infinity for NaN."""
        builder, integers = self.f.builder, ir.VectorType(ir.IntType(self.f.limits.bits), self.f.lanes)
        infinity = self.f.constant(np.inf)  # its bits are those of the exponent
        exponent = builder.and_(builder.bitcast(self.value, integers), builder.bitcast(infinity.value, integers))
        return Vector(self.f, builder.bitcast(exponent, self.f.vector_type))

    def where(self, test: Vector, comparison: str, bound: float, otherwise: Vector) -> Vector:
        condition = self.f.builder.fcmp_ordered(comparison, test.value, self.f.constant(bound).value)
        return Vector(self.f, self.f.builder.select(condition, self.value, otherwise.value))

    def shuffle(self, lanes: Sequence[int], other: Vector | None = None) -> Vector:
        """Pick `lanes` from this vector followed by `other`."""
        mask = ir.VectorType(_I32, len(lanes))(list(lanes))
        return Vector(self.f, self.f.builder.shuffle_vector(self.value, (other or self).value, mask))


@dataclass(frozen=True)
class Complex:
    real: Vector
    imag: Vector

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex) -> Complex:
        return Complex(
            self.real.times_plus(other.real, -(self.imag * other.imag)),
            self.real.times_plus(other.imag, self.imag * other.real),
        )

    def __iter__(self) -> Iterator[Vector]:
        return iter((self.real, self.imag))

    def pin(self) -> None:
        self.real.pin()
        self.imag.pin()

    def scaled(self, factor: Vector) -> Complex:
        return Complex(self.real * factor, self.imag * factor)

    def times_plus(self, factor: Vector, term: Complex) -> Complex:
        return Complex(self.real.times_plus(factor, term.real), self.imag.times_plus(factor, term.imag))

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def squared_norm(self) -> Vector:
        return self.real.times_plus(self.real, self.imag * self.imag)


def interleave(rows: list[Vector]) -> list[Vector]:
    """Interleave vectors lane by lane, by perfect shuffles."""
    half, lanes = len(rows) // 2, rows[0].f.lanes
    masks = [[start + lane // 2 + lane % 2 * lanes for lane in range(lanes)] for start in (0, lanes // 2)]
    for _ in range(len(rows).bit_length() - 1):
        rows = [rows[i].shuffle(mask, rows[i + half]) for i in range(half) for mask in masks]
    return rows


def deinterleave(rows: list[Vector]) -> list[Vector]:
    masks = [range(start, 2 * rows[0].f.lanes, 2) for start in (0, 1)]
    for _ in range(len(rows).bit_length() - 1):
        rows = [rows[i].shuffle(mask, rows[i + 1]) for mask in masks for i in range(0, len(rows), 2)]
    return rows


def _signature(arguments: int) -> ir.FunctionType:
    return ir.FunctionType(ir.VoidType(), [_I64] * arguments)
