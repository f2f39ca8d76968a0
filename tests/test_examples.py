"""The examples, and the Python in the README and the docs, run as they are written."""

import ast
import doctest
import importlib
import re
import runpy
import sys
from pathlib import Path

import pytest
from pictures import write_folder

import ondelet

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]
WITH_EXAMPLES = [file for file in sorted(ROOT.glob("src/**/*.py")) if ">>> " in file.read_text("utf-8")]


@pytest.mark.parametrize("name", ["layer_in_your_model", "sklearn_pipeline"])
def test_digit_examples_learn(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert int(re.search(r"Test accuracy (\d+)%", capsys.readouterr().out)[1]) >= 90


def test_folder_example(tmp_path, monkeypatch, capsys):
    write_folder(tmp_path / "data")
    new = write_folder(tmp_path / "new", 1, seed=1)[1]
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "data"), str(tmp_path / "run"), str(new)])
    runpy.run_path(str(ROOT / "examples" / "classify_a_folder.py"))
    assert f"{new}: down" in capsys.readouterr().out


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: ondelet\.(\w+)$", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.MULTILINE)
    assert set(listed) - {"numpy"} == set(ondelet.__all__)


@pytest.mark.parametrize("file", WITH_EXAMPLES, ids=lambda file: file.stem)
def test_examples_in_the_docstrings(file):
    module = importlib.import_module(".".join(file.relative_to(ROOT / "src").with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_docs_gives_the_shapes_that_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second, *_ = write_folder(tmp_path / "my-images")
    first.rename("a.jpg"), second.rename("b.png")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        for statement in ast.parse(block).body:
            code, last_line = ast.get_source_segment(block, statement), block.splitlines()[statement.end_lineno - 1]
            shown = re.search(r"  # (\([\d, ]+\))", last_line)
            if shown is None:
                exec(code, names)
                continue
            if isinstance(statement, ast.Assign):
                exec(code, names)
                code = ast.unparse(statement.targets[0])
            value = eval(code, names)
            assert tuple(getattr(value, "shape", value)) == ast.literal_eval(shown[1]), code
