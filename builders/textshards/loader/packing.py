"""Packs whole examples, each of some number of blocks, into groups of rows."""

import bisect
from collections import defaultdict

import numpy as np


def pack(blocks: np.ndarray, rows: int) -> np.ndarray:
    """The first row of each example, where groups of `rows` rows are numbered on from 0.

    No example crosses the edge of a group, except that one with more than `rows` blocks starts a group and
    runs on through the next ones. Examples come in random order.
    """
    firsts = np.empty(len(blocks), np.int64)
    open_groups = defaultdict[int, list[int]](list)  # the next free row of groups, by rows left
    spaces: list[int] = []
    end = 0
    for example in np.argsort(-blocks, kind="stable").tolist():
        size = int(blocks[example])
        place = bisect.bisect_left(spaces, size)
        if place < len(spaces):
            first = open_groups[spaces[place]].pop()
            if not open_groups[spaces[place]]:
                del spaces[place]
        else:
            first, end = end, end - (-size // rows) * rows
        firsts[example] = first
        if left := -(first + size) % rows:
            if not open_groups[left]:
                bisect.insort(spaces, left)
            open_groups[left].append(first + size)
    return firsts
