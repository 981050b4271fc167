"""Variable-length rows while a dataset is built: one flat array and the bounds of its rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Flat(NamedTuple):
    values: np.ndarray  # [items]
    bounds: np.ndarray  # int64 [n + 1], from 0; row i is values[bounds[i]:bounds[i + 1]]

    @classmethod
    def of(cls, lists: Any) -> "Flat":
        """From a column of lists of an Arrow table."""
        array = lists.combine_chunks()
        return cls(array.flatten().to_numpy(), bounds_of(array.value_lengths().to_numpy()))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    def take(self, rows: np.ndarray) -> "Flat":
        """The rows of those numbers, in that order."""
        starts, lengths = self.bounds[rows], self.bounds[rows + 1] - self.bounds[rows]
        return Flat(self.values.take(ranges(starts, lengths)), bounds_of(lengths))

    def wrap(self, before: Sequence[int], after: Sequence[int]) -> "Flat":
        """Puts the same ids before and after every row."""
        added = len(before) + len(after)
        if not added:
            return self
        bounds = self.bounds + added * np.arange(len(self.bounds))
        values = np.empty(bounds[-1], self.values.dtype)
        inner = np.ones(bounds[-1], bool)
        for origin, ids in ((bounds[:-1], before), (bounds[1:] - len(after), after)):
            for shift, token_id in enumerate(ids):
                values[origin + shift] = token_id
                inner[origin + shift] = False
        values[inner] = self.values
        return Flat(values, bounds)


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
