"""Byte streams that are read once: looking ahead in one, and inflating one within the limits."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from isal import igzip, isal_zlib

from textshards.errors import InputError
from textshards.formats import limits
from textshards.formats.base import Member

GZIP_MAGIC = b"\x1f\x8b\x08"
# Small enough to stay in the processor's cache from inflating to copying.
CHUNK_BYTES = 256 << 10


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


def from_chunks(chunks: Iterator[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Chunks(chunks))


def to_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    with stream:
        while chunk := stream.read(CHUNK_BYTES):
            yield chunk


def take(stream: IO[bytes], size: int, name: str) -> Iterator[bytes]:
    """Yields the next `size` bytes of an archive."""
    while size:
        chunk = stream.read(min(size, CHUNK_BYTES))
        if not chunk:
            raise cut_short(name)
        size -= len(chunk)
        yield chunk


def read_whole(stream: IO[bytes], name: str) -> bytes:
    """Reads and closes a file that is one text."""
    with stream:
        # Asking for the limit at once would allocate that much for every file.
        text = stream.read(1 << 16)
        if len(text) == 1 << 16:
            text += stream.read(limits.RECORD_BYTES)
    if len(text) > limits.RECORD_BYTES:
        raise limits.too_long("the text", limits.RECORD_BYTES, name)
    return text


def cut_short(name: str) -> InputError:
    return InputError("it ends too early; the download or copy is incomplete", name)


def look(stream: IO[bytes], size: int) -> tuple[bytes, IO[bytes]]:
    """Returns the first `size` bytes of a fresh stream, and a stream that still begins with them."""
    start = stream.read(size)
    if stream.seekable():
        stream.seek(0)
        return start, stream
    return start, from_chunks(chain([start], to_chunks(stream)))


def peek(member: Member, size: int) -> tuple[bytes, Member]:
    """Opens a member. Returns its first `size` bytes, and a member to read in its place."""
    start, stream = look(member.open(), size)
    return start, member._replace(open=lambda: stream)


def inflate(stream: IO[bytes], stored_size: int, name: str) -> Iterator[bytes]:
    """Yields the content of a gzip stream, and checks its CRC at the end."""
    total = 0
    try:
        with stream, igzip.IGzipFile(fileobj=stream, mode="rb") as content:
            while chunk := content.read(CHUNK_BYTES):
                total += len(chunk)
                limits.check_decompressed(total, stored_size, name)
                yield chunk
    except EOFError:
        raise cut_short(name) from None
    except (igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(f"its compressed data is damaged ({error})", name) from None


def decompressed(stream: IO[bytes], stored_size: int, name: str) -> IO[bytes]:
    """The content of a fresh stream, whether it is gzipped or not."""
    start, stream = look(stream, len(GZIP_MAGIC))
    return from_chunks(inflate(stream, stored_size, name)) if start == GZIP_MAGIC else stream
