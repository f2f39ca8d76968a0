"""The error that blames the input rather than the program, and pieces of its messages."""

import traceback
from collections.abc import Sequence


class InputError(ValueError):
    """A value, file or folder that cannot be used. The message names the cause and the remedy.

    The command line prints it without a traceback, and exits with 1.

    Examples:
        >>> import ondelet
        >>> try:
        ...     ondelet.load("nowhere")
        ... except ondelet.InputError as error:
        ...     print(error)
        nowhere does not exist.
    """


class MissingExtraError(InputError):
    """The input is fine, but a package that it needs is not installed."""


def missing_extra(what: str, extra: str) -> InputError:
    return MissingExtraError(f"{what} needs ondelet's '{extra}' extra; in its folder, run: pip install '.[{extra}]'")


def require_positive(**flags: float | None) -> None:
    for name, value in flags.items():
        if value is not None and not 0 < value < float("inf"):
            raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}.")


def format_cause(error: BaseException, max_length: int = 200) -> str:
    """A library's error message on one line, or its type and location if it has no message."""
    if message := " ".join(str(error).split()):
        return message[:max_length]
    frames = traceback.extract_tb(error.__traceback__)
    source_lines = [frame.line for frame in frames if frame.line and frame.name != "_assert"]  # torch._assert
    return f"{type(error).__name__} at `{source_lines[-1]}`" if source_lines else type(error).__name__


def listing(items: Sequence[object], most: int = 5) -> str:
    """'a, b, c and 7 more'"""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def indented_examples(lines: Sequence[str], most: int = 8) -> str:
    """The first few lines, each on a line of its own, and a count of the rest."""
    shown = list(lines[:most])
    if len(lines) > most:
        shown.append(f"and {len(lines) - most:,} more")
    return "".join(f"\n  {line}" for line in shown)


def counted(count: int, noun: str) -> str:
    """'1 image', '1,200 images', '3 classes'"""
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"
