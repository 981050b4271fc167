"""The tokens of the pieces seen so far, found and gathered without a Python loop over the text."""

import threading
from collections.abc import Callable, Iterable
from itertools import repeat

import numpy as np

from textshards.arrays.arrow import binary, from_binary, to_arrow
from textshards.text.base import Tokens
from textshards.text.strings import Strings

# The cache starts afresh when it holds this many pieces, or this many bytes of pieces and tokens.
MAX_PIECES = 1 << 20
MAX_BYTES = 64 << 20

# A piece of up to 16 bytes is its own key: two integers, padded with 0xFF, which UTF-8 never holds.
_KEY_BYTES = 16
_KEY = np.dtype((np.void, _KEY_BYTES))
_PADDING = np.triu(np.full((_KEY_BYTES + 1, _KEY_BYTES), 0xFF, np.uint8)).view(np.uint64)
_MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_SLOT_BITS = 21
# Pieces per step, so that the temporary arrays stay in the processor's cache.
_STEP = 1 << 14

# Takes distinct pieces, and yields which of them it has tokenized and their tokens until all are done.
Tokenize = Callable[[Strings], Iterable[tuple[np.ndarray, Tokens]]]


class Cache:
    """Numbers distinct pieces from 1, and keeps a record of the named `Tokens` fields for each token.

    A dict knows every piece. Before it stands a hash table in arrays, in which the first piece to claim a
    slot keeps it. Frequent pieces come early, so the dict is asked for few.
    """

    def __init__(self, tokenize: Tokenize, record: np.dtype) -> None:
        self._tokenize, self._record = tokenize, record
        self._lock = threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self._entries: dict[str, int] = {}
        self._piece_bytes = 0
        self._slots = np.zeros(1 << _SLOT_BITS, np.int32)
        self._keys = _Growing(_PADDING[:1].view(_KEY).ravel())  # entry 0 is the empty piece
        self._bounds = _Growing(np.zeros(2, np.int64))  # in bytes
        self._records = _Growing(np.zeros(0, np.uint8))

    def gather(self, pieces: Strings) -> tuple[np.ndarray, np.ndarray]:
        """The records of the pieces' tokens, end to end, and the byte at which each piece's records start."""
        with self._lock:
            try:
                return self._gather(pieces)
            except BaseException:
                self._clear()  # an interrupt may have left the arrays out of step
                raise

    def _gather(self, pieces: Strings) -> tuple[np.ndarray, np.ndarray]:
        if len(self._entries) > MAX_PIECES or self._piece_bytes + len(self._records.values) > MAX_BYTES:
            self._clear()
        entries = self._probe(pieces)
        missed = np.flatnonzero(entries == 0)
        if len(missed):
            entries[missed] = self._ask(pieces.take(missed))
        table = binary(self._records.values, self._bounds.values)
        records, starts = from_binary(table.take(to_arrow(entries)))
        return records.view(self._record), starts

    def _probe(self, pieces: Strings) -> np.ndarray:
        """int32 [n]: each piece's entry, or 0 if the hash table does not have it."""
        entries = np.empty(len(pieces), np.int32)
        for start in range(0, len(pieces), _STEP):
            keys, fits = _keys(pieces.data, pieces.bounds[start : start + _STEP + 1])
            found = self._slots.take(_slots(keys))
            same = self._keys.values.take(found).view(np.uint64) == keys.ravel()
            np.multiply(found, (same.view(np.uint16) == 0x0101) & fits, out=entries[start : start + _STEP])
        return entries

    def _ask(self, pieces: Strings) -> np.ndarray:
        distinct, which = pieces.distinct()
        known = map(self._entries.get, distinct.to_pylist(), repeat(0))
        entries = np.fromiter(known, np.int32, len(distinct))
        absent = np.flatnonzero(entries == 0)
        if len(absent):
            new = Strings.of(distinct).take(absent)
            for done, tokens in self._tokenize(new):
                entries[absent[done]] = self._add(new.take(done), tokens)
        return entries.take(which)

    def _add(self, pieces: Strings, tokens: Tokens) -> np.ndarray:
        entries = len(self._keys.values) + np.arange(len(pieces))
        records = np.empty(len(tokens.ids), self._record)
        for name in self._record.names or ():
            records[name] = getattr(tokens, name)
        self._bounds.extend(len(self._records.values) + tokens.bounds[1:] * records.itemsize)
        self._records.extend(records.view(np.uint8))
        keys, fits = _keys(pieces.data, pieces.bounds)
        self._keys.extend(keys.view(_KEY).ravel())
        slots = _slots(keys)
        free = np.flatnonzero(fits & (self._slots[slots] == 0))[::-1]
        self._slots[slots[free]] = entries[free]
        self._entries.update(zip(pieces.arrow().to_pylist(), entries.tolist(), strict=True))
        self._piece_bytes += len(pieces.data)
        return entries


def _keys(data: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """uint64 [n, 2], and bool [n]: whether the key holds the whole piece."""
    padded = np.concatenate([data[bounds[0] : bounds[-1]], np.zeros(_KEY_BYTES, np.uint8)])
    windows = np.ndarray(len(padded) - _KEY_BYTES + 1, _KEY, padded, strides=(1,))
    keys = windows[bounds[:-1] - bounds[0]].view(np.uint64).reshape(-1, 2)
    lengths = bounds[1:] - bounds[:-1]
    keys |= _PADDING.take(lengths, axis=0, mode="clip")
    return keys, lengths <= _KEY_BYTES


def _slots(keys: np.ndarray) -> np.ndarray:
    mixed = keys[:, 0] * _MIX[0]
    mixed += keys[:, 1] * _MIX[1]
    mixed >>= np.uint64(64 - _SLOT_BITS)
    return mixed.view(np.int64)


class _Growing:
    """An array that is extended in amortised linear time."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = self._room = values

    def extend(self, values: np.ndarray) -> None:
        used, size = len(self.values), len(self.values) + len(values)
        if size > len(self._room):
            self._room = np.empty(2 * size, self.values.dtype)
            self._room[:used] = self.values
        self._room[used:size] = values
        self.values = self._room[:size]
