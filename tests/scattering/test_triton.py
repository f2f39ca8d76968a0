"""What can be known of the Triton kernels without a GPU, besides their values."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from backends import GPU, relative_error

from ondelet import Scattering2D

pytest.importorskip("triton")
DEFAULT_SHARED_BYTES = 48 * 1024


@pytest.mark.parametrize(("architecture", "side", "J"), [(80, 32, 2), (90, 112, 2)])
def test_kernels_compile_without_spills(architecture, side, J):
    command = [sys.executable, Path(__file__).with_name("compile_for_gpu.py"), str(architecture), str(side), str(J)]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kernels = json.loads(done.stdout)["kernels"]
    assert {name.split("[")[0] for name in kernels} == {"transform_axis", "gather", "multiply_rows"}
    assert {name: use for name, use in kernels.items() if use["spilled"] or use["shared"] > DEFAULT_SHARED_BYTES} == {}


def test_chunks_and_a_gpus_own_tiles_give_the_same_result(monkeypatch):
    from ondelet.scattering.backends.cuda import tuning
    from ondelet.scattering.planning import forget_plans

    monkeypatch.setattr(tuning, "CONFIG", tuning.LaunchConfig(working_bytes=40_000))
    forget_plans()
    x = torch.rand(5, 9, 13, device="cuda" if GPU else "cpu")
    y, pull = torch.func.vjp(Scattering2D(2, L=2, backend="triton"), x)
    exact, exact_pull = torch.func.vjp(Scattering2D(2, L=2), x.double())
    assert relative_error(y, exact) < 1e-6 and relative_error(pull(y)[0], exact_pull(exact)[0]) < 1e-5
    forget_plans()
