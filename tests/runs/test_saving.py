"""Saving is one transaction, and touches only what ondelet wrote."""

import errno
import itertools
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import striped_set

import ondelet
from ondelet import InputError, locking, workflow
from ondelet.files import replacing
from ondelet.runs import folder as run_folder
from ondelet.runs.format import run_files
from ondelet.training.network.step import TrainingStep

DATA = striped_set(6, size=(16, 16))
NETWORK = {"model": "plain-cnn", "epochs": 30, "options": {"width": 0.1}, "augment": "none", "device": "cpu"}
OPERATIONS = [
    (Path, "write_bytes"),
    *((os, name) for name in ("fsync", "rename", "replace", "unlink", "mkdir", "rmdir")),
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    return ondelet.train(DATA, root / "old", per_class=4, **NETWORK), ondelet.train(DATA, root / "new", per_class=3)


def visible_files(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.glob("[!.]*") if file.is_file()}


@pytest.mark.parametrize("lasting", [False, True], ids=["once", "from then on"])
def test_each_write_rename_and_delete_fails_in_turn(runs, tmp_path, monkeypatch, lasting):
    old, new = runs
    folder, outcomes = tmp_path / "run", set()
    for failing in itertools.count():
        shutil.rmtree(folder, ignore_errors=True)
        old.save(folder)
        (folder / "notes.txt").write_bytes(b"mine")
        calls = itertools.count()

        def unreliable(operation, failing=failing, calls=calls):
            def call(*arguments, **options):
                number = next(calls)
                if number == failing or (lasting and number > failing):
                    raise OSError(errno.ENOSPC, "No space left on device")
                return operation(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for owner, name in OPERATIONS:
                patch.setattr(owner, name, unreliable(getattr(owner, name)))
            try:
                new.save(folder, overwrite=True)
                reported_saved = True
            except OSError:
                reported_saved = False
        kept = new if ondelet.load(folder).model_name == new.model_name else old
        assert visible_files(folder) == run_files(kept) | {"notes.txt": b"mine"}
        assert kept is new or not reported_saved
        outcomes.add(kept is new)
        if next(calls) <= failing:
            break
    assert failing > 12 and outcomes == {False, True}


def test_a_commit_that_cannot_be_finished_still_opens_whole(runs, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    runs[0].save(tmp_path)
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(PermissionError):
        runs[1].save(tmp_path, overwrite=True)
    assert run_files(ondelet.load(tmp_path)) == run_files(runs[1])


def test_a_report_that_cannot_be_written_is_named_and_costs_nothing(runs, tmp_path, monkeypatch):
    def write_bytes(path, content, write=Path.write_bytes):
        if path.name == "report.html":
            raise OSError(errno.EFBIG, "File too large")
        return write(path, content)

    runs[0].save(tmp_path / "run")
    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    for name in ("run", "new/run"):
        with pytest.raises(OSError, match=f"too large.*{name}/report.html"):
            ondelet.train(DATA, tmp_path / name, per_class=3, overwrite=True)
    assert visible_files(tmp_path / "run") == run_files(runs[0])
    assert len(list(tmp_path.rglob("*"))) == 1 + len(run_files(runs[0]))


def test_the_old_log_outlasts_a_stopped_network_and_no_other_run_inherits_it(tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    ondelet.train(DATA, tmp_path, per_class=4, tensorboard=True, **NETWORK)
    before = visible_files(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingStep, "__call__", stop)
        ondelet.train(DATA, tmp_path, overwrite=True, **NETWORK)
    assert before.items() <= visible_files(tmp_path).items() and before["metrics.jsonl"]
    linear = ondelet.train(DATA, tmp_path, per_class=3, overwrite=True)
    assert {file.name for file in tmp_path.iterdir()} == set(run_files(linear)) and "metrics.jsonl" not in run_files(
        linear
    )


@pytest.mark.parametrize("name", ["weights-best.safetensors", "checkpoint.safetensors", "metrics.jsonl", "run.json"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_file_of_the_users_is_never_removed(runs, tmp_path, name, overwrite):
    (tmp_path / name).write_bytes(b'{"mine": 1}')
    with pytest.raises(InputError, match=name):
        runs[1].save(tmp_path, overwrite)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b'{"mine": 1}']


def test_a_manifest_cannot_have_other_files_removed(runs, tmp_path):
    runs[1].save(tmp_path / "run")
    mine = [tmp_path / "thesis.txt", tmp_path / "run" / "weights-best.safetensors"]
    for file in mine:
        file.touch()
    manifest = tmp_path / "run" / "run.json"
    manifest.write_text(manifest.read_text().replace('"files": [', f'"files": ["../thesis.txt", "{mine[1].name}",'))
    runs[0].save(tmp_path / "run", overwrite=True)
    assert all(file.exists() for file in mine)


def test_a_run_of_format_1_is_replaced_whole(runs, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "training/saved_runs/1/blend", tmp_path / "run")
    (folder / "report.html").write_text("old")
    (folder / "metrics.jsonl").write_text('{"step": 1, "epoch": 0.5}\n')
    assert set(ondelet.load(folder).attachments) == {"report.html", "metrics.jsonl"}
    runs[1].save(folder, overwrite=True)
    assert visible_files(folder) == run_files(runs[1])


def test_the_lock_lives_with_the_run(tmp_path):
    program = "import sys, pathlib; from ondelet.runs.folder import claim; claim(pathlib.Path(sys.argv[1])).__enter__()"
    (tmp_path / "other").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "other")}
    with run_folder.claim(tmp_path / "run"):
        done = subprocess.run([sys.executable, "-c", program, tmp_path / "run"], env=environment, capture_output=True)
    assert b"Another process" in done.stderr and list(tmp_path.rglob("*")) == [tmp_path / "other"]


def test_drafts_take_the_folders_permissions_and_a_refusal_is_an_error(tmp_path, monkeypatch):
    """On Windows a file keeps the rights of the folder that it was made in, and mkdtemp's is private."""
    (tmp_path / "usual").mkdir()
    with replacing(tmp_path / "out.npz") as draft:
        draft.touch()
        assert stat.S_IMODE(draft.parent.stat().st_mode) == stat.S_IMODE((tmp_path / "usual").stat().st_mode)

    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(InputError, match="not writable"):
        workflow.train(DATA, tmp_path / "run")


def test_saving_a_run_again_keeps_its_tensorboard_events(tmp_path):
    def read_events(directory):
        return {file.name: file.read_bytes() for file in (directory / "tensorboard").iterdir()}

    original, copy = tmp_path / "original", tmp_path / "copy"
    trained = ondelet.train(DATA, original, per_class=4, tensorboard=True, **NETWORK | {"epochs": 2})
    expected = read_events(original)
    assert len(expected) == 1 and all(expected.values())
    for run in (ondelet.load(original), trained):
        for directory in (original, copy):
            run.save(directory, overwrite=True)
            assert read_events(directory) == expected


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_flock_or_fsync_saves_and_still_locks(runs, tmp_path, monkeypatch, error_number):
    def fail_with(code):
        def fail(*_):
            raise OSError(code, os.strerror(code))

        return fail

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", fail_with(error_number))
    monkeypatch.setattr(os, "fsync", fail_with(errno.EINVAL))
    runs[0].save(tmp_path)
    with run_folder.claim(tmp_path, overwrite=True), pytest.raises(InputError, match="Another process"):
        runs[1].save(tmp_path, overwrite=True)
    runs[1].save(tmp_path, overwrite=True)
    assert {file.name for file in tmp_path.iterdir()} == set(run_files(runs[1]))


def test_the_lock_file_of_a_killed_process_does_not_block_without_flock(tmp_path, monkeypatch):
    program = (
        "import os, pathlib, sys; from ondelet import locking; locking._supports_native_locks = lambda _: False; "
        "lock = locking.lock_directory(pathlib.Path(sys.argv[1])); lock.__enter__(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert [file.name for file in tmp_path.iterdir()] == [".ondelet-soft-lock"]
    (native_lock_file := tmp_path / ".ondelet-lock").touch()
    monkeypatch.setattr(locking, "_supports_native_locks", lambda _: False)
    with locking.lock_directory(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == [native_lock_file]
