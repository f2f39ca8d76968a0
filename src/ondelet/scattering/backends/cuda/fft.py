"""A DFT of length R1·R2 inside a Triton kernel, for LANES columns at once.

Values come and go as a real and an imaginary block. A column of a block is one thread's short DFT, which it does in
registers. Between the two short DFTs the threads swap values through shared memory. With P the power of two that holds
R, the frequency a·R2 + b is at [a, b·LANES + lane], and the position k1 + R1·k2 at [k2, lane·P1 + k1].

Memory is read and written a block at a time: Triton's time to compile grows with the number of accesses times the
square of the kernel's length.
"""

import triton
import triton.language as tl


@triton.constexpr_function
def _program(radix: int, sign: int, part: int, index: int, field: int) -> float:
    """An entry of the butterfly's operations (part 0) or outputs (part 1); their count for index −1."""
    from ondelet.scattering.backends.butterflies import butterfly  # Triton refuses plain functions as globals

    entries = butterfly(radix, sign)[part]
    return len(entries) if index < 0 else entries[index][field]


@triton.constexpr_function
def _bits(size: int) -> int:
    return size.bit_length() - 1


@triton.constexpr_function
def _axis_a_bit(room: int, threads: int) -> tuple[int, ...]:
    return (2,) * (room.bit_length() - 1) + (threads,)


@triton.jit
def load_block(pointer: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Flat, so that every version of Triton spreads the columns over the threads, and never the rows."""
    flat_mask = tl.ravel(tl.broadcast_to(mask, pointer.shape))
    return tl.reshape(tl.load(tl.ravel(pointer), flat_mask, other=0), pointer.shape)


@triton.jit
def store_block(pointer: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    tl.store(tl.ravel(pointer), tl.ravel(values), tl.ravel(mask))


@triton.jit
def load_complex(pointer: tl.tensor, mask: tl.tensor) -> tl.tuple:
    """Complex numbers travel as int64, so that each takes one memory access."""
    word = load_block(pointer, mask)
    return word.to(tl.int32).to(tl.float32, bitcast=True), (word >> 32).to(tl.int32).to(tl.float32, bitcast=True)


@triton.jit
def store_complex(pointer: tl.tensor, real: tl.tensor, imag: tl.tensor, mask: tl.tensor) -> None:
    low, high = real.to(tl.uint32, bitcast=True).to(tl.int64), imag.to(tl.int32, bitcast=True).to(tl.int64)
    store_block(pointer, low | (high << 32), mask)


@triton.jit
def to_positions(real: tl.tensor, imag: tl.tensor, twiddles: tl.tensor, R1: tl.constexpr, R2: tl.constexpr) -> tl.tuple:
    """The unscaled inverse DFT."""
    P1: tl.constexpr = triton.next_power_of_2(R1)
    P2: tl.constexpr = triton.next_power_of_2(R2)
    LANES: tl.constexpr = real.shape[1] // P2
    real, imag = _butterfly(real, imag, R1, 1)
    block = tl.permute(tl.reshape(tl.join(real, imag), (P1, P2, LANES, 2)), (1, 2, 0, 3))
    real, imag = tl.split(tl.reshape(block, (P2, LANES * P1, 2)))
    real, imag = _twiddle(real, imag, twiddles + tl.arange(0, LANES * P1) % P1, R2, P2, 1)
    return _butterfly(real, imag, R2, 1)


@triton.jit
def to_frequencies(
    real: tl.tensor, imag: tl.tensor, twiddles: tl.tensor, R1: tl.constexpr, R2: tl.constexpr
) -> tl.tuple:
    """The adjoint of `to_positions`."""
    P1: tl.constexpr = triton.next_power_of_2(R1)
    P2: tl.constexpr = triton.next_power_of_2(R2)
    LANES: tl.constexpr = real.shape[1] // P1
    real, imag = _butterfly(real, imag, R2, -1)
    block = tl.permute(tl.reshape(tl.join(real, imag), (P2, LANES, P1, 2)), (2, 0, 1, 3))
    real, imag = tl.split(tl.reshape(block, (P1, P2 * LANES, 2)))
    real, imag = _twiddle(real, imag, twiddles + tl.arange(0, P2 * LANES) // LANES, R1, P2, -1)
    return _butterfly(real, imag, R1, -1)


@triton.jit
def _twiddle(
    real: tl.tensor, imag: tl.tensor, columns: tl.tensor, RADIX: tl.constexpr, P2: tl.constexpr, SIGN: tl.constexpr
) -> tl.tuple:
    """Turn the values by each thread's column of a symmetric table, (P2, P2).

    Straight after the swap, this load tells Triton the values' layout, which it would otherwise search long for.
    """
    k = tl.arange(0, real.shape[0])[:, None]
    cos, sin = load_complex(columns[None, :] + k * P2, k < RADIX)
    return cos * real - (SIGN * sin) * imag, cos * imag + (SIGN * sin) * real


@triton.jit
def _butterfly(real: tl.tensor, imag: tl.tensor, RADIX: tl.constexpr, SIGN: tl.constexpr) -> tl.tuple:
    """The DFT of each column's first RADIX values."""
    reals, imags = _unstack(real), _unstack(imag)
    values = ()
    for i in tl.static_range(RADIX):
        values = values + (reals[i], imags[i])
    for i in tl.static_range(_program(RADIX, SIGN, 0, -1, 0)):
        first, second = values[_program(RADIX, SIGN, 0, i, 0)], values[_program(RADIX, SIGN, 0, i, 1)]
        values = values + (tl.fma(second, _program(RADIX, SIGN, 0, i, 2), first),)
    reals, imags = (), ()
    for i in tl.static_range(0, 2 * RADIX, 2):
        reals = reals + (values[_program(RADIX, SIGN, 1, i, 0)] * _program(RADIX, SIGN, 1, i, 1),)
        imags = imags + (values[_program(RADIX, SIGN, 1, i + 1, 0)] * _program(RADIX, SIGN, 1, i + 1, 1),)
    return _stack(reals, RADIX), _stack(imags, RADIX)


@triton.jit
def _stack(rows: tl.tuple, COUNT: tl.constexpr) -> tl.tensor:
    """COUNT rows as a block, filled up with zeros."""
    ROOM: tl.constexpr = triton.next_power_of_2(COUNT)
    THREADS: tl.constexpr = rows[0].shape[0]
    for _ in tl.static_range(ROOM - COUNT):
        rows = rows + (tl.zeros_like(rows[0]),)
    for level in tl.static_range(_bits(ROOM)):
        joined = ()
        for i in tl.static_range(0, ROOM >> level, 2):
            joined = joined + (tl.join(rows[i], rows[i + 1]),)
        rows = joined
    return tl.reshape(_reverse_axes(rows[0]), (ROOM, THREADS))


@triton.jit
def _unstack(block: tl.tensor) -> tl.tuple:
    """Into halves first, so that the rows beyond the radix cost next to nothing."""
    ROOM: tl.constexpr = block.shape[0]
    parts = (_reverse_axes(tl.reshape(block, _axis_a_bit(ROOM, block.shape[1]))),)
    for level in tl.static_range(_bits(ROOM)):
        halves = ()
        for i in tl.static_range(1 << level):
            first, second = tl.split(parts[i])
            halves = halves + (first, second)
        parts = halves
    return parts


@triton.jit
def _reverse_axes(block: tl.tensor) -> tl.tensor:
    """Up to six: the threads, and the bits of 32 rows."""
    return tl.permute(block, (5, 4, 3, 2, 1, 0)[6 - len(block.shape) :])
