"""The padded lengths of a loader: one, or one per bucket."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from textshards.errors import OptionError

Buckets = Sequence[int] | Literal["auto"] | None

MAX_LENGTH = 1 << 22


def rounded(lengths: np.ndarray) -> np.ndarray:
    """Up to a multiple of 8, or of 128 above 128: the tiles of a TPU."""
    tile = np.where(lengths > 128, 128, 8)
    return np.maximum(-(-lengths // tile), 1) * tile


def given_lengths(buckets: Sequence[int], max_length: int | None, default: int) -> list[int]:
    """The given buckets, and a last one for longer examples unless the caller's `max_length` cuts them."""
    lengths = sorted(set(buckets))
    if not lengths or not all(isinstance(length, int | np.integer) for length in lengths):
        raise OptionError(f'buckets must be "auto" or a list of lengths; got {buckets!r}.')
    if max_length is not None and lengths[-1] > max_length:
        raise OptionError(f"No bucket can be longer than max_length, {max_length}; got {lengths[-1]}.")
    return sorted({*map(int, lengths), max(default, int(lengths[-1]))})


def best_lengths(sizes: np.ndarray, longest: int, shortest: int, count: int, batch_size: int) -> list[int]:
    """At most `count` rounded lengths up to `longest` that pad `sizes` least, filler rows included."""
    needed = np.minimum(rounded(np.maximum(np.arange(longest + 1), shortest)), longest)
    totals = np.bincount(needed, np.bincount(np.minimum(sizes, longest), minlength=longest + 1))
    lengths = np.flatnonzero(totals)
    before = np.append(0, np.cumsum(totals[lengths]))
    # cost[i, j]: the cells of one bucket that serves lengths[i] to lengths[j].
    rows = np.ceil((before[None, 1:] - before[:-1, None]) / batch_size) * batch_size
    cost = np.where(rows > 0, rows * lengths, np.inf)
    best, choices = np.append(0, np.full(len(lengths), np.inf)), []
    for _ in range(count):
        candidates = best[:-1, None] + cost
        choices.append(candidates.argmin(axis=0))
        best = np.append(0, candidates.min(axis=0))
    chosen, stop = [], len(lengths)
    while stop:
        chosen.append(int(lengths[stop - 1]))
        stop = choices.pop()[stop - 1]
    return chosen[::-1]
