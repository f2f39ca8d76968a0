"""Arrays that may outgrow memory. They wait in the system's temporary folder, which TMPDIR moves."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from threading import Lock
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

MEMORY_BYTES = 2**29

Reader = Callable[[], NDArray[Any]]


class Spool:
    """An append-only file that stays in memory while it is small. Threads may share it."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self._lock = Lock()
        self.size = 0
        self.close = weakref.finalize(self, self._file.close)

    def append(self, array: NDArray[Any]) -> int:
        """Returns the offset of the array's first byte."""
        with self._lock:
            offset = self._file.seek(self.size)
            self._file.write(np.ascontiguousarray(array).data)
            self.size += array.nbytes
        return offset

    def read_into(self, array: NDArray[Any], offset: int) -> NDArray[Any]:
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(array.data)
        return array

    def keep(self, array: NDArray[Any]) -> Reader:
        """A function that gives a copy of `array` back."""
        offset, shape, dtype = self.append(array), array.shape, array.dtype
        return lambda: self.read_into(np.empty(shape, dtype), offset)

    def map_stream(
        self, stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, order: Literal["C", "F"]
    ) -> NDArray[Any]:
        """Copy the rest of `stream` to disk, and map it as a read-only array that outlives the spool."""
        self._file.rollover()
        offset = self._file.seek(self.size)
        shutil.copyfileobj(stream, self._file)
        self._file.flush()
        self.size = self._file.tell()
        return np.memmap(self._file, dtype, "r", offset, shape, order)
