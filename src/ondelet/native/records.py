"""Records that Python writes and kernels read, each declared once as a named tuple of 64-bit words."""

from functools import cache
from typing import Any

from ondelet.native.simd import Int

type Word = Any  # an int where Python writes the record, and an `Int` where a kernel reads it

WORD_BYTES = 8


def words(record: tuple[Any, ...]) -> list[int]:
    """The record as it lies in memory. It may hold other records."""
    flat = []
    for value in record:
        if isinstance(value, tuple):
            flat += words(value)
        else:
            flat.append(value)
    return flat


def read_record[Record: tuple[Any, ...]](kind: type[Record], address: Int) -> Record:
    """Emit the loads of the record at `address`. Those that a kernel does not use cost nothing."""
    values: list[Any] = []
    for name, inner in _fields(kind).items():
        place = address + field_offset(kind, name)
        values.append(read_record(inner, place) if inner else place.word(0))
    return kind(*values)


@cache
def record_bytes(kind: type) -> int:
    return sum(map(_field_bytes, _fields(kind).values()))


@cache
def field_offset(kind: type, name: str) -> int:
    """In bytes from the start of the record."""
    fields = _fields(kind)
    earlier = list(fields.values())[: list(fields).index(name)]
    return sum(map(_field_bytes, earlier))


def _fields(kind: type) -> dict[str, Any]:
    """Each field's name, with its own kind of record, or None if it is one word."""
    return {name: None if inner is Word else inner for name, inner in kind.__annotations__.items()}


def _field_bytes(inner: type | None) -> int:
    return record_bytes(inner) if inner else WORD_BYTES
