"""The Triton kernels. Sizes are compile-time constants, except where a variable lets stages share a kernel.

A *field* is an image or a first-order modulus: a source whose L paths a stage computes.
A *tap* is one int64: a float32 weight above twice an offset, plus 1 where the value is conjugated.
"""

import triton
import triton.language as tl

from ondelet.scattering.backends.cuda.fft import (
    load_block,
    load_complex,
    store_block,
    store_complex,
    to_frequencies,
    to_positions,
)

FOLD, RECTIFY, TURN_ROUND, RETURN = (tl.constexpr(mode) for mode in range(4))

_kernel = triton.jit(
    do_not_specialize=["fields", "paths", "source_size", "target_size", "sums", "tap_count"],
    do_not_specialize_on_alignment=["source", "target", "side", "twiddles"],
)


@_kernel
def transform_axis(
    source: tl.tensor,
    target: tl.tensor,
    side: tl.tensor,
    twiddles: tl.tensor,
    fields: int,
    source_size: int,
    tap_count: int,
    MODE: tl.constexpr,
    L: tl.constexpr,
    COLUMNS: tl.constexpr,
    R1: tl.constexpr,
    R2: tl.constexpr,
    P1: tl.constexpr,
    P2: tl.constexpr,
    LANES: tl.constexpr,
    RUN: tl.constexpr,
) -> None:
    """A DFT between frequencies laid out (N, COLUMNS) and positions laid out (COLUMNS, N), N = R1·R2.

    FOLD: from the field's spectrum through the taps in `side`, to complex positions.
    RECTIFY: from frequencies to the moduli at the positions.
    TURN_ROUND: to positions z, there g · z / |z| with g in `side`, and back to frequencies.
    RETURN: from complex positions to frequencies.
    """
    N: tl.constexpr = R1 * R2
    a, thread = tl.arange(0, P1)[:, None], tl.arange(0, P2 * LANES)[None, :]
    b = thread // LANES
    field, angle, column, inside = _locate(thread % LANES, fields, L, COLUMNS, LANES, RUN)
    within = (angle * N + b) * COLUMNS + column
    frequency, has_frequency = field * (L * N * COLUMNS) + within, inside & (b < R2) & (a < R1)
    frequency_step = a * (R2 * COLUMNS)

    k2, thread = tl.arange(0, P2)[:, None], tl.arange(0, LANES * P1)[None, :]
    k1 = thread % P1
    owner, turn, row, exists = _locate(thread // P1, fields, L, COLUMNS, LANES, RUN)
    position = owner * (L * N * COLUMNS) + ((turn * COLUMNS + row) * N + k1)
    position_step, has_position = k2 * R1, exists & (k1 < R1) & (k2 < R2)

    if MODE == RETURN:
        real, imag = load_complex(source + position + position_step, has_position)
    else:
        if MODE == FOLD:
            real, imag = tl.zeros(has_frequency.shape, tl.float32), tl.zeros(has_frequency.shape, tl.float32)
            tap = 0
            while tap < tap_count:  # Triton 3.6's interpreter takes no variable in a range
                taps = side + tap * (L * N * COLUMNS) + within + frequency_step
                real, imag = _add_tap(real, imag, source + field * source_size, taps, has_frequency)
                tap += 1
        else:
            real, imag = load_complex(source + frequency + frequency_step, has_frequency)
        real, imag = to_positions(real, imag, twiddles, R1, R2)

    if MODE == FOLD:
        store_complex(target + position + position_step, real, imag, has_position)
    elif MODE == RECTIFY:
        store_block(target + position + position_step, tl.sqrt(real * real + imag * imag), has_position)
    else:
        if MODE == TURN_ROUND:
            gradient = load_block(side + position + position_step, has_position)
            gain = gradient * tl.rsqrt(tl.maximum(real * real + imag * imag, 1e-37))
            real, imag = real * gain, imag * gain
        real, imag = to_frequencies(real, imag, twiddles, R1, R2)
        store_complex(target + frequency + frequency_step, real, imag, has_frequency)


@_kernel
def gather(
    source: tl.tensor,
    target: tl.tensor,
    taps: tl.tensor,
    places: tl.tensor,
    fields: int,
    source_size: int,
    target_size: int,
    sums: int,
    TAPS: tl.constexpr,
    ADD: tl.constexpr,
    LANES: tl.constexpr,
    RUN: tl.constexpr,
) -> None:
    """Weighted sums of complex values: a fold on its own or, added to the target at `places`, its adjoint."""
    field, _, index, inside = _locate(tl.arange(0, LANES), fields, 1, sums, LANES, RUN)
    real, imag = tl.zeros((LANES,), tl.float32), tl.zeros((LANES,), tl.float32)
    for _ in tl.static_range(TAPS):
        real, imag = _add_tap(real, imag, source + field * source_size, taps + index, inside)
        taps += sums  # an offset from the table's start could overflow 32 bits
    if ADD:
        index = tl.load(places + index, inside, other=0)
        old_real, old_imag = load_complex(target + field * target_size + index, inside)
        real, imag = real + old_real, imag + old_imag
    store_complex(target + field * target_size + index, real, imag, inside)


@_kernel
def multiply_rows(
    source: tl.tensor,
    target: tl.tensor,
    matrix: tl.tensor,
    channels: tl.tensor,
    fields: int,
    paths: int,
    CHANNELS: tl.constexpr,
    FROM_CHANNELS: tl.constexpr,
    TO_CHANNELS: tl.constexpr,
    ADD: tl.constexpr,
    ROWS: tl.constexpr,
    K: tl.constexpr,
    N: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    """target[map, n, row] = Σ source[map, row, k] · matrix[k, n]; twice over, a separable low-pass.

    Either side may be the coefficients, where each image's `paths` maps lie at their `channels`.
    """
    BLOCKS: tl.constexpr = (N + BLOCK_N - 1) // BLOCK_N
    flat = tl.program_id(0) // BLOCKS * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    n = tl.program_id(0) % BLOCKS * BLOCK_N + tl.arange(0, BLOCK_N)
    source_map, row, inside = (flat // ROWS).to(tl.int64), flat % ROWS, flat < fields * (paths * ROWS)
    target_map = source_map
    if FROM_CHANNELS or TO_CHANNELS:
        channel = (flat // ROWS // paths).to(tl.int64) * CHANNELS + tl.load(channels + flat // ROWS % paths)
        if FROM_CHANNELS:
            source_map = channel
        else:
            target_map = channel
    starts = source + (source_map * ROWS + row) * K
    total = tl.zeros((BLOCK_ROWS, BLOCK_N), tl.float32)
    for block in range((K + BLOCK_K - 1) // BLOCK_K):
        k = block * BLOCK_K + tl.arange(0, BLOCK_K)
        x = tl.load(starts[:, None] + k[None, :], inside[:, None] & (k < K)[None, :], other=0.0)
        weights = tl.load(matrix + k[:, None] * N + n[None, :], (k < K)[:, None] & (n < N)[None, :], other=0.0)
        total = tl.dot(x, weights, total, input_precision="tf32x3")  # three TF32 products: float32's accuracy
    places = target + (target_map * (N * ROWS) + row)[:, None] + n[None, :] * ROWS
    mask = inside[:, None] & (n < N)[None, :]
    if ADD:
        total += tl.load(places, mask, other=0.0)
    tl.store(places, total, mask)


@triton.jit
def _locate(
    lane: tl.tensor, fields: int, L: tl.constexpr, columns: int, LANES: tl.constexpr, RUN: tl.constexpr
) -> tl.tuple:
    """A program takes RUN neighbouring columns of LANES / RUN fields, which then share their taps."""
    runs = (L * columns + RUN - 1) // RUN
    index = tl.program_id(0) % runs * RUN + lane % RUN
    field = tl.program_id(0) // runs * (LANES // RUN) + lane // RUN
    return field.to(tl.int64), index // columns, index % columns, (index < L * columns) & (field < fields)


@triton.jit
def _add_tap(real: tl.tensor, imag: tl.tensor, values: tl.tensor, taps: tl.tensor, mask: tl.tensor) -> tl.tuple:
    tap = load_block(taps, mask)
    code, weight = tap.to(tl.int32), (tap >> 32).to(tl.int32).to(tl.float32, bitcast=True)
    x, y = load_complex(values + (code >> 1), tap != 0)
    return real + weight * x, imag + tl.where(code & 1 == 1, -weight, weight) * y
