"""A process that is killed at any moment loses no finished run, and its training can go on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("work", ["saving", "training"])
def test_kills(work, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(HERE.parent), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, HERE / "killer.py", work, tmp_path], env=environment, check=True)
