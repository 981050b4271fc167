"""Tables whose rows are JSON objects, one a line or in an array."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from textshards.errors import InputError
from textshards.formats import columns, json_array, jsonl, limits, lines
from textshards.formats.base import Member
from textshards.formats.fields import Choice, Wanted
from textshards.tally import Tally

ARRAY_KEYS = ("data", "Data", "rows", "records", "examples")
_SAMPLE_BYTES = 1 << 16
_Plain = str | int | float | bool


class Piece(NamedTuple):
    text: lines.Piece | json_array.Piece
    choices: list[Choice]
    keys: list[str]
    absent: tuple[str, ...]  # usual keys of the optional fields that the first records do not have

    @property
    def file(self) -> str:
        return self.text.file

    def read(self, tally: Tally) -> tuple[dict[int, pa.Array], Sequence[int]]:
        kinds: dict[int, Any] = {}
        for field, positions, several in self.choices:
            kind = Any if field.nested and not several else _Plain
            optional = not field.required or several
            kinds |= dict.fromkeys(positions, (kind, optional))
        spec = [(self.keys[at], *kind) for at, kind in kinds.items()] + [
            (key, Any, True) for key in self.absent
        ]
        records, numbers = _parse(self.text, _record_type(tuple(spec)), tally)
        values = [list(map(attrgetter(f"f{at}"), records)) for at in range(len(kinds))]
        for at, key in enumerate(self.absent, len(kinds)):
            late = list(map(attrgetter(f"f{at}"), records))
            if late.count(None) < len(late):
                line = next(line for line, value in zip(numbers, late, strict=True) if value is not None)
                cause = f"the record has {key!r}, which the first records lack; give it there too, or as null"
                raise InputError(cause, self.file, line)
        try:
            return dict(zip(kinds, map(spelled, values), strict=True)), numbers
        except RecursionError:
            raise limits.too_deep(self.file) from None


def cut(member: Member, wanted: Wanted, is_array: bool, size: int) -> Iterator[Piece]:
    pieces: Iterator[lines.Piece | json_array.Piece]
    pieces = json_array.cut(member, keys=ARRAY_KEYS, size=size) if is_array else lines.cut(member, size=size)
    first = next((piece for piece in pieces if not piece.data.isspace()), None)
    if first is None:
        return
    keys = _keys(first)
    choices = wanted.choose(keys, member.name)
    for key in (keys[at] for choice in choices for at in choice.positions):
        if re.search(r'["\\\x00-\x1f]', key):  # msgspec cannot look such a key up
            raise InputError(f"the key {key!r} has a quote, a backslash or a control character", member.name)
    found = {choice.field for choice in choices}
    usual = (header for field in wanted.fields if field not in found for header in field.headers)
    absent = tuple({header: 0 for header in usual if isinstance(header, str) and header not in keys})
    for piece in chain([first], pieces):
        yield Piece(piece, choices, keys, absent)


def _keys(piece: lines.Piece | json_array.Piece) -> list[str]:
    """The keys of a file's first records."""
    if isinstance(piece, lines.Piece):
        piece = piece._replace(data=piece.data[: piece.data.find(b"\n", _SAMPLE_BYTES) + 1 or None])
    # Bad records are reported when their piece is read, unless there is no good one.
    records = _parse(piece, dict[str, msgspec.Raw], Tally("skip"))[0]
    records = records or _parse(piece, dict[str, msgspec.Raw], Tally())[0]
    return list(dict.fromkeys(chain.from_iterable(records)))


def _parse(
    piece: lines.Piece | json_array.Piece, record_type: Any, tally: Tally
) -> tuple[list, Sequence[int]]:
    if isinstance(piece, lines.Piece):
        return jsonl.parse(piece, record_type, tally)
    return json_array.parse(piece, record_type, tally)


@lru_cache(maxsize=64)
def _record_type(spec: tuple[tuple[str, Any, bool], ...]) -> type:
    """A struct with the fields f0, f1, ... for (key, type, whether optional). Other keys are not decoded."""
    fields: list[Any] = [
        (f"f{at}", kind if kind is Any else kind | None, None) if optional else (f"f{at}", kind)
        for at, (_, kind, optional) in enumerate(spec)
    ]
    rename = {f"f{at}": key for at, (key, _, _) in enumerate(spec)}
    return msgspec.defstruct("Row", fields, rename=rename, kw_only=True, gc=False)


def spelled(values: list[Any]) -> pa.Array:
    """Strings as they are, null as "", and anything else as JSON text."""
    try:
        return columns.strings(values)
    except TypeError:
        encode = msgspec.json.Encoder().encode
        return columns.utf8_strings(
            [
                value.encode() if type(value) is str else b"" if value is None else encode(value)
                for value in values
            ]
        )
