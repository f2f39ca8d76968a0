"""The built wheel works outside the checkout, without extras or Triton, and never writes to its own folder."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ABSENT = "triton pywt openpyxl pillow_heif onnx onnxruntime onnxscript tensorboard kymatio numba pandas pydicom timm"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def ondelet(site, *arguments):
    program = f"""
import sys
from importlib.metadata import Distribution
sys.modules.update(dict.fromkeys({ABSENT.split()}))
(command,) = next(Distribution.discover(name="ondelet", path=[{str(site)!r}])).entry_points
main = command.load()
assert sys.modules["ondelet"].__file__.startswith({str(site)!r})
main()
"""
    environment = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, "-B", "-c", program, *map(str, arguments)]
    return subprocess.run(command, cwd=site.parent, env=environment, capture_output=True, text=True)


def test_the_demo_runs_and_missing_extras_are_named(site):
    before = sorted(site.rglob("*"))
    assert site / "ondelet" / "py.typed" in before
    demo = ondelet(site, "demo", "--out", "run", "--json")
    assert demo.returncode == 0, demo.stderr
    assert json.loads(demo.stdout)["accuracy"] > 0.8 and (site.parent / "run" / "report.html").exists()
    (site.parent / "labels.xlsx").touch()
    for extra, command in {"onnx": "export run --out run.onnx", "xlsx": "evaluate run labels.xlsx"}.items():
        refusal = ondelet(site, *command.split())
        assert refusal.returncode == 1 and f"[{extra}]" in refusal.stderr and "Traceback" not in refusal.stderr
    assert sorted(site.rglob("*")) == before
