"""Packs whole examples, each of some number of blocks, into groups of rows.

Examples of one size are alike, so the work is on patterns: the sizes that share a group. Each pattern is
used for many groups, and the time hardly grows with the number of examples.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from textshards.arrays.flat import bounds_of

# A packing that mixes sizes better may take this share of groups more than the tightest one found.
SLACK = 0.005
_FEW_SIZES = 128
# Pricing stops after so many rounds, or knapsack steps: about half a second.
_ROUNDS, _EFFORT = 30, 100_000
# Multiples of it, modulo 1, spread evenly over any stretch, and are the same on every machine.
_GOLDEN = 0.6180339887498949


class Pattern(NamedTuple):
    sizes: list[int]
    groups: int


def pack(blocks: np.ndarray, rows: int) -> np.ndarray:
    """The first row of each example, where groups of `rows` rows are numbered on from 0.

    No example crosses the edge of a group, except that one with more than `rows` blocks runs on through as
    few groups as can hold it. Groups mix sizes as the whole does, as far as that costs no groups.
    """
    # Whole groups of a long example's blocks can go anywhere in a group's sequence; only the rest needs room.
    sizes = (blocks - 1) % rows + 1
    patterns = _best_patterns(np.bincount(sizes), rows)
    widths = np.repeat([len(pattern.sizes) for pattern in patterns], [pattern.groups for pattern in patterns])
    # Groups of one pattern are spread out, and the last, which has what was left, stays last.
    order = np.append(np.argsort(_spread(0, len(widths) - 1)), len(widths) - 1)
    groups = np.repeat(np.argsort(order), widths)
    wanted = np.concatenate([np.tile(pattern.sizes, pattern.groups) for pattern in patterns])
    places = np.argsort(groups, kind="stable")

    examples = np.empty(len(blocks), np.int64)
    examples[np.argsort(wanted[places], kind="stable")] = np.argsort(sizes, kind="stable")
    running, edges = bounds_of(blocks[examples]), bounds_of(widths[order])
    filler = bounds_of(-np.diff(running[edges]) % rows)
    firsts = np.empty(len(blocks), np.int64)
    firsts[examples] = running[:-1] + filler[groups[places]]
    return firsts


def _best_patterns(counts: np.ndarray, rows: int) -> list[Pattern]:
    """Tries several ways, those that mix best first. `counts` has the number of examples of each size."""
    least = max(-(-int(counts @ np.arange(len(counts))) // rows), int(counts[rows // 2 + 1 :].sum()))
    ways = itertools.product((True, False), repeat=2)
    filled = (_patterns(counts.copy(), rows, sampled=sampled, exact=exact) for sampled, exact in ways)
    tried = []
    for patterns in itertools.chain(filled, _priced_rounds(counts, rows)):
        tried.append((sum(pattern.groups for pattern in patterns), patterns))
        if tried[-1][0] <= least * (1 + SLACK):
            break
    fewest = min(groups for groups, _ in tried)
    return next(patterns for groups, patterns in tried if groups <= fewest * (1 + SLACK))


def _patterns(counts: np.ndarray, rows: int, *, sampled: bool, exact: bool) -> list[Pattern]:
    """Starts each group with the largest example left, and fills it from a sample, then largest first."""
    patterns, drawn = [], 0
    while len(left := np.flatnonzero(counts)):
        largest = int(left[-1])
        room, spare = rows - largest, counts.copy()
        spare[largest] -= 1
        offered = []
        if sampled:
            totals = np.cumsum(counts)
            draws = 4 + 3 * room * int(totals[-1]) // int(2 * counts[left] @ left)
            for size in totals.searchsorted(_spread(drawn, draws) * totals[-1], "right").tolist():
                if size <= room and spare[size]:
                    spare[size] -= 1
                    offered.append(size)
            drawn += draws
        chosen = _fill(offered, room, exact=exact)
        if sum(chosen) < room:
            offered += np.repeat(left[::-1], np.minimum(spare[left], room // left)[::-1]).tolist()
            chosen = _fill(offered, room, exact=exact)
        used = np.bincount([largest, *chosen], minlength=len(counts))
        possible = int((counts[used > 0] // used[used > 0]).min())
        # A sample is only roughly typical, so with few sizes to even that out it is not used up at once.
        groups = max(1, possible // 4) if sampled and len(left) <= _FEW_SIZES else possible
        counts -= groups * used
        patterns.append(Pattern([largest, *chosen], groups))
    return patterns


def _fill(offered: list[int], room: int, *, exact: bool) -> list[int]:
    """Takes each size that fits, in turn. If `exact`, passes over those that would leave more room unused."""
    everything = (2 << room) - 1
    sums = [1 if exact else everything]  # as bits: the totals that the sizes from each one on can reach
    for size in reversed(offered):
        sums.append((sums[-1] | sums[-1] << size) & everything)
    room, chosen = sums.pop().bit_length() - 1, []
    for size in offered:
        if (sums.pop() << size) >> room & 1:
            chosen.append(size)
            room -= size
    return chosen


def _priced_rounds(counts: np.ndarray, rows: int) -> Iterator[list[Pattern]]:
    """Sequential value correction, for when only two to four examples fit a group.

    Each group takes the dearest examples that fit. A size's price rises with the room that its groups wasted,
    so that awkward sizes get the good company in the next round.
    """
    sizes = np.arange(len(counts))
    prices, effort = sizes.astype(float), 0
    for _ in range(_ROUNDS):
        left, patterns, paid = counts.copy(), [], np.zeros(len(counts))
        while left.any():
            offered = np.repeat(sizes, np.minimum(left, rows // np.maximum(sizes, 1))).tolist()
            if (effort := effort + len(offered)) > _EFFORT:
                return
            chosen = _dearest(offered, prices, rows)
            used = np.bincount(chosen, minlength=len(counts))
            groups = int((left[used > 0] // used[used > 0]).min())
            left -= groups * used
            paid += groups * used * sizes * rows / sum(chosen)
            patterns.append(Pattern(chosen, groups))
        yield patterns
        prices += 0.2 * (paid / np.maximum(counts, 1) - prices)


def _dearest(offered: list[int], prices: np.ndarray, room: int) -> list[int]:
    worth, taken, chosen = np.zeros(room + 1), [], []
    for size in offered:
        with_it = worth[: room + 1 - size] + prices[size]
        taken.append(with_it >= worth[size:])
        np.maximum(worth[size:], with_it, out=worth[size:])
    for size, better in zip(reversed(offered), reversed(taken), strict=True):
        if size <= room and better[room - size]:
            chosen.append(size)
            room -= size
    return chosen


def _spread(first: int, count: int) -> np.ndarray:
    return np.arange(first, first + count) * _GOLDEN % 1
