"""What a task provides to the loader: how the stored rows of one step become a batch."""

import abc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from textshards.arrays import Array, Ops
from textshards.tally import EXAMPLES_KEPT, Kind, Tally
from textshards.text.base import Tokenizer


class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype = np.dtype(np.int32)


class Rows(NamedTuple):
    """Any number B of batch rows. Each is one example or, in a packed layout, one block of an example."""

    columns: Mapping[str, Any]  # a Ragged [B] for each run, an array [B] for each number or size
    mask: Array  # [B]: 0 on filler, which repeats a real row
    # Packed layouts only:
    block: Array = None  # [B]: which of its example's blocks the row is, from 0
    ordinal: Array = None  # [B]: the example's number within the global batch, from 1


class Layout(abc.ABC):
    """Rows are independent of each other, so the loader may collate any slice or several steps at once."""

    columns: tuple[str, ...]  # the features and sizes that `collate` reads
    tokenizer: Tokenizer | None = None  # what the ids of the batches belong to
    # The size that an example needs of the padded length, which buckets go by. None: nothing is padded.
    size: str | None = "length"
    default_length: int | None = None  # None: the longest example, rounded up
    max_length: int | None = None  # the loader's option of that name, where a task has its own name for it
    min_length: int = 1  # the shortest padded length that `collate` can serve
    targets: tuple[str, ...] = ("label",)  # the fields that a model predicts

    defers: bool = False  # most of a batch's bytes come from `look_up`, `marks` or `counts`

    # A packed layout names the size that counts an example's blocks; `batch_size` then counts blocks.
    blocks: str | None = None
    blocks_per_group: int | None = None

    planned: tuple[str, ...] = ()  # index entries that `select` needs besides `size` and `blocks`
    slice_refusal: str | None = None  # why training on a slice of a split would be wrong

    @abc.abstractmethod
    def fields(self, length: int) -> dict[str, Spec]:
        """The batch's fields, with shapes that leave out the first axis."""

    @abc.abstractmethod
    def collate(self, ops: Ops, rows: Rows, length: int) -> dict[str, Array]:
        """Fresh arrays for `fields`, or fields that are deferred."""

    def tokens(
        self, index: Callable[[list[str]], Mapping[str, np.ndarray]], length: int
    ) -> tuple[np.ndarray, int]:
        """For the padding share: each example's tokens at this length, and the sequences in one row."""
        assert self.size
        return np.minimum(index([self.size])[self.size], length), 1

    def select(
        self, index: Mapping[str, np.ndarray], chosen: np.ndarray, length: int, tally: Tally
    ) -> np.ndarray:
        """Which of the chosen examples to serve, as bool [n]. Counts those that are left out or cut."""
        if self.size:
            count_examples(tally, "cut", f"longer than {length} tokens", chosen & (index[self.size] > length))
        return chosen


def count_examples(tally: Tally, kind: Kind, reason: str, which: np.ndarray) -> None:
    """Counts the examples of a split where `which` is true."""
    positions = np.flatnonzero(which)
    tally.add(kind, reason, [f"example_index {i}" for i in positions[:EXAMPLES_KEPT]], len(positions))
