"""Let one process at a time write to a directory."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ondelet.errors import InputError

_LOCK_FILE = ".ondelet-lock"
_SOFT_LOCK_FILE = ".ondelet-soft-lock"  # a leftover native lock file names no process, and would block forever
_STALE_LOCK_TIMEOUT = 0.2  # seconds; filelock removes a dead process's lock file on one attempt, and locks on the next


def lock_directory(directory: Path) -> AbstractContextManager[None]:
    """Lock `directory`, or raise `InputError` if another process has. No file remains afterwards."""
    if _supports_native_locks(directory):
        return _hold_native_lock(directory / _LOCK_FILE)
    return _hold_soft_lock(directory / _SOFT_LOCK_FILE)


def _supports_native_locks(directory: Path) -> bool:
    """Lustre, NFS, SMB and FUSE mounts can each lack flock, and report that with a different errno."""
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=directory, prefix=_LOCK_FILE) as probe:
        try:
            fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


@contextmanager
def _hold_native_lock(lock_file: Path) -> Iterator[None]:
    """The operating system releases this lock when its process ends."""
    from filelock import FileLock, Timeout

    lock_file.touch()
    try:
        inode = lock_file.stat().st_ino
        lock = FileLock(lock_file)
        lock.acquire(blocking=False)
        if lock_file.stat().st_ino != inode:  # the previous holder unlinked it, and another process has the new file
            lock.release()
            raise Timeout(str(lock_file))
    except (Timeout, FileNotFoundError):
        raise InputError(f"Another process is writing a run to {lock_file.parent}; choose another directory.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot unlink an open file; there, release() does
            lock_file.unlink()
        with suppress(OSError):
            lock.release()


@contextmanager
def _hold_soft_lock(lock_file: Path) -> Iterator[None]:
    """The file's existence is the lock. It names its process, so a stale lock from this host is detected."""
    from filelock import SoftFileLock, Timeout

    lock = SoftFileLock(lock_file)
    try:
        lock.acquire(timeout=_STALE_LOCK_TIMEOUT)
    except Timeout:
        raise InputError(
            f"Another process is writing a run to {lock_file.parent}; choose another directory. "
            f"If that process was killed on another host, delete {lock_file}."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock.release()
