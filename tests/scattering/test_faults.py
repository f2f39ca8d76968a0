"""Forks, threads, signals and many sizes: the engine hangs nowhere and keeps nothing for ever."""

import gc
import os
import signal
import subprocess
import sys
import threading
import weakref

import pytest
import torch

from ondelet import Scattering2D
from ondelet.native import threads
from ondelet.scattering.backends.cpu import runner
from ondelet.scattering.plan2d import Plan2D
from ondelet.scattering.planning import KEPT_PLANS, make_plan
from ondelet.scattering.transform import Transform

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")

FORK_THEN_OUTLIVE = """
import os, signal, threading, time, torch, ondelet
from ondelet.native import threads
from ondelet.native.compiler import Compiler

layer, loading, read = ondelet.Scattering2D(2, L=2), threading.Event(), Compiler._read

def slow_read(*arguments):
    if not loading.is_set():
        loading.set()
        time.sleep(0.3)
    return read(*arguments)

Compiler._read = slow_read
threading.Thread(target=layer, args=[torch.ones(8, 8)]).start()
loading.wait()
if (child := os.fork()) == 0:
    signal.alarm(20)
    layer(torch.ones(8, 8))
    os._exit(0)
print("child", os.waitpid(child, 0)[1], flush=True)

def outlive():
    threading.main_thread().join()
    threads._pytorch_team = lambda: None
    print("late", tuple(layer(torch.ones(300, 12, 12)).shape))

threading.Thread(target=outlive).start()
"""


@posix
def test_a_fork_during_compilation_and_a_thread_that_outlives_the_main_one():
    done = subprocess.run([sys.executable, "-c", FORK_THEN_OUTLIVE], capture_output=True, text=True, timeout=120)
    assert done.stdout.splitlines() == ["child 0", "late (300, 9, 3, 3)"], done.stderr


@pytest.fixture
def press_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@posix
def test_ctrl_c_stops_the_kernels_inside_a_task(monkeypatch, press_ctrl_c):
    layer, x = Scattering2D(2, L=2), torch.rand(1, 40, 40)
    want, interrupted, finished = layer(x), threading.Event(), threading.Event()
    output, call = torch.zeros_like(want), threads._call

    def call_after_ctrl_c(*arguments):
        press_ctrl_c()
        interrupted.wait(20)
        call(*arguments)
        finished.set()

    with monkeypatch.context() as patch:
        patch.setattr(runner, "_LONG_CALL", 0)
        patch.setattr(runner, "empty_floats", lambda *_, dtype: output)
        patch.setattr(threads, "_call", call_after_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            layer(x)
        interrupted.set()
        assert finished.wait(20) and not output.any()
    monkeypatch.setattr(runner, "_LONG_CALL", 0)
    assert torch.equal(layer(x), want)


@posix
def test_ctrl_c_stops_the_building_of_a_table(press_ctrl_c):
    plan, rounds = Plan2D(Transform(1), 8, 8), []

    def slow():
        while len(rounds) < 1000:
            rounds.append(threading.Event().wait(0.01))
            if len(rounds) == 5:
                press_ctrl_c()

    with pytest.raises(KeyboardInterrupt):
        plan.table("key", slow)
    assert plan.table("key", lambda: "built again") == "built again" and len(rounds) < 1000


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_forgotten_size_frees_its_tables_without_the_garbage_collector(backend):
    layer = Scattering2D(2, L=2, backend=backend)
    gc.disable()
    try:
        layer(torch.rand(8, 8, requires_grad=True)).sum().backward()
        plan = weakref.ref(make_plan(layer.transform, 8, 8))
        for width in range(9, 9 + KEPT_PLANS):
            make_plan(layer.transform, 8, width)
        assert plan() is None
    finally:
        gc.enable()


def test_a_plain_call_builds_its_tables_without_a_new_thread(monkeypatch):
    """In a forked DataLoader worker, a new thread's first FFT can hang in MKL."""
    monkeypatch.setattr("ondelet.scattering.plan.call_on_new_thread", None)
    with torch.inference_mode():
        assert Scattering2D(1, L=3)(torch.ones(14, 22)).shape == (4, 7, 11)
