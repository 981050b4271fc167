"""Finds the separator and the header row of delimited text, by where the wanted fields are named."""

import re
from statistics import mode
from typing import NamedTuple

from textshards.errors import InputError
from textshards.formats import lines, quoting
from textshards.formats.fields import Wanted

# How many rows, empty ones aside, are searched for the header.
SEARCHED_ROWS = 30
_DECLARED = re.compile(rb'\s*"?sep=([\t!#-~])"?[,;\t]*\n', re.IGNORECASE)


class HeaderRow(NamedTuple):
    separator: bytes
    headers: list[str]  # empty strings if the file has no header row
    line: int
    end: int  # where the data begins
    quoted: bool  # whether the header row has quoted cells
    spaced: bool  # whether a space follows each separator, as in a typed file
    titles: list[int]  # the lines above it that are not empty


def find(piece: lines.Piece, wanted: Wanted, separators: bytes) -> HeaderRow:
    """Reads the start of a file. `separators` are those it may have, the likeliest first."""
    start = 0
    if declared := _DECLARED.match(piece.data):
        separators, start = declared[1], declared.end()
    options = [_rows(piece, start, bytes([separator])) for separator in separators]
    options = [rows for rows in options if rows]
    if not options:
        raise InputError("it has no rows", piece.file)
    named = [
        (score, -row.line, row)
        for rows in options
        for at, row in enumerate(rows)
        if (score := wanted.score(row.headers)) and _may_be_header(row, score, rows[:at], wanted)
    ]
    if named:
        row = max(named, key=lambda each: each[:2])[2]
        lines.decode(piece.data[: row.end].rsplit(b"\n", 2)[-2], piece.file, row.line)
        return row
    # No row names a field, so take the separator that splits the rows most evenly.
    rows = max(options, key=lambda rows: _evenness(rows, max(wanted.numbers, default=1) + 1))
    if wanted.numbers:
        # A stray quote can spoil the first row, so the commonest width counts.
        width = mode(len(row.headers) for row in rows)
        return rows[0]._replace(headers=[""] * width, end=start, quoted=False)
    return next((row for row in rows if _filled(row) > 1), rows[0])


def _rows(piece: lines.Piece, start: int, separator: bytes) -> list[HeaderRow]:
    """The first rows that are not empty, each as if it were the header."""

    found: list[HeaderRow] = []
    line, end = 1 + piece.data.count(b"\n", 0, start), start
    for row, cells in quoting.rows(piece.data, separator, True, start):
        end += len(row)
        if not quoting.is_blank(row):
            headers = [cell.decode(errors="replace").strip() for cell in cells or [row]]
            quoted = cells is not None and b'"' in row and cells != row[:-1].split(separator)
            spaced = separator != b"\t" and 0 < row.count(separator) == row.count(separator + b" ")
            found.append(HeaderRow(separator, headers, line, end, quoted, spaced, [at.line for at in found]))
            if len(found) == SEARCHED_ROWS:
                break
        line += row.count(b"\n")
    return found


def _filled(row: HeaderRow) -> int:
    return sum(map(bool, row.headers))


def _may_be_header(row: HeaderRow, score: int, above: list[HeaderRow], wanted: Wanted) -> bool:
    """One cell that reads "text" or "class" does not make a data row the header, and all above it titles."""
    if score > 1:
        return True
    return not wanted.numbers and all(_filled(title) < max(2, _filled(row)) for title in above)


def _evenness(rows: list[HeaderRow], least_width: int) -> int:
    widths = [len(row.headers) for row in rows if len(row.headers) >= least_width]
    return max(map(widths.count, widths), default=0)
