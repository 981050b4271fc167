"""GloVe, word2vec and fastText text files: a word and its numbers on each line, perhaps under a header."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from textshards.arrays.arrow import from_arrow
from textshards.errors import InputError
from textshards.formats.base import Source
from textshards.formats.sources import members
from textshards.tally import Tally
from textshards.text import words
from textshards.text.base import Files

BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 1 << 20

_NUMBER = re.compile(rb"[-+]?((\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_FRACTION = re.compile(rb"[-+]?\d*\.\d+(e[-+]?\d+)?", re.IGNORECASE)

Line = tuple[int, bytes]  # its number, and its content without trailing whitespace


def read_vectors(source: Source, vocab_size: int | None, tally: Tally) -> Files:
    """The vocabulary and matrix of the first `vocab_size - 2` distinct words. Reads no further than that."""
    found = members(source)
    member = next(found)
    with member.open() as stream:
        table = _Table(member.name, tally)
        table.fill(
            _lines(stream, member.name), None if vocab_size is None else vocab_size - len(words.RESERVED)
        )
    if other := next(found, None):
        raise InputError(
            f"holds several files, such as {member.path} and {other.path}: name one",
            source.name or source.path,
        )
    # `getvalue` hands over the buffer without a copy.
    return {
        **words.store(list(table.words), dimensions=table.width),
        words.MATRIX_FILE: table.matrix.getvalue(),
    }


def _lines(stream: IO[bytes], name: str) -> Iterator[Line]:
    text = io.TextIOWrapper(stream, "latin-1")  # for its line ends alone: Latin-1 keeps every byte
    for number in itertools.count(1):
        line = text.readline(MAX_LINE_BYTES).encode("latin-1")
        if not line:
            return
        if len(line) == MAX_LINE_BYTES:
            raise InputError(
                f"a line has at most {MAX_LINE_BYTES:,} bytes in a text file of vectors", name, number
            )
        if line := line.removeprefix(codecs.BOM_UTF8 if number == 1 else b"").rstrip():
            yield number, line.replace(b"\t", b" ")


class _Table:
    def __init__(self, name: str, tally: Tally) -> None:
        self.name, self.tally = name, tally
        self.words: dict[str, None] = {}
        self.matrix = io.BytesIO()
        self.width = 0

    def fill(self, lines: Iterator[Line], limit: int | None) -> None:
        head = list(itertools.islice(lines, 2))
        declared = self._read_header(head)
        self.matrix.write(bytes(4 * self.width * len(words.RESERVED)))
        lines = itertools.chain(head[declared is not None :], lines)
        step, seen = max(1, BLOCK_BYTES // (10 * self.width)), 0
        while limit is None or len(self.words) < limit:
            block = list(
                itertools.islice(lines, step if limit is None else min(step, limit - len(self.words)))
            )
            if not block:
                if declared is not None and seen < declared:
                    cause = f"the header announces {declared:,} vectors but the file ends after {seen:,}"
                    raise InputError(cause, self.name, head[0][0])
                break
            seen += len(block)
            self._add(block)
        if not self.words:
            raise InputError("holds no word vectors", self.name)

    def _read_header(self, head: list[Line]) -> int | None:
        """Sets the width. Returns the number of vectors if a header gives it."""
        if not head:
            raise InputError("holds no word vectors", self.name)
        fields = head[0][1].split()
        if len(fields) == 2 and all(map(bytes.isdigit, fields)) and int(fields[1]):
            self.width = int(fields[1])
            if self.width < MAX_LINE_BYTES // 2:
                return int(fields[0])
        self.width = len(list(itertools.takewhile(_NUMBER.fullmatch, reversed(fields[1:]))))
        if not self.width:
            cause = "expected a word and its numbers, parted by spaces, as in GloVe or word2vec text"
            raise InputError(cause, self.name, head[0][0])
        return None

    def _add(self, block: list[Line]) -> None:
        try:
            names, lines = zip(*(self._split(line) for _, line in block), strict=True)
            rows = _numbers(lines, self.width)
        except ValueError as error:
            if len(block) == 1:
                number, line = block[0]
                cause = self._fault(line) or str(error)
                self.tally.reject("malformed word vector", InputError(cause, self.name, number))
            else:
                self._add(block[: len(block) // 2])
                self._add(block[len(block) // 2 :])
            return
        fresh = []
        for n, word in enumerate(names):
            if word in self.words:
                self.tally.add("noted", "repeated words in the vector file keep their first vector", [word])
            else:
                self.words[word] = None
                fresh.append(n)
        self.matrix.write(rows[fresh].tobytes())

    def _split(self, line: bytes) -> tuple[str, bytes]:
        """The word, and a line of one field and the numbers, parted by single spaces."""
        if line.count(b" ") == self.width and not line.startswith(b" "):
            return line[: line.index(b" ")].decode(), line
        word, *fields = line.strip().rsplit(None, self.width)
        if b" " in word:
            # "route 66" may be a word, unless the vector is of whole numbers too. "route 0.25" is not.
            extra = _FRACTION if any(map(_FRACTION.fullmatch, fields)) else _NUMBER
            if extra.fullmatch(word.split()[-1]):
                raise ValueError(f"expected a word and {self.width} numbers, got more")
        return word.decode(), b" ".join([b"_", *fields])

    def _fault(self, line: bytes) -> str | None:
        word, *fields = line.rsplit(None, self.width)
        if b"\0" in line:
            return "this is not text; save binary vectors in the text format"
        if word.decode(errors="ignore").encode() != word:
            return "the word is not UTF-8 text"
        if len(fields) < self.width:
            return f"expected a word and {self.width} numbers, got {len(fields)}"
        for field in fields:
            try:
                _numbers([b"_ " + field], 1)
            except ValueError:
                bad = field[:30].decode(errors="replace")
                return f"expected {self.width} finite numbers after the word, got {bad!r}"
        return None


def _numbers(lines: Sequence[bytes], width: int) -> np.ndarray:
    """float32 [lines, width], from all fields but the first. Raises ValueError unless all are finite."""
    names = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        pa.py_buffer(b"\n".join(lines)),
        pyarrow.csv.ReadOptions(column_names=["word", *names], block_size=2 * MAX_LINE_BYTES),
        pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.float32()), include_columns=names, null_values=[]
        ),
    )
    chunks = [from_arrow(chunk, np.float32) for column in table.columns for chunk in column.chunks]
    values = np.concatenate(chunks).reshape(width, len(lines)).T
    if not np.isfinite(values).all():
        raise ValueError("a number is not finite")
    return values
