"""Progress bars and notices. They go to standard error, and only inside `reporting()`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

_ENABLED = ContextVar("reporting", default=False)
_LOG_SECONDS = 10  # between lines, where there is no terminal to redraw


@contextmanager
def reporting(enabled: bool = True) -> Iterator[None]:
    token = _ENABLED.set(enabled)
    try:
        yield
    finally:
        _ENABLED.reset(token)


def is_reporting() -> bool:
    return _ENABLED.get()


def notice(text: str) -> None:
    """Something that the user should know even when progress is off."""
    print(f"Note: {printable(text)}", file=sys.stderr)


def printable(text: str) -> str:
    """File and class names cannot move the cursor or recolour the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount just done. Steps inside it stay quiet."""
    if not _ENABLED.get():
        yield lambda _: None
        return
    with reporting(False), (_bar if sys.stderr.isatty() else _log)(description, total) as advance:
        yield advance


@contextmanager
def _bar(description: str, total: float) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.advance(task, done)


@contextmanager
def _log(description: str, total: float) -> Iterator[Callable[[float], None]]:
    start = last = time.monotonic()
    completed = 0.0

    def advance(done: float) -> None:
        nonlocal last, completed
        completed += done
        if completed and time.monotonic() - last > _LOG_SECONDS:
            last = time.monotonic()
            left = timedelta(seconds=round((last - start) * max(total / completed - 1, 0)))
            print(f"{description}: {completed / total:.0%}, {left} left", file=sys.stderr)

    print(f"{description}...", file=sys.stderr)
    yield advance
