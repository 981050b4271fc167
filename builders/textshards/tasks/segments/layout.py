"""Stored rows to [B, N, L] batches."""

from collections.abc import Callable, Mapping

import numpy as np

from textshards.arrays import Array, Ops, Ragged
from textshards.errors import OptionError
from textshards.tally import Tally
from textshards.tasks.layout import Layout, Rows, Spec
from textshards.text.base import Template, Tokenizer


class SegmentsLayout(Layout):
    columns = ("input_ids", "segment_lengths", "num_segments", "query_length", "label")
    planned = ("query_length",)
    defers = True

    def __init__(
        self, tokenizer: Tokenizer, template: Template, *, segments: int, longest: int, label: Spec
    ) -> None:
        self._label = label
        self.tokenizer = tokenizer
        self._pad_id = tokenizer.pad_id
        self._template = template
        self._segments = segments
        self._longest = longest  # of the stored rows
        self.min_length = template.size + 1

    def fields(self, length: int) -> dict[str, Spec]:
        rows = Spec((self._segments, length))
        return {
            "input_ids": rows,
            "input_mask": rows,
            "segment_ids": rows,
            "num_segments": Spec(()),
            "label": self._label,
        }

    def tokens(
        self, index: Callable[[list[str]], Mapping[str, np.ndarray]], length: int
    ) -> tuple[np.ndarray, int]:
        """Absent passages are padding too. Where a row is cut, this counts some of its lost tokens."""
        sizes = index(["input_ids", "num_segments"])
        return np.minimum(sizes["input_ids"], sizes["num_segments"] * length), self._segments

    def select(
        self, index: Mapping[str, np.ndarray], chosen: np.ndarray, length: int, tally: Tally
    ) -> np.ndarray:
        needed = int(index["query_length"].max(initial=0, where=chosen)) + len(self._template.after) + 1
        if length < min(needed, self._longest):
            raise OptionError(
                f"The length must be at least {needed}, to leave room after the longest query; got {length}."
            )
        return super().select(index, chosen, length, tally)

    def collate(self, ops: Ops, rows: Rows, length: int) -> dict[str, Array]:
        columns, stored = rows.columns, rows.columns["input_ids"]
        lengths, present = ops.pad([columns["segment_lengths"]], self._segments)
        # Most places of a batch are often empty. So only the real rows are padded, after one empty row, and
        # `slot` says which of them each place takes: the large arrays are written in a single pass.
        present = ops.reshape(present, [-1])
        slot = ops.cumsum(present) * present
        size = ops.cumsum(columns["num_segments"])[-1] + 1
        place = ops.scatter(slot, ops.arange(ops.size(slot)) * present, size)
        row_lengths = ops.take(ops.reshape(lengths, [-1]), place) * ops.minimum(ops.arange(size), 1)
        begins = ops.take(ops.reshape(ops.cumsum(lengths) - lengths, [-1]), place)
        starts = ops.take(stored.starts, place // self._segments)
        parts = [Ragged(ops, stored.data, starts, row_lengths, stored.dtype).cut(begins, row_lengths)]
        if length < self._longest and (after := self._template.after):  # a cut keeps the closing ids
            closing = ops.minimum(row_lengths, len(after))
            parts = [
                parts[0].first(ops.minimum(row_lengths, length) - closing),
                ops.run(after, stored.dtype).first(closing),
            ]
        elif length < self._longest:
            parts = [parts[0].first(length)]
        ids, mask = ops.pad(parts, length, self._pad_id)
        slot = ops.reshape(slot, [-1, self._segments])

        types = 1 - ops.mask(ops.minimum(columns["query_length"], length), length)
        examples = ops.arange(ops.size(slot))[:, None] + 0 * slot
        return {
            "input_ids": ops.look_up(ids, slot),
            "input_mask": ops.look_up(mask, slot),
            "segment_ids": ops.look_up(types * self._template.second_type, examples),
            "num_segments": columns["num_segments"],
            "label": columns["label"],
        }
