"""Greedy longest matching of many plain ASCII words at once, which WordPiece and `.subwords` both do."""

import re
import string

import numpy as np

from textshards.arrays.flat import bounds_of
from textshards.text.base import Tokens
from textshards.text.strings import Strings, from_arrow

# Matching takes an array step for each character of the longest word, so rare long words are left out.
MAX_LENGTH = 32

_ALPHABET = string.digits + string.ascii_letters + " "
_SPELLING = re.compile(f"[{_ALPHABET}]{{1,{MAX_LENGTH + 1}}}")
_CODES = np.zeros(256, np.uint8)  # 0 is the end of a word
_CODES[list(_ALPHABET.encode())] = np.arange(1, len(_ALPHABET) + 1)
_WIDTH = len(_ALPHABET) + 1
_FIRST_ROOT, _LATER_ROOT = 1, 2  # node 0 is the dead end


class Greedy:
    """Matches the pieces that fit `pattern`, which allows letters, digits and spaces only.

    A word starts with one of `first` and goes on with `later`: ids by spelling. A leading space is skipped.
    """

    def __init__(
        self, first: dict[str, int], later: dict[str, int], pattern: str, *, lower: bool = False
    ) -> None:
        self._pattern = f"^{pattern}$"
        self._codes = _CODES[list(bytes(range(256)).lower())] if lower else _CODES
        kept = [list(filter(_SPELLING.fullmatch, ids)) for ids in (first, later)]
        spellings = Strings.of(kept[0] + kept[1])
        codes, lengths = _CODES.take(spellings.data), np.diff(spellings.bounds)
        nodes = np.repeat([_FIRST_ROOT, _LATER_ROOT], [len(kept[0]), len(kept[1])])
        edges = [np.zeros(0, np.int64)]
        size = _LATER_ROOT + 1
        for depth in range(lengths.max(initial=0)):
            rows = np.flatnonzero(lengths > depth)
            keys, which = np.unique(
                nodes[rows] * _WIDTH + codes[spellings.bounds[rows] + depth], return_inverse=True
            )
            nodes[rows] = size + which
            edges.append(keys)
            size += len(keys)
        self._children = np.zeros(size * _WIDTH, np.int32)
        self._children[np.concatenate(edges)] = np.arange(_LATER_ROOT + 1, size)
        self._ids = np.full(size, -1, np.int32)
        self._ids[nodes] = [*map(first.__getitem__, kept[0]), *map(later.__getitem__, kept[1])]

    def match(self, pieces: Strings) -> tuple[np.ndarray, Tokens]:
        """The ascending indices of the pieces that fit and can be matched to their end, and their tokens."""
        import pyarrow.compute as pc  # 40 ms, which reading prepared data should not pay

        fits = pc.match_substring_regex(pieces.arrow(), self._pattern).cast("uint8")
        chosen = np.flatnonzero(from_arrow(fits, np.uint8))
        words = pieces.take(chosen)
        codes = np.insert(self._codes.take(words.data), words.bounds[1:], 0)
        starts = words.bounds[:-1] + np.arange(len(words))
        rows, places = np.arange(len(words)), starts + (codes[starts] == _CODES[ord(" ")])
        matched, root = np.ones(len(words), bool), _FIRST_ROOT
        found = [np.zeros((4, 0), np.int64)]
        while len(rows):
            ids, ends = self._longest(codes, places, root)
            found.append(np.stack([rows, ids, places - starts[rows], ends - starts[rows]]))
            matched[rows[ids < 0]] = False
            going = (ids >= 0) & (codes[ends] != 0)
            rows, places, root = rows[going], ends[going], _LATER_ROOT
        table = np.concatenate(found, axis=1)
        table = table[:, matched[table[0]]]
        rows, ids, begins, ends = table.take(np.argsort(table[0], kind="stable"), axis=1)
        bounds = bounds_of(np.bincount(rows, minlength=len(words))[matched])
        continues = codes[starts[rows] + begins] != _CODES[ord(" ")]
        continues[bounds[:-1]] = False
        return chosen[matched], Tokens(ids, bounds, begins, ends, continues)

    def _longest(self, codes: np.ndarray, places: np.ndarray, root: int) -> tuple[np.ndarray, np.ndarray]:
        """The id (or -1) and the end of the longest spelling that starts at each place."""
        ids, ends = np.full(len(places), -1), places.copy()
        rows, nodes = np.arange(len(places)), np.full(len(places), root)
        while len(rows):
            nodes = self._children.take(nodes * _WIDTH + codes.take(places))
            alive = np.flatnonzero(nodes)
            rows, nodes, places = rows.take(alive), nodes.take(alive), places.take(alive) + 1
            here = self._ids.take(nodes)
            whole = np.flatnonzero(here >= 0)
            ids[rows.take(whole)], ends[rows.take(whole)] = here.take(whole), places.take(whole)
        return ids, ends
