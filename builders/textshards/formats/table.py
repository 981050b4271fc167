"""Tables as people save them: CSV, TSV, JSON Lines, a JSON array of objects, or Parquet."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from textshards.errors import InputError, OptionError
from textshards.formats import columns, delimited, json_table, lines, parquet, streams
from textshards.formats.base import PIECE_BYTES, Member
from textshards.formats.fields import PAIR_FIELDS, TEXT_FIELDS, Choice, Columns, Field, Wanted
from textshards.tally import EXAMPLES_KEPT, Tally

__all__ = ["FORMATS", "PAIR_FIELDS", "TEXT_FIELDS", "Field", "Table"]

FORMATS = ("csv", "tsv", "tsv_unquoted", "jsonl", "json", "parquet")

Piece = delimited.Piece | json_table.Piece | parquet.Piece

_ARRAY = re.compile(rb"\s*\[\s*(?:\{|\]\s*\Z)")
_OBJECT = re.compile(rb'\s*\{\s*["}]')
_OBJECT_LINE = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\S")
_ARRAY_KEY = re.compile(rb'"(?:%b)"\s*:\s*\[\s*\{' % "|".join(json_table.ARRAY_KEYS).encode())


class Table:
    """Reads `fields` from tables. `columns` maps fields to headers; `format` is told from each file if None.

    `parse` returns an Arrow table with a string column, without nulls, for each field that the file has,
    and the columns `file` and `line`. A nested field is JSON text where the file has structure.
    """

    def __init__(
        self,
        fields: Sequence[Field],
        *,
        columns: Columns | None = None,
        format: str | None = None,
        piece_bytes: int = PIECE_BYTES,
    ) -> None:
        if format is not None and format not in FORMATS:
            raise OptionError(f"the format of a table must be one of {', '.join(FORMATS)}; got {format!r}")
        self.wanted = Wanted(fields, columns)
        self.format = format
        self.piece_bytes = piece_bytes

    def cut(self, members: Iterator[Member]) -> Iterator[Piece]:
        for member in members:
            piece = None
            for piece in self._cut(member):
                yield piece
            if piece is None:
                raise InputError("it has no rows", member.name)

    def _cut(self, member: Member) -> Iterator[Piece]:
        start, member = streams.peek(member, 1 << 16)
        format = self.format or _tell(start, member)
        if format == "parquet":
            return parquet.cut(member, self.wanted, self.piece_bytes)
        if format in ("json", "jsonl"):
            # Many files called JSON are JSON Lines.
            is_array = format == "json" and _tell(start, member) != "jsonl"
            return json_table.cut(member, self.wanted, is_array, self.piece_bytes)
        return delimited.cut(member, self.wanted, format, self.piece_bytes)

    def parse(self, piece: Piece, tally: Tally) -> pa.Table:
        cells, numbers = piece.read(tally)
        values = {choice.field.name: _value(choice, cells) for choice in piece.choices}
        table = columns.placed(values, piece.file, numbers)
        table = _without_textless_rows(table, piece, tally)
        if isinstance(piece, delimited.Piece):
            for choice in piece.choices:
                if choice.field.numeric:
                    table = _decimal_points(table, choice.field.name, piece, tally)
        return table


def _tell(start: bytes, member: Member) -> str | None:
    """The format that a file's first bytes show, or None for delimited text."""
    if start.startswith(parquet.MAGIC) and start[4:5] in (b"\x15", b"\0", b""):
        return "parquet"
    start = lines.check_start(start, member.name)
    if _ARRAY.match(start):
        return "json"
    if not _OBJECT.match(start):
        suffix = member.path.lower().removesuffix(".gz").rpartition(".")[2]
        return {"json": "json", "jsonl": "jsonl", "ndjson": "jsonl"}.get(suffix)
    return "json" if not _OBJECT_LINE.match(start) and _ARRAY_KEY.search(start) else "jsonl"


def _value(choice: Choice, cells: dict[int, pa.Array]) -> pa.Array:
    parts = [cells[at] for at in choice.positions]
    if not choice.several:
        return parts[0]
    if not choice.field.nested:
        return pc.binary_join_element_wise(*parts, columns.scalar(" "))
    rows = zip(*(part.to_pylist() for part in parts), strict=True)
    return columns.utf8_strings(list(map(msgspec.json.encode, rows)))


def _without_textless_rows(table: pa.Table, piece: Piece, tally: Tally) -> pa.Table:
    """One empty text may be data. A row with several required fields all empty is a total or a note."""
    required = [choice.field.name for choice in piece.choices if choice.field.required]
    if len(required) < 2:
        return table
    filled = reduce(pc.or_, (pc.binary_length(table[name]).cast(pa.bool_()) for name in required))
    empty_lines = table["line"].filter(pc.invert(filled)).to_pylist()
    for line in empty_lines:
        cause = f"{' and '.join(required)} are empty, as in a row of totals or notes"
        tally.reject("a row without text", InputError(cause, piece.file, line))
    return table.filter(filled) if empty_lines else table


def _decimal_points(table: pa.Table, name: str, piece: delimited.Piece, tally: Tally) -> pa.Table:
    """Spreadsheets separate by semicolons where they write 3,8 for 3.8. Elsewhere that may be two values."""
    if not pc.any(pc.match_substring(table[name], ",")).as_py():
        return table
    has_comma = pc.match_substring_regex(table[name], r"^\s*[-+]?\d+,\d+([eE][-+]?\d+)?\s*$")
    found = table.filter(has_comma)
    if piece.header.separator == b";":
        places = [f"{piece.file}, line {line}" for line in found["line"][:EXAMPLES_KEPT].to_pylist()]
        tally.add("repaired", "decimal commas read as points", places, len(found))
        repaired = pc.if_else(has_comma, pc.replace_substring(table[name], ",", "."), table[name])
        return table.set_column(table.column_names.index(name), name, repaired)
    for value, line in zip(found[name].to_pylist(), found["line"].to_pylist(), strict=True):
        cause = (
            f"the {name} {value!r} could be one number or two; write {value.replace(',', '.')!r} for a number"
        )
        tally.reject("a number with a comma", InputError(cause, piece.file, line))
    return table.filter(pc.invert(has_comma))
