"""Learns the subwords that TFDS's retired encoder would learn, on a prefix tree held in arrays.

For a threshold, four rounds each split every run by the subwords so far, count the strings that start at a
split, and keep, longest first, those whose count reaches the threshold once the kept longer ones are taken
off. A binary search finds the threshold that gives the size asked for.
"""

import re
from typing import NamedTuple

import numpy as np

from textshards.text.strings import bounds_by_length, code_points
from textshards.text.subwords import FIXED_IDS, UNDERSCORE

MAX_SUBWORD_LENGTH = 20
ROUNDS = 4


class Level(NamedTuple):
    """The distinct substrings of one length. Each is a node, numbered across all levels."""

    nodes: slice
    parents: np.ndarray  # the node of each one's prefix; 0 is the empty string
    places: np.ndarray  # where in the joined runs each one occurs


class Tree:
    """The substrings of the runs, each under its prefix."""

    def __init__(self, runs: list[str], counts: np.ndarray) -> None:
        self._text = "".join(runs)
        self._bounds = bounds_by_length(runs)
        lengths = np.diff(self._bounds)
        self._weights = np.repeat(counts, lengths).astype(np.float64)
        self._ends = np.repeat(self._bounds[1:], lengths)
        points = code_points(self._text)
        self._deepest = np.zeros(len(points), np.int64)  # the longest node that starts at each place
        self._levels: list[Level] = []
        self._size = 1
        places = np.arange(len(points))
        for length in range(1, MAX_SUBWORD_LENGTH + 1):
            places = places[places + length <= self._ends[places]]
            keys, which = np.unique(
                self._deepest[places] << 21 | points[places + length - 1], return_inverse=True
            )
            self._deepest[places] = self._size + which
            samples = np.empty(len(keys), np.int64)
            samples[which] = places
            self._levels.append(Level(slice(self._size, self._size + len(keys)), keys >> 21, samples))
            self._size += len(samples)
        first = self._levels[0]
        self._eligible = np.ones(self._size, bool)
        self._eligible[first.nodes] = points[first.places] >= 0x80  # single bytes have ids anyway
        self._underscores = np.array(
            [match.start() for match in re.finditer(re.escape(UNDERSCORE), self._text)], np.int64
        )
        self._underscores = self._underscores[
            self._underscores + len(UNDERSCORE) <= self._ends[self._underscores]
        ]

    def choose(self, threshold: int) -> np.ndarray:
        """[nodes]: the count of each chosen subword, and 0 for the rest."""
        chosen = np.zeros(self._size)
        for _ in range(ROUNDS):
            starts = self._split(chosen)
            counts = np.bincount(self._deepest[starts], self._weights[starts], self._size)
            for nodes, parents, _ in reversed(self._levels):
                chosen[nodes] = counts[nodes] * ((counts[nodes] >= threshold) & self._eligible[nodes])
                np.add.at(counts, parents, counts[nodes] - chosen[nodes])
        return chosen

    def spell(self, chosen: np.ndarray) -> list[str]:
        """The chosen subwords, by falling count and then in falling order."""
        found = [
            (chosen[nodes][n], self._text[places[n] : places[n] + length])
            for length, (nodes, _, places) in enumerate(self._levels, 1)
            for n in np.flatnonzero(chosen[nodes])
        ]
        return [subword for _, subword in sorted(found, reverse=True)]

    def _split(self, chosen: np.ndarray) -> np.ndarray:
        """The places at which greedy longest matching starts a subword."""
        longest = np.ones(self._size, np.uint8)
        for length, (nodes, parents, _) in enumerate(self._levels, 1):
            longest[nodes] = np.where(chosen[nodes], length, longest[parents])
        steps = longest.take(self._deepest)
        steps[self._underscores] = np.maximum(steps[self._underscores], len(UNDERSCORE))
        places, ends, starts = self._bounds[:-1], self._bounds[1:], [np.zeros(0, np.int64)]
        while len(places):
            starts.append(places)
            places = places + steps.take(places)
            inside = np.flatnonzero(places < ends)
            places, ends = places.take(inside), ends.take(inside)
        return np.concatenate(starts)


def learn_subwords(runs: list[str], counts: np.ndarray, vocab_size: int) -> list[str]:
    """Subwords for about `vocab_size` ids, from distinct escaped runs and their counts."""
    low, high = int(counts.min()), int(counts.max())
    tree = Tree(runs, counts)
    tried: list[tuple[int, int, int]] = []  # the closest wins, and of two the later
    while True:
        threshold = (low + high) // 2
        chosen = tree.choose(threshold)
        excess = FIXED_IDS + int(np.count_nonzero(chosen)) - vocab_size
        tried.append((abs(excess), -len(tried), threshold))
        if abs(excess) * 100 < vocab_size or low >= high or threshold <= 1:
            return tree.spell(tree.choose(min(tried)[2]))
        low, high = (threshold + 1, high) if excess > 0 else (low, threshold - 1)
