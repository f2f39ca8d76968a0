"""What Python tells the native worker: a job holds programs, a program sweeps, and a sweep steps."""

from enum import IntEnum
from typing import NamedTuple

from ondelet.native.records import Word


class Frame(IntEnum):
    """The words of a thread's frame. A task sets the first ones; the rest are addresses of scratch buffers."""

    LAST_PLANE = 0  # counted from the task's first
    BLOCK = 1
    CUTS = 2
    PIECES = 3
    INPUT = 4
    COEFFICIENTS = 5
    INPUT_GRADIENT = 6
    FIRST_SCRATCH = 7


class Array(NamedTuple):
    """One of the caller's tensors."""

    address: Word = 0
    plane_bytes: Word = 0
    part_bytes: Word = 0  # not zero where each program writes a share of its own


class Cut(NamedTuple):
    """Where the blocks of a signal lie in one of the caller's tensors. Distances are in floats.

    Block b gives `hop` samples, after its own `margin`, which start at b·hop in the joined blocks.
    The tensor holds `length` of the joined samples, from `first` on, at `offset` in each plane.
    """

    hop: Word
    margin: Word
    first: Word
    length: Word
    offset: Word
    plane_length: Word


INPUT_GRADIENT_CUT, FIRST_CHANNEL_CUT = range(2)


class Pieces(NamedTuple):
    """How signals are padded and cut into blocks. `Piece`s follow it in memory. Distances are in floats."""

    pieces: Word
    hop: Word
    size: Word
    plane_length: Word


class Piece(NamedTuple):
    """Samples `start` to `stop` of the signal lie at `place` in the padded one."""

    place: Word
    start: Word
    stop: Word
    backwards: Word


class Job(NamedTuple):
    """One call. A *task* is one program on one block of one group of planes. An image is one block."""

    tasks: Word
    parts: Word  # programs that each group of planes goes through
    programs: Word  # the address of a `Program` for each part
    blocks: Word
    cuts: Word  # the address of the `Cut`s, for signals
    pieces: Word  # the address of their `Pieces`
    planes: Word
    group: Word  # planes that share a vector
    frames: Word  # the address of a frame's address for each thread
    input: Array
    coefficients: Array
    input_gradient: Array
    threads_started: Word = 0
    tasks_started: Word = 0
    cancelled: Word = 0


class Program(NamedTuple):
    length: Word
    sweeps: Word  # the address of the sweeps' addresses


class Sweep(NamedTuple):
    """Its steps follow it in memory. They run in turn on each group of strips."""

    steps: Word
    step_bytes: Word
    first_strip: Word
    stop_strip: Word
    together: Word  # strips in a group


class Operand(NamedTuple):
    """Where a field lies. Distances are in bytes."""

    buffer: Word = 0  # its word in the frame
    offset: Word = 0
    imag: Word = 0  # from a real part to its imaginary part
    strip: Word = 0  # between the strips of a group
    advance: Word = 0  # for each strip before the group: 0 where every group reuses the same memory


class StepHeader(NamedTuple):
    """The kernel's own record of numbers follows it in memory."""

    kernel: Word
    source: Operand
    target: Operand
    side: Operand
