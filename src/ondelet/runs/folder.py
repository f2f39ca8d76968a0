"""A run's folder. It holds the old run whole or the new one whole, whatever fails and whenever the process is killed.

The new files are written into a hidden folder, and one rename of that folder commits them. They are then moved into
place, the manifest last. Whoever opens the run next finishes a move that was cut short.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ondelet.errors import InputError, listing
from ondelet.files import blaming, sync
from ondelet.locking import lock_directory

MANIFEST = "run.json"
REPORT = "report.html"
METRICS = "metrics.jsonl"
PREDICTIONS = "predictions.csv"
CHECKPOINT = "checkpoint.safetensors"
TENSORBOARD = "tensorboard"
EVENTS_SUFFIX = ".ondelet"
DRAFTS = ".ondelet-drafts"
ATTACHMENTS = (REPORT, METRICS, PREDICTIONS)
_UNFINISHED_METRICS = "metrics-unfinished.jsonl"  # while a finished run still has the other name
_COMMITTED = ".ondelet-committed"
_OLD_MANIFEST = "replaced.json"
# A manifest comes from anywhere, so it is believed only about names like these.
_EVENT_FILE = re.compile(r"tensorboard/events[\w.-]*\.ondelet")
_UNIQUELY_NAMED_FILE = re.compile(rf"weights-[0-9a-f]{{16}}\.safetensors|{_EVENT_FILE.pattern}")
_RUN_FILE = re.compile("|".join([_UNIQUELY_NAMED_FILE.pattern, *map(re.escape, ATTACHMENTS)]))


@contextmanager
def claim(folder: Path, overwrite: bool = False, resume: bool = False) -> Iterator[None]:
    """Check before any work that a run can be saved here, and keep other processes out meanwhile."""
    nearest, missing = _find_writable_ancestor(folder)
    with ExitStack() as stack:
        for path in reversed(missing):
            stack.callback(_remove_if_empty, path)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(lock_directory(folder))
        except PermissionError:
            raise InputError(f"{nearest} is not writable, so the run cannot go there.") from None
        _finish_commit(folder)
        shutil.rmtree(folder / DRAFTS, ignore_errors=True)
        _check_contents(folder, overwrite, resume)
        yield


def check_output_directory(directory: Path, overwrite: bool = False, resume: bool = False) -> None:
    """Raise what `claim` would raise about `directory` and its contents, without creating it."""
    _, missing = _find_writable_ancestor(directory)
    if not missing:
        recover(directory)
        _check_contents(directory, overwrite, resume)


def commit(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the run in a folder that this process has claimed."""
    _refuse_foreign(folder, list(files))
    drafts = folder / DRAFTS
    try:
        with blaming(folder):
            drafts.mkdir()
        for name, content in files.items():
            with blaming(folder / name):
                (drafts / name).parent.mkdir(exist_ok=True)
                (drafts / name).write_bytes(content)
                sync(drafts / name)
        with blaming(folder):
            drafts.rename(folder / _COMMITTED)
    finally:
        shutil.rmtree(drafts, ignore_errors=True)
    try:
        _finish_commit(folder)
    except BaseException as error:
        _finish_commit(folder)  # the new run stands, so neither a passing fault nor Ctrl-C should leave it hidden
        if not isinstance(error, OSError):
            raise


def locate(folder: Path, name: str) -> Path:
    """Where a file of the current run is, even if its commit could not be finished."""
    committed = folder / _COMMITTED / name
    return committed if committed.exists() else folder / name


def recover(folder: Path) -> None:
    """Finish a commit that was cut short, unless the folder is read-only or its writer is still at work."""
    if (folder / _COMMITTED).exists():
        with suppress(OSError, InputError), lock_directory(folder):
            _finish_commit(folder)


def live_log(folder: Path) -> Path:
    """Where a network logs while it trains."""
    return folder / (_UNFINISHED_METRICS if (folder / MANIFEST).exists() else METRICS)


def read_attachments(directory: Path, names: Iterable[str]) -> dict[str, bytes]:
    """Read the report, logs and TensorBoard event files among `names`. Missing files are omitted."""
    paths = {name: locate(directory, name) for name in names if name in ATTACHMENTS or _EVENT_FILE.fullmatch(name)}
    return {name: path.read_bytes() for name, path in paths.items() if path.is_file()}


