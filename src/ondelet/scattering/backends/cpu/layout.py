"""Choose how a batch is spread over vector lanes and threads. Every choice gives the same bits."""

from collections.abc import Callable
from functools import lru_cache
from math import ceil, log2, prod
from typing import NamedTuple

import numpy as np

from ondelet.scattering.backends.cpu import signals
from ondelet.scattering.backends.cpu.bands import split
from ondelet.scattering.plan import Plan
from ondelet.scattering.plan2d import Plan2D
from ondelet.scattering.signals.plan import Plan1D

_L3_SHARE = 8 * 2**20
_SAMPLES_WORTH_A_THREAD = 100_000
_MOST_SIGNAL_PARTS = 32
_LARGEST_SHARED_FOOTPRINT = 64 * 2**20  # larger planes get a vector to themselves, to save memory
_PATH_OVERHEAD = 12  # in vectors

Shares = tuple[tuple[int, float], ...]  # numbers of parts, each with the busiest part's share of the paths


class Layout(NamedTuple):
    columns: int  # of one plane in a vector; the other lanes hold other planes
    parts: int  # programs that share a group of planes, each taking some first-order wavelets


class Overheads(NamedTuple):
    """Measured shares of a task's time."""

    l2_bytes: int  # of scratch memory that cost nothing
    past_l2: float  # for each doubling beyond that
    past_l3: float
    transposing: float  # with more than one column a vector
    a_column: float


_SIGNAL_OVERHEADS = Overheads(2**20, past_l2=0.2, past_l3=0.25, transposing=0.1, a_column=0.008)
_IMAGE_OVERHEADS = Overheads(2**21, past_l2=0.12, past_l3=0.14, transposing=0.08, a_column=0.03)
_NARROW_COLUMN_COST = 0.045  # only AVX-512 shuffles two vectors in one instruction


class Workload(NamedTuple):
    """What the choice needs to know of a plan."""

    lanes: int
    samples: int
    input_vectors: tuple[float, ...]  # for 1, 2, 4, ... columns
    path_vectors: tuple[float, ...]
    largest_shares: Shares
    plane_bytes: int  # of scratch memory in use at a time
    overheads: Overheads


def describe(plan: Plan, vector_bytes: int, dtype: str) -> Workload:
    float_bytes = np.dtype(dtype).itemsize
    lanes = vector_bytes // float_bytes
    if isinstance(plan, Plan1D):
        # Reading a signal and taking its whole spectrum is as much work as three paths.
        inputs, paths = _vectors(plan, lanes, lambda level: split(plan.size >> level), _PATH_OVERHEAD, input_weight=3)
        return Workload(
            lanes, plan.samples, inputs, paths, _signal_shares(plan), 6 * float_bytes * plan.size, _SIGNAL_OVERHEADS
        )
    assert isinstance(plan, Plan2D)
    inputs, paths = _vectors(plan, lanes, plan.grid, overhead=0, input_weight=1)
    shares = _image_shares(plan.transform.L)
    plane_bytes = 12 * float_bytes * prod(plan.padded)  # between the two directions', so that both share their tables
    overheads = _IMAGE_OVERHEADS if vector_bytes == 64 else _IMAGE_OVERHEADS._replace(a_column=_NARROW_COLUMN_COST)
    return Workload(lanes, plan.samples, inputs, paths, shares, plane_bytes, overheads)


@lru_cache(maxsize=1024)
def choose_layout(work: Workload, planes: int, blocks: int, threads: int) -> Layout:
    """Many planes a vector need no transposes and waste no lanes; few planes fit the cache and small batches."""
    threads = min(threads, 1 + planes * blocks * work.samples // _SAMPLES_WORTH_A_THREAD)
    costs, overheads = {}, work.overheads
    for columns, input_vectors, path_vectors in zip(
        _column_counts(work.lanes), work.input_vectors, work.path_vectors, strict=True
    ):
        group = work.lanes // columns
        footprint = group * work.plane_bytes
        if group > 1 and footprint > _LARGEST_SHARED_FOOTPRINT:
            continue
        past_l2 = max(0, log2(footprint / overheads.l2_bytes))
        past_l3 = max(0, log2(footprint / _L3_SHARE))
        memory = 1 + overheads.past_l2 * past_l2 + overheads.past_l3 * past_l3
        transposes = 1 if columns == 1 else 1 + overheads.transposing + overheads.a_column * columns
        for parts, share in work.largest_shares:
            task = (input_vectors + path_vectors * share) * memory * transposes
            rounds = ceil(ceil(planes / group) * blocks * parts / threads)
            # Threads never finish together, and the last task's length is what the others wait for.
            costs[Layout(columns, parts)] = task * (rounds + 0.2 * (threads > 1))
    return min(costs, key=costs.__getitem__)


def _vectors(
    plan: Plan, lanes: int, sides: Callable[[int], tuple[int, ...]], overhead: int, input_weight: int
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """In the input and in all the paths, for each number of columns."""

    def in_level(level: int, columns: int) -> float:
        height, width = sides(level)
        return (height * ceil(width / columns) + width * ceil(height / columns)) / 2 + overhead

    inputs, paths = [], []
    for columns in _column_counts(lanes):
        inputs.append(input_weight * in_level(0, columns))
        paths.append(sum(stage.channels.size * in_level(stage.level, columns) for stage in plan.every_stage))
    return tuple(inputs), tuple(paths)


def _column_counts(lanes: int) -> list[int]:
    return [2**bits for bits in range(lanes.bit_length())]


def _image_shares(L: int) -> Shares:
    worthwhile = [parts for parts in range(1, L + 1) if parts == 1 or ceil(L / parts) < ceil(L / (parts - 1))]
    return tuple((parts, ceil(L / parts) / L) for parts in worthwhile)


def _signal_shares(plan: Plan1D) -> Shares:
    shares: dict[int, float] = {}
    for parts in _column_counts(_MOST_SIGNAL_PARTS):
        work = [sum(signals.route_samples(plan, route) for route in share) for share in signals.share_out(plan, parts)]
        if min(work) > 0:
            shares[parts] = max(work) / plan.samples
    return tuple(shares.items())
