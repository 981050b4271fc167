"""Variable-length rows while a dataset is built: one flat array and the bounds of its rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from textshards.arrays.arrow import binary, from_binary, joined, to_arrow


class Flat(NamedTuple):
    values: np.ndarray  # [items]
    bounds: np.ndarray  # int64 [n + 1], from 0; row i is values[bounds[i]:bounds[i + 1]]

    @classmethod
    def of(cls, lists: Any) -> "Flat":
        """From a column of lists of an Arrow table."""
        array = lists.combine_chunks()
        return cls(array.flatten().to_numpy(), bounds_of(array.value_lengths().to_numpy()))

    @classmethod
    def spliced(cls, values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> "Flat":
        """Row i is `values[starts[i]:][:lengths[i]]`. The caller keeps each within `values`."""
        # Seen as strings, the values alternate between the way to a row and the row, which Arrow copies.
        # It reserves memory by the mean size of the strings, which it takes from the very last edge.
        edges = np.zeros(2 * len(starts) + 2, np.int64)
        edges[1:-1:2], edges[2::2] = starts, starts + lengths
        edges[-1] = min(2 * (lengths.sum() + lengths.max(initial=0)), len(values))
        strings = binary(np.ascontiguousarray(values), edges * values.itemsize)
        data, bounds = from_binary(strings.take(to_arrow(np.arange(1, len(edges) - 1, 2))))
        return cls(data.view(values.dtype), bounds // values.itemsize)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    def take(self, rows: np.ndarray) -> "Flat":
        """The rows of those numbers, in that order."""
        return Flat.spliced(self.values, self.bounds[rows], self.bounds[rows + 1] - self.bounds[rows])

    def first(self, count: int | np.ndarray) -> "Flat":
        """At most `count` items from the start of each row."""
        return Flat.spliced(self.values, self.bounds[:-1], np.minimum(self.lengths, count))

    def wrap(self, before: "Flat | Sequence[int]", after: Sequence[int]) -> "Flat":
        """Puts the same ids before and after every row, or before each its own row of `before`."""
        if not before and not after:
            return self
        dtype = self.values.dtype

        def strings(rows: Flat | Sequence[int]) -> Any:
            if isinstance(rows, Flat):
                return binary(np.ascontiguousarray(rows.values, dtype), rows.bounds * dtype.itemsize)
            return binary(np.array(rows, dtype), np.array([0, len(rows) * dtype.itemsize]))[0]

        values, bounds = from_binary(joined(strings(before), strings(self), strings(after)))
        return Flat(values.view(dtype), bounds // dtype.itemsize)


def bounds_of(lengths: np.ndarray) -> np.ndarray:
    """int64 [n + 1]: 0, then the running total."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every `starts[i] + arange(lengths[i])`, end to end."""
    positions = np.repeat(starts - bounds_of(lengths)[:-1], lengths)
    positions += np.arange(len(positions))
    return positions
