"""Where candidates occur in their contexts, for all questions of a chunk at once."""

import numpy as np

from textshards.arrays.flat import Flat, ranges

_SIEVE = 1 << 20
_SPREAD = 40_503  # odd, so that one word falls on different places of the sieve in different questions


def find(contexts: Flat, candidates: Flat, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a candidate and a context word that lies within one of its mentions, once.

    Words are numbers that are equal where their strings are. `owners` is each candidate's context,
    ascending. Returns the rows of `candidates` and the positions in `contexts.values`, sorted in that order.
    """
    found, starts = _first_words(contexts, candidates, owners)
    lengths = candidates.lengths[found]
    whole = starts + lengths <= contexts.bounds[owners[found] + 1]
    undecided = np.flatnonzero(whole & (lengths > 1))
    word = 1
    while len(undecided):
        wanted = candidates.values[candidates.bounds[found[undecided]] + word]
        same = contexts.values[starts[undecided] + word] == wanted
        whole[undecided[~same]] = False
        word += 1
        undecided = undecided[same & (lengths[undecided] > word)]
    found, starts, stops = found[whole], starts[whole], (starts + lengths)[whole]
    # "ha ha" overlaps itself in "ha ha ha": a mention covers only what the one before has not.
    starts[1:] = np.maximum(starts[1:], stops[:-1] * (found[1:] == found[:-1]))
    return np.repeat(found, stops - starts), ranges(starts, stops - starts)


def _first_words(contexts: Flat, candidates: Flat, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate with each position of its context that has its first word."""
    real = np.flatnonzero(candidates.lengths)
    firsts, owners = candidates.values[candidates.bounds[real]], owners[real]
    # A sieve over (question, word) leaves few positions to be sorted.
    shifts = (np.arange(len(contexts.lengths)) * _SPREAD % _SIEVE).astype(np.int32)
    sieve = np.zeros(_SIEVE, bool)
    sieve[(firsts + shifts[owners]) % _SIEVE] = True
    positions = np.flatnonzero(sieve.take(np.repeat(shifts, contexts.lengths) + contexts.values, mode="wrap"))
    keys = (np.searchsorted(contexts.bounds, positions, "right") - 1) << 32 | contexts.values[positions]
    order = np.argsort(keys, kind="stable")
    keys, wanted = keys[order], owners.astype(np.int64) << 32 | firsts
    begins = np.searchsorted(keys, wanted, "left")
    counts = np.searchsorted(keys, wanted, "right") - begins
    return np.repeat(real, counts), positions[order[ranges(begins, counts)]]
