"""CSV and TSV. Arrow reads the pieces that are regular; the others are read row by row."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from textshards.errors import InputError
from textshards.formats import columns, header_row, lines, quoting, tsv
from textshards.formats.base import Member
from textshards.formats.fields import Choice, Wanted, normal
from textshards.tally import Tally

Cells = tuple[dict[int, pa.Array], Sequence[int] | np.ndarray]  # the chosen columns, and each row's line


class Piece(NamedTuple):
    text: lines.Piece
    choices: list[Choice]
    header: header_row.HeaderRow
    quoted: bool
    notes: list[tuple[str, int]]  # (reason, line) of what `cut` found

    @property
    def file(self) -> str:
        return self.text.file

    def read(self, tally: Tally) -> Cells:
        for reason, line in self.notes:
            tally.add("noted", reason, [f"{self.file}, line {line}"])
        positions = sorted({at for choice in self.choices for at in choice.positions})
        cells, numbers = _read_regular(self, positions) or _read_rows(self, positions, tally)
        if self.header.spaced:
            cells |= {at: pc.utf8_ltrim(column, " ") for at, column in cells.items() if at}
        return cells, numbers


def cut(member: Member, wanted: Wanted, format: str | None, size: int) -> Iterator[Piece]:
    pieces = lines.cut(member, size=size)
    data = b""
    for piece in pieces:
        data += piece.data
        if len(data) >= 1 << 16:
            break
    is_csv = format == "csv" or (not format and member.path.lower().removesuffix(".gz").endswith(".csv"))
    separators = b",;\t|" if is_csv else b"\t" if format else b"\t,;|"
    header = header_row.find(lines.Piece(data, member.name, 1), wanted, separators)
    choices = wanted.choose(header.headers, member.name, header.line)
    first = lines.Piece(data[header.end :], member.name, 1 + data.count(b"\n", 0, header.end))
    pieces = chain([first] if first.data else [], pieces)
    notes = [("lines above the header row", line) for line in header.titles]
    settled: Iterator[tuple[lines.Piece, bool]]
    if format == "tsv_unquoted":
        settled = ((piece, False) for piece in pieces)
    elif header.separator == tsv.TAB and format != "csv":
        settled = tsv.settle(pieces, _width(header.headers, choices), header.quoted, notes)
    else:
        boundary = partial(quoting.whole_rows, separator=header.separator)
        settled = ((piece, True) for piece in lines.regroup(pieces, boundary, "a quote is not closed"))
    filled = False
    for piece, quoted in settled:
        yield Piece(piece, choices, header, quoted, notes.copy())
        notes.clear()
        filled = filled or not quoting.is_blank(piece.data)
    if not filled:
        raise InputError("it has a header but no rows", member.name)


def _read_regular(piece: Piece, positions: list[int]) -> Cells | None:
    """Reads a piece in which every row is a sound data row, or returns None."""
    data, headers = piece.text.data, piece.header.headers
    quotes = quoting.regular_quotes(data, piece.header.separator) if piece.quoted else np.zeros(0, np.intp)
    # Arrow would end a row at a lone CR, and drop a BOM at the start.
    if quotes is None or len(quotes) % 2 or b"\r" in data or data[:1] == b"\xef" or not lines.is_utf8(data):
        return None
    unnamed = range(_width(headers, piece.choices), len(headers))
    names = [str(at) for at in (*positions, *unnamed)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(len(headers)))), use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=piece.header.separator.decode(),
                quote_char='"' if len(quotes) else False,
                newlines_in_values=bool(len(quotes)),
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    cells = {int(name): table[name].combine_chunks() for name in names}
    if any(pc.max(pc.binary_length(cells.pop(at))).as_py() for at in unnamed):
        return None
    # An empty row or a repeated header shows in every column, so one clean column rules both out.
    if all(_has_blank_or(cells[at], headers[at]) for at in positions):
        return None
    if len(table) == lines.count(data):
        return cells, range(piece.text.first_line, piece.text.first_line + len(table))
    last_lines = np.flatnonzero(quoting.unquoted(lines.ends(data), quotes))
    return cells, piece.text.first_line + np.concatenate([[0], last_lines[:-1] + 1])


def _has_blank_or(column: pa.Array, header: str) -> bool:
    """Whether a cell may be empty or spell `header`, in any way that `normal` allows."""
    gap = r'[\s\v\pZ_\-\x{feff}"]*'
    spelled = "".join(rf"\x{{{ord(char):x}}}{gap}" for char in normal(header))
    return pc.any(pc.match_substring_regex(column, f"^{gap}({spelled})?$", ignore_case=True)).as_py()


def _width(headers: list[str], choices: list[Choice]) -> int:
    """The number of columns, without the unnamed ones that spreadsheets leave at the end."""
    named = [at for at, header in enumerate(headers) if header] or [len(headers) - 1]
    return max(*named, *(at for choice in choices for at in choice.positions)) + 1


def _read_rows(piece: Piece, positions: list[int], tally: Tally) -> Cells:
    data, file, following = piece.text
    width, checked = _width(piece.header.headers, piece.choices), lines.is_utf8(data)
    header = [normal(each) for each in piece.header.headers[:width]]
    probe = positions[0]
    longest_header = 2 * len(piece.header.headers[probe].encode()) + 8
    kept, numbers = [], []
    for row, cells in quoting.rows(data, piece.header.separator, piece.quoted):
        line, following = following, following + row.count(b"\n")
        if cells is None:
            cause = 'a cell opens a quote that does not close at its end; a quote inside is written ""'
            tally.reject("a quote is not closed", InputError(cause, file, line))
        elif not b"".join(cells).replace(b"\xc2\xa0", b"").strip():
            tally.add("noted", "empty rows", [f"{file}, line {line}"])
        elif len(cells) < width or (len(cells) > width and b"".join(cells[width:]).strip()):
            tally.reject("wrong number of columns", InputError(_misfit(piece, len(cells), width), file, line))
        elif (
            len(cells[probe]) < longest_header
            and _header_name(cells[probe]) == header[probe]
            and list(map(_header_name, cells[:width])) == header
        ):
            tally.add("noted", "repeated header rows", [f"{file}, line {line}"])
        else:
            try:
                if not checked:
                    lines.decode(row, file, line)
                kept.append(cells)
                numbers.append(line)
            except InputError as error:
                tally.reject("not UTF-8", error)
    return {at: columns.utf8_strings([cells[at] for cells in kept]) for at in positions}, numbers


def _header_name(cell: bytes) -> str:
    return normal(cell.decode(errors="replace")).strip('"')


def _misfit(piece: Piece, count: int, width: int) -> str:
    model = "the header" if any(piece.header.headers) else "the first row"
    cause = f"the row has {count} column{'s' * (count > 1)}, but {model} has {width}"
    return (
        f"{cause}; a cell that holds {piece.header.separator.decode()!r} needs quotes"
        if count > width
        else cause
    )