def new_event_files(folder: Path) -> list[str]:
    """TensorBoard's files of the run in progress."""
    names = {f"{TENSORBOARD}/{file.name}" for file in (folder / TENSORBOARD).glob(f"*{EVENTS_SUFFIX}")}
    return sorted(names - (_files_listed_in(folder / MANIFEST) or set()))


def _find_writable_ancestor(directory: Path) -> tuple[Path, list[Path]]:
    """Return `directory` or its nearest existing ancestor, and the missing directories below it, deepest first."""
    missing = [path for path in (directory.absolute(), *directory.absolute().parents) if not os.path.lexists(path)]
    nearest = missing[-1].parent if missing else directory
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so the run cannot go there.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not writable, so the run cannot go there.")
    return nearest, missing


def _finish_commit(folder: Path) -> None:
    """Each step can be repeated. While the files are mixed, the folder has no manifest."""
    committed = folder / _COMMITTED
    if not committed.exists():
        return
    if (committed / MANIFEST).exists():
        if (folder / MANIFEST).exists():
            (folder / MANIFEST).replace(committed / _OLD_MANIFEST)
        old_files = _files_listed_in(committed / _OLD_MANIFEST) or set()
        new_files = _files_listed_in(committed / MANIFEST) or set()
        for name in sorted((old_files | _unfinished_files(folder)) - new_files):
            (folder / name).unlink(missing_ok=True)
        _remove_if_empty(folder / TENSORBOARD)
        for name in [*sorted(new_files), MANIFEST]:
            if (committed / name).exists():
                with blaming(folder / name):
                    (folder / name).parent.mkdir(exist_ok=True)
                    (committed / name).replace(folder / name)
    (committed / _OLD_MANIFEST).unlink(missing_ok=True)
    _remove_if_empty(committed / TENSORBOARD)
    committed.rmdir()


def _check_contents(folder: Path, overwrite: bool, resume: bool) -> None:
    unfinished = _unfinished_files(folder)
    if (folder / MANIFEST).exists():
        _refuse_foreign(folder, [MANIFEST, CHECKPOINT, _UNFINISHED_METRICS, *ATTACHMENTS])
        if not overwrite and not (resume and CHECKPOINT in unfinished):
            raise InputError(f"{folder} already holds a finished run. Choose another folder, or pass --overwrite.")
    elif CHECKPOINT in unfinished:
        _refuse_foreign(folder, list(ATTACHMENTS))
        if not overwrite and not resume:
            raise InputError(
                f"{folder} holds an unfinished run. Pass --resume to go on, or --overwrite to start again."
            )
    else:
        names = {entry.name for entry in folder.iterdir() if not entry.name.startswith(".")}
        if others := sorted(names - unfinished - {TENSORBOARD}):
            raise InputError(f"{folder} holds other files ({listing(others, 3)}). Choose a new or empty folder.")


def _refuse_foreign(folder: Path, names: list[str]) -> None:
    listed = _files_listed_in(folder / MANIFEST)
    ours = _unfinished_files(folder) | (set() if listed is None else {MANIFEST, *listed})
    for name in names:
        if name not in ours and not _UNIQUELY_NAMED_FILE.fullmatch(name) and os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name} is damaged, or was not written by ondelet, so it is not replaced. "
                "Move it away, or choose another folder."
            )


def _files_listed_in(manifest: Path) -> set[str] | None:
    """None unless it is a run's manifest."""
    try:
        fields = json.loads(manifest.read_bytes())
        names = [fields["weights"], *([REPORT] if fields["format_version"] == 1 else fields["files"])]
    except (FileNotFoundError, IsADirectoryError, ValueError, KeyError, TypeError):
        return None
    return {name for name in names if isinstance(name, str) and _RUN_FILE.fullmatch(name)}


def _unfinished_files(folder: Path) -> set[str]:
    """A checkpoint and a log are known by their first bytes."""
    starts = {
        METRICS: rb'\Z|\{"step": \d+, "epoch": ',
        _UNFINISHED_METRICS: rb'\Z|\{"step": \d+, "epoch": ',
        CHECKPOINT: rb'.{8}\{"__metadata__":\{"(identity|position)":',
    }
    found = set()
    for name, start in starts.items():
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                if re.match(start, file.read(64), re.DOTALL):
                    found.add(name)
    return found


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
