"""Parquet tables. Only the chosen columns are read; a row's "line" is its number, from 1."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from textshards.errors import InputError
from textshards.formats import columns, json_table, limits
from textshards.formats.base import Member
from textshards.formats.fields import Choice, Wanted
from textshards.tally import Tally

MAGIC = b"PAR1"
_BATCH_ROWS = 1024


class Piece(NamedTuple):
    cells: dict[int, pa.ChunkedArray]
    choices: list[Choice]
    file: str
    rows: range

    def read(self, tally: Tally) -> tuple[dict[int, pa.Array], Sequence[int]]:
        cells, kept = dict(self.cells), self.rows
        required = [choice for choice in self.choices if choice.field.required and not choice.several]
        nulls = {
            at: choice.field.name
            for choice in required
            for at in pc.indices_nonzero(cells[choice.positions[0]].is_null()).to_pylist()
        }
        for at in sorted(nulls):
            error = InputError(f"{nulls[at]!r} is null", self.file, self.rows[at])
            tally.reject("a field is missing or of the wrong type", error)
        try:
            texts = {at: _spelled(column.combine_chunks()) for at, column in cells.items()}
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"a column cannot be read as text: {error}", self.file) from None
        if not nulls:
            return texts, kept
        indices = [at for at in range(len(kept)) if at not in nulls]
        return {at: text.take(columns.integers(indices)) for at, text in texts.items()}, [
            kept[at] for at in indices
        ]


def cut(member: Member, wanted: Wanted, size: int) -> Iterator[Piece]:
    import pyarrow.parquet

    with ExitStack() as stack:
        stream = stack.enter_context(member.open())
        if not stream.seekable():  # Parquet's index is at its end
            copy = stack.enter_context(tempfile.SpooledTemporaryFile(64 << 20))
            shutil.copyfileobj(stream, copy)
            stream = copy
        try:
            stored_size = stream.seek(0, os.SEEK_END)
            file = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            schema = file.schema_arrow
            choices = wanted.choose(schema.names, member.name)
            for field, positions, several in choices:
                for column in map(schema.field, positions):
                    if pa.types.is_nested(column.type) and (several or not field.nested):
                        raise InputError(
                            f"{column.name!r} holds {column.type}, not single values", member.name
                        )
            names = {at: schema.names[at] for choice in choices for at in choice.positions}
            batch_rows = _batch_rows(file.metadata, size)
            batches = file.iter_batches(batch_rows, columns=list(names.values()), use_threads=False)
            row, total = 1, 0
            for table in _gather(batches, size):
                total += table.nbytes
                limits.check_decompressed(total, stored_size, member.name)
                cells = {at: table[name] for at, name in names.items()}
                yield Piece(cells, choices, member.name, range(row, row + len(table)))
                row += len(table)
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError, KeyError, IndexError) as error:
            raise InputError(f"it is not a sound Parquet file: {str(error).strip()}", member.name) from None


def _batch_rows(metadata: Any, size: int) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max((group.total_byte_size // max(1, group.num_rows) for group in groups), default=0)
    return max(1, min(_BATCH_ROWS, size // max(1, row_bytes)))


def _gather(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    held, total = [], 0
    for batch in batches:
        batch.validate(full=True)
        held.append(batch)
        total += batch.nbytes
        if total >= size:
            yield pa.Table.from_batches(held)
            held, total = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _spelled(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return json_table.spelled(column.to_pylist())
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):
        # As in JSON, a whole number keeps its ".0"; NaN is how pandas writes a missing value.
        text = pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")
        text = pc.replace_substring_regex(text, r"^-?nan$", "")
    return pc.coalesce(text, columns.scalar("")) if text.null_count else text
