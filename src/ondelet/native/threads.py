"""Run work on other threads, in ways that survive forks, Ctrl-C and the end of the main thread."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from multiprocessing import parent_process
from queue import Empty, SimpleQueue
from threading import RLock, Thread

import torch

_Native = ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # ctypes releases the GIL for the call
_FIRST_PROCESS = os.getpid()
_POLL_SECONDS = 0.1  # on Windows, a wait without a timeout ignores Ctrl-C

# A fork waits for whoever holds this lock, as the child could never finish their work.
NO_FORK = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=NO_FORK.acquire, after_in_parent=NO_FORK.release, after_in_child=NO_FORK.release)


def run_on_threads(function: int, argument: int, threads: int, held: object) -> None:
    """Call `function(argument)` on up to `threads` threads. `held` stays alive until all are done."""
    may_be_forked = os.getpid() != _FIRST_PROCESS or parent_process() is not None
    if threads > 1 and not may_be_forked and (parallel := _pytorch_team()):
        parallel(function, argument, threads, 0)
        return
    helpers = []
    with suppress(RuntimeError):  # pools close when the main thread ends, though other threads may go on
        for _ in range(threads - 1):
            helpers.append(_pool(os.getpid()).submit(_call, function, argument, held))
    _call(function, argument, held)
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def run_interruptibly(function: int, argument: int, threads: int, held: object, stop: Callable[[], None]) -> None:
    """`run_on_threads` for long calls. This thread only waits, so that it can handle signals.

    If a handler raises, as Ctrl-C's does, `stop` must make the function return soon.
    """
    workers = [_Task(partial(_call, function, argument, held)) for _ in range(threads)]
    try:
        for worker in workers:
            worker.begin()
        for worker in workers:
            worker.wait()
    except BaseException:
        stop()
        raise


def call_on_new_thread(work: Callable[[], None]) -> None:
    """Do `work` where none of this thread's PyTorch modes hold. Ctrl-C stops both threads."""
    task = _Task(work)
    try:
        task.begin()
        task.wait()
    except BaseException:
        task.interrupt()
        raise


class _Task(Thread):
    """A thread that can be waited for safely: Ctrl-C inside a pool or a `join` can leave either broken."""

    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__(name="ondelet")
        self.work = work
        self.outcome: SimpleQueue[BaseException | None] = SimpleQueue()

    def run(self) -> None:
        try:
            self.work()
        except BaseException as error:
            self.outcome.put(error)
        else:
            self.outcome.put(None)

    def begin(self) -> None:
        try:
            self.start()
        except RuntimeError:  # the interpreter is shutting down, or the system has no thread to spare
            self.run()

    def wait(self) -> None:
        while True:
            try:
                error = self.outcome.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            if error:
                raise error
            return

    def interrupt(self) -> None:
        """Raise SystemExit in the thread, at its next line of Python."""
        if self.is_alive():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(SystemExit))


def _call(function: int, argument: int, _held: object) -> None:
    _Native(function)(argument)


@cache
def _pytorch_team() -> Callable[[int, int, int, int], None] | None:
    """PyTorch's OpenMP threads spin for milliseconds after each of its operators, and would take half
    the time of any other threads; so we borrow them. They do not survive a fork."""
    if os.name != "posix" or not torch.backends.openmp.is_available():
        return None
    parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if parallel:
        parallel.argtypes, parallel.restype = [ctypes.c_void_p] * 2 + [ctypes.c_uint] * 2, None
    return parallel


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), f"ondelet-{process}")
