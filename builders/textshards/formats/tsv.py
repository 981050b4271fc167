"""Tells whether the quotes in a tab-separated file are syntax, as from a spreadsheet, or text, as in GLUE.

The answer holds for the whole file, and the evidence may come anywhere in it. Pieces that read the same
either way pass at once. From the first that does not, they wait until the question is settled.
"""

import pickle
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from textshards.formats import limits, lines, quoting
from textshards.formats.base import PIECE_BYTES

TAB = b"\t"
_QUOTED_CELL = re.compile(rb'"(?<![^\t\n]")((?:[^"]++|"")*+)"(?=[\t\n])')
# Excel also quotes a cell for a comma or a semicolon.
_NEEDS_QUOTES = re.compile(rb'[,;"\n\t]|\A\Z')
_UNPROVEN = {
    True: "quotes around whole cells were removed; format='tsv_unquoted' keeps them",
    False: "quotes around whole cells were kept; format='csv' removes them",
}


def settle(
    pieces: Iterator[lines.Piece], width: int, header_quoted: bool, notes: list[tuple[str, int]]
) -> Iterator[tuple[lines.Piece, bool]]:
    """Yields the data pieces of a file of `width` columns, cut at row ends, and whether to unquote each.

    Where the file allows both readings, adds (the choice made, line 1) to `notes`.
    """
    evidence = _Evidence(width, header_quoted)
    with tempfile.SpooledTemporaryFile(8 * PIECE_BYTES) as spool:
        held, quoted = 0, None
        for piece in pieces:
            quoted = evidence.weigh(piece.data)
            if quoted is None and not evidence.cells_open:
                yield piece, False
                continue
            pickle.dump(piece, spool)
            held += 1
            if quoted is not None:
                break
        if quoted is None:
            quoted = evidence.verdict()
            telling = evidence.bare_quote or evidence.rest or (evidence.doubled and not evidence.merges)
            if held and not header_quoted and not telling:
                notes.append((_UNPROVEN[quoted], 1))
        spool.seek(0)
        rest: Iterator[lines.Piece] = chain((pickle.load(spool) for _ in range(held)), pieces)
        if quoted:
            hint = "a quote is not closed. If quotes are ordinary text here, pass format='tsv_unquoted'"
            rest = lines.regroup(rest, partial(quoting.whole_rows, separator=TAB), hint)
        yield from ((piece, quoted) for piece in rest)


class _Evidence:
    def __init__(self, width: int, header_quoted: bool) -> None:
        self.width = width
        self.header_quoted = header_quoted
        self.rest = b""  # a row whose quote is still open
        self.cells_open = False  # some cell starts with a quote
        self.bare_quote = False  # a quote inside an unquoted cell, which no writer that quotes leaves
        self.merges = False  # quotes pair up around the ends of what may be whole rows
        self.doubled = self.needless = False
        self.rows = self.quoted_cells = 0

    def weigh(self, data: bytes) -> bool | None:
        """Takes the next lines. Returns whether the file is quoted, once that is certain."""
        if not self.rest and b'"' not in data:
            self.rows += lines.count(data)
            return None
        data = self.rest + data
        text = np.frombuffer(data, np.uint8)
        before = text[np.flatnonzero(text == 34) - 1]
        if not ((before == 9) | (before == 10)).any():
            self.bare_quote = True
            return None
        self.cells_open = True
        end = quoting.whole_rows(data, TAB)
        data, self.rest = data[:end], data[end:]
        if len(self.rest) > limits.RECORD_BYTES:
            return False
        if not data:
            return None
        quotes = quoting.regular_quotes(data, TAB)
        literal_misfits = self._misfits(data, np.zeros(0, np.intp))
        if quotes is None:
            self.bare_quote = True
            if not literal_misfits and not self.header_quoted:
                return False
            rows = quoting.rows(data, TAB, True)
            quoted_misfits = sum(cells is None or self._misfit(cells) for _, cells in rows)
        else:
            quoted_misfits = self._misfits(data, quotes)
        if quoted_misfits > literal_misfits:
            return False
        if quoted_misfits < literal_misfits and quoted_misfits + self._swallowed(data) < literal_misfits:
            return True
        self._weigh_cells(data)
        return None

    def _swallowed(self, data: bytes) -> int:
        """The lines that quoting would merge although the first and the last of them are whole rows."""
        merged = (row[:-1].split(b"\n") for row, _ in quoting.rows(data, TAB, True) if row.count(b"\n") > 1)
        return sum(
            len(row) for row in merged if row[0].count(TAB) == row[-1].count(TAB) == self.width - 1 > 0
        )

    def _weigh_cells(self, data: bytes) -> None:
        """Both readings give rows of the right width, so it is down to what the quotes enclose."""
        cells = _QUOTED_CELL.findall(data)
        joined = b"".join(cells)
        self.merges |= b"\n" in joined and TAB in joined
        self.doubled |= b'"' in joined
        self.needless = self.needless or not all(map(_NEEDS_QUOTES.search, cells))
        self.rows += lines.count(data)
        self.quoted_cells += len(cells)

    def verdict(self) -> bool:
        """Whether a file that ends without proof is quoted: if some writer would have quoted it like this."""
        if self.header_quoted:
            return True
        if self.rest or self.bare_quote or self.merges:
            return False
        return self.doubled or not self.needless or self.quoted_cells >= max(self.rows, 2)

    def _misfit(self, cells: list[bytes]) -> bool:
        return any(cells if len(cells) < self.width else cells[self.width :])

    def _misfits(self, data: bytes, quotes: np.ndarray) -> int:
        """The number of rows with too few or too many cells. Empty rows and empty last cells are fine."""
        ends, tabs = lines.ends(data), np.flatnonzero(np.frombuffer(data, np.uint8) == 9)
        if len(quotes):
            ends, tabs = ends[quoting.unquoted(ends, quotes)], tabs[quoting.unquoted(tabs, quotes)]
        following = np.searchsorted(tabs, ends)  # for each row, the index of the first tab after it
        extra = np.diff(following, prepend=0) + 1 - self.width
        short = (extra < 0) & (np.diff(ends, prepend=-1) > extra + self.width)
        long = np.flatnonzero(extra > 0)
        filled = ends[long] - tabs[following[long] - extra[long]] > extra[long]
        return int(np.count_nonzero(short) + np.count_nonzero(filled))
