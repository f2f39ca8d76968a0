"""The native loop that each thread runs."""

from dataclasses import dataclass

from ondelet.native.compiler import Kernel
from ondelet.native.records import field_offset, read_record, record_bytes
from ondelet.native.simd import Function, Int
from ondelet.scattering.backends.cpu.records import Frame, Job, Program, StepHeader, Sweep


@dataclass(frozen=True)
class Worker(Kernel):
    """Draw a task from the `Job` at the first argument, run its program, and repeat until none is left."""

    written_with = (Job, read_record)

    def emit(self, f: Function) -> None:
        address = f.arguments[0]
        job = read_record(Job, address)
        thread = (address + field_offset(Job, "threads_started")).draw()
        frame = job.frames.word(thread)
        cancelled = address + field_offset(Job, "cancelled")
        for task in f.tickets(address + field_offset(Job, "tasks_started"), job.tasks):
            unit, part = task // job.parts, task % job.parts
            _point_frame(frame, job, unit // job.blocks * job.group, unit % job.blocks, part)
            program = read_record(Program, job.programs + part * record_bytes(Program))
            for index in f.range(0, program.length):
                _run_sweep(f, program.sweeps.word(index), frame, cancelled)


def _point_frame(frame: Int, job: Job, first_plane: Int, block: Int, part: Int) -> None:
    frame.set_word(Frame.LAST_PLANE, job.planes - first_plane - 1)
    frame.set_word(Frame.BLOCK, block)
    frame.set_word(Frame.CUTS, job.cuts)
    frame.set_word(Frame.PIECES, job.pieces)
    arrays = {Frame.INPUT: job.input, Frame.COEFFICIENTS: job.coefficients, Frame.INPUT_GRADIENT: job.input_gradient}
    for word, array in arrays.items():
        frame.set_word(word, array.address + first_plane * array.plane_bytes + part * array.part_bytes)


def _run_sweep(f: Function, address: Int, frame: Int, cancelled: Int) -> None:
    sweep = read_record(Sweep, address)
    for strip in f.range(sweep.first_strip, sweep.stop_strip, sweep.together):
        f.return_if_set(cancelled)
        count = (sweep.stop_strip - strip).min(sweep.together)
        for position in f.range(0, sweep.steps):
            step = address + record_bytes(Sweep) + position * sweep.step_bytes
            read_record(StepHeader, step).kernel.call(step, frame, strip, count)
