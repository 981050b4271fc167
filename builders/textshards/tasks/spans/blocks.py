"""Cuts documents into overlapping blocks, and hands each block the annotations that lie in it."""

from typing import NamedTuple

import numpy as np

from textshards.arrays.flat import ranges
from textshards.tasks.spans.documents import Marks

_OWNER = 1 << 32  # a position within its owner's is the low half of a sort key


class Blocks(NamedTuple):
    """Ranges of tokens, in the order of the stretches that they were cut from."""

    stretches: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


def cut_blocks(
    starts: np.ndarray, ends: np.ndarray, room: np.ndarray, overlap: np.ndarray, continues: np.ndarray
) -> Blocks:
    """Cuts each stretch of tokens into one or more blocks of up to `room` tokens; `overlap` is less.

    A block starts with the last `overlap` tokens of the one before, less any leading word continuations.
    """
    word_starts = np.append(np.flatnonzero(~continues), len(continues))
    stretches, rounds = np.arange(len(starts)), []
    while len(stretches):
        stops = np.minimum(starts + room[stretches], ends[stretches])
        rounds.append((stretches, starts, stops))
        going = stops < ends[stretches]
        stretches, stops = stretches[going], stops[going]
        starts = np.minimum(word_starts[word_starts.searchsorted(stops - overlap[stretches])], stops)
    blocks = Blocks(*map(np.concatenate, zip(*rounds, strict=True)))
    order = np.argsort(blocks.stretches, kind="stable")
    return Blocks(*(column[order] for column in blocks))


def distinct(marks: Marks) -> Marks:
    """Sorted by owner, start and end, without repeats and without those that hold no token."""
    marks = marks.take(marks.starts < marks.ends)
    marks = marks.take(np.lexsort(marks[::-1]))
    return marks.take(np.flatnonzero(np.diff(marks, prepend=-1).any(axis=0)))


def assign(marks: Marks, owners: np.ndarray, blocks: Blocks, *, whole: bool) -> tuple[Marks, np.ndarray]:
    """Gives `distinct` marks to each block of their owner that holds them whole or, clipped, in part.

    Returns them by block, which is their new owner, counting from the block's start, and which mark each is.
    """
    reach = np.maximum.accumulate(marks.owners * _OWNER + marks.ends)
    firsts = reach.searchsorted(owners * _OWNER + blocks.starts, "right")
    stops = (marks.owners * _OWNER + marks.starts).searchsorted(owners * _OWNER + blocks.ends)
    counts = np.maximum(stops - firsts, 0)
    which = ranges(firsts, counts)
    origins, sizes = np.repeat(blocks.starts, counts), np.repeat(blocks.ends - blocks.starts, counts)
    starts, ends = marks.starts[which] - origins, marks.ends[which] - origins
    kept = (starts >= 0) & (ends <= sizes) if whole else (ends > 0) & (sizes > 0)
    holders = np.repeat(np.arange(len(counts)), counts)
    placed = Marks(holders, np.maximum(starts, 0), np.minimum(ends, sizes), marks.labels[which])
    return (placed, which) if kept.all() else (placed.take(kept), which[kept])
