"""The examples of texture synthesis and of DataLoader workers do what they say."""

import importlib
import re
import runpy
import sys
from pathlib import Path

from PIL import Image

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_texture_synthesis_matches_the_statistics(tmp_path, monkeypatch, capsys):
    picture = tmp_path / "texture.png"
    monkeypatch.setattr(sys, "argv", ["", "--side", "32", "--steps", "60", "--out", str(picture)])
    runpy.run_path(str(EXAMPLES / "texture_synthesis.py"))
    before, after = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert after < before / 5
    with Image.open(picture) as figure:
        assert figure.width > 2 * figure.height


def test_a_model_learns_from_its_workers(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)  # where spawned workers find the example too
    importlib.import_module("dataloader_workers").main()
    assert int(re.search(r"Test accuracy (\d+)%", capsys.readouterr().out)[1]) >= 90
