"""Write an .npz file whose first array is too large for memory, while the rest of that array is computed."""

import io
import os
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ondelet.threads import map_in_threads


class StreamedArray(NamedTuple):
    name: str
    shape: tuple[int, ...]
    batches: Iterable[NDArray[np.float32]]  # along the first axis


def write_npz(
    path: Path, first: StreamedArray, others: Mapping[str, NDArray[Any]], advance: Callable[[float], None]
) -> None:
    """`advance` is told the length of each batch once that is on the disk."""
    with path.open("wb") as file:
        member = _StoredMember(file, f"{first.name}.npy")
        member.append(_npy_header(first.shape))
        for count in map_in_threads(member.append, first.batches, ahead=1, threads=1):
            advance(count)
        member.finish()
        with zipfile.ZipFile(file, "w") as archive:
            archive.filelist.append(member.info)
            for name, values in others.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                    npy.write_array(stream, values, allow_pickle=False)


class _StoredMember:
    """An archive's first member, uncompressed. zipfile's own checksum would take five times as long."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.file, self.info = file, zipfile.ZipInfo(name)
        self.info.header_offset = self.info.CRC = 0
        self.info.external_attr = 0o600 << 16  # the permissions that zipfile gives
        file.write(self.info.FileHeader(zip64=True))

    def append(self, values: NDArray[Any]) -> int:
        from imagecodecs import zlibng_crc32  # imported on use, as GPU images lack it

        data = np.ascontiguousarray(values).data.cast("B")
        self.info.CRC = zlibng_crc32(data, self.info.CRC)
        self.info.file_size += self.file.write(data)
        os.fsync(self.file.fileno())  # now, rather than all at the end with nothing left to compute
        return len(values)

    def finish(self) -> None:
        self.info.compress_size = self.info.file_size
        self.file.seek(0)
        self.file.write(self.info.FileHeader(zip64=True))
        self.file.seek(0, os.SEEK_END)


def _npy_header(shape: tuple[int, ...]) -> NDArray[np.uint8]:
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape})
    return np.frombuffer(header.getvalue(), np.uint8)
