"""The framing of TFRecord files: each record's size, its bytes, and a checksum of both."""

import functools
import struct
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from textshards.errors import InputError
from textshards.formats import limits
from textshards.formats.base import PIECE_BYTES, Member

FRAME_HEAD = 12  # bytes before each record
FRAME_TAIL = 4


class RecordError(InputError):
    """An error in a TFRecord file, whose `line` is the number of a record, from 1."""

    @property
    def place(self) -> str:
        return f"{self.file}, record {self.line}"


class Piece(NamedTuple):
    file: str
    first: int  # the number of its first record
    records: list[bytes]
    checksums: bytes

    def damaged(self) -> np.ndarray:
        """bool: the records whose bytes do not have their checksum."""
        return checksums(self.records) != np.frombuffer(self.checksums, "<u4")


def cut(member: Member) -> Iterator[Piece]:
    """A wrong size is never skipped, since nothing after it can be found."""
    first, records, tails, total = 1, list[bytes](), list[bytes](), 0
    with member.open() as stream:
        read = stream.read
        for number in count(1):
            if not (head := read(FRAME_HEAD)):
                break
            size = int.from_bytes(head[:8], "little")
            if head != frame_head(size) or size > limits.RECORD_BYTES:
                raise RecordError(_complaint(head, size, number), member.name, number)
            records.append(read(size))
            tails.append(tail := read(FRAME_TAIL))
            if len(tail) < FRAME_TAIL:
                raise RecordError(_CUT_SHORT, member.name, number)
            if (total := total + FRAME_HEAD + size) >= PIECE_BYTES:
                yield Piece(member.name, first, records, b"".join(tails))
                first, records, tails, total = number + 1, [], [], 0
    if records:
        yield Piece(member.name, first, records, b"".join(tails))


@functools.lru_cache(maxsize=1 << 16)
def frame_head(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + struct.pack("<I", _masked(google_crc32c.value(length)))


def checksums(records: list[bytes]) -> np.ndarray:
    """uint32: what follows each record in a file."""
    return _masked(np.fromiter(map(google_crc32c.value, records), np.uint32, len(records)))


def _masked(checksum: Any) -> Any:
    return (checksum >> 15 | checksum << 17) + 0xA282EAD8 & 0xFFFFFFFF


_CUT_SHORT = "the file ends within this record; the copy is incomplete, or the writer was not closed"


def _complaint(head: bytes, size: int, number: int) -> str:
    if head == frame_head(size):
        return limits.too_long("the record", limits.RECORD_BYTES, "").cause
    if number == 1:
        return "this is not a TFRecord file, plain or gzipped"
    return _CUT_SHORT if len(head) < FRAME_HEAD else "the record's size is damaged: its checksum is wrong"
