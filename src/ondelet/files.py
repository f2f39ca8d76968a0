"""Write a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ondelet.errors import InputError


def check_new_file(file: Path, overwrite: bool) -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder; name a file.")
    if file.exists() and not overwrite:
        raise InputError(f"{file} already exists. Choose another name, or pass --overwrite.")


@contextmanager
def replacing(file: Path, draft_folder: Path | None = None) -> Iterator[Path]:
    """A path to write to, which takes the place of `file` once the block has ended well."""
    # Not mkdtemp: on Windows it spins where it may not write, and what it holds is private to its owner.
    draft_folder = draft_folder or file.parent / f".writing-{secrets.token_hex(8)}"
    draft = draft_folder / file.name
    try:
        with blaming(file):
            draft_folder.mkdir(parents=True)
            yield draft
            sync(draft)
            draft.replace(file)
    finally:
        shutil.rmtree(draft_folder, ignore_errors=True)


def sync(file: Path) -> None:
    """Wait until the file is on the disk, so that a power cut cannot leave it empty under its final name."""
    with file.open("r+b") as written:
        try:
            os.fsync(written.fileno())
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):  # a file system without fsync
                raise


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    """An error of the system names the file that the user knows, rather than a draft or nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is not None:
            error.filename, error.filename2 = os.fspath(file), None
        raise
