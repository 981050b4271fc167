"""Documents to overlapping passages, and passages to rows of ids."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import farmhash
import numpy as np
import pyarrow as pa

from textshards.arrays.flat import Flat, bounds_of, ranges
from textshards.tally import EXAMPLES_KEPT, Kind, Tally
from textshards.tasks.base import Examples
from textshards.text.strings import Strings

# Rows are made in batches of about this many ids, however many queries retrieve a chunk's documents.
BATCH_IDS = 1 << 23


class Passages(NamedTuple):
    """Document d has the passages `bounds[d]:bounds[d + 1]`, at least one."""

    texts: Strings
    bounds: np.ndarray
    sampled: np.ndarray  # bool [documents]: it has more passages than are kept
    empty: np.ndarray  # bool [documents]: it has no word


def cut_passages(names: pa.Array, texts: pa.ChunkedArray, *, words: int, overlap: int, most: int) -> Passages:
    """Passage k is `" ".join(text.split()[k * (words - overlap) :][:words])`."""
    # Of all white space only the plain space is printable, so most texts need no splitting.
    spaced = Strings.of(
        [
            text.strip() if text.isprintable() and "  " not in text else " ".join(text.split())
            for text in texts.to_pylist()
        ]
    )
    spaces = np.append(np.flatnonzero(spaced.data == ord(" ")), len(spaced.data))
    first_space = np.searchsorted(spaces, spaced.bounds)
    word_counts, step = np.diff(first_space) + 1, words - overlap
    counts = np.maximum(1, -(-(word_counts - overlap) // step))
    kept = np.minimum(counts, most)
    bounds = bounds_of(kept)
    numbers = ranges(np.zeros_like(kept), kept)
    for at in np.flatnonzero(counts > most):
        numbers[bounds[at] : bounds[at + 1]] = _sample(names[at].as_py(), int(counts[at]), most)

    document = np.repeat(np.arange(len(kept)), kept)
    first_word = numbers * step
    before = first_space[document] + first_word - 1
    begins = np.where(numbers == 0, spaced.bounds[document], spaces[before] + 1)
    is_last = first_word + words >= word_counts[document]
    ends = np.where(is_last, spaced.bounds[document + 1], spaces.take(before + words, mode="clip"))
    passages = Strings(_spliced(spaced.data, begins, ends), bounds_of(ends - begins))
    return Passages(passages, bounds, counts > most, np.diff(spaced.bounds) == 0)


def _sample(name: str, count: int, most: int) -> list[int]:
    """The first passage, the last, and of the others those with the lowest hash, which no upgrade changes."""
    inner = heapq.nsmallest(most - 2, range(1, count - 1), lambda k: farmhash.Fingerprint64(f"{name} {k}"))
    return [0, *sorted(inner), count - 1][:most]


class Wanted(NamedTuple):
    """Some examples of a split. Example i has a row for each passage of `document[i]`."""

    split: str
    ids: pa.Array
    labels: np.ndarray
    prefixes: Flat  # all that comes before the passage in a row
    prefix: np.ndarray  # which of those each example has
    document: np.ndarray


def make_examples(
    wanted: Wanted, passages: Passages, tokens: Flat, tally: Tally, *, after: Sequence[int], width: int
) -> Iterator[Examples]:
    """A row is a prefix, a passage's `tokens` cut to fit `width`, and `after`."""
    split, ids, labels, prefixes, prefix, document = wanted
    count_ids(tally, "cut", "documents of more than max_segments passages", ids, passages.sampled[document])
    count_ids(tally, "noted", "empty documents", ids, passages.empty[document])
    parts = np.concatenate([tokens.values, prefixes.values, np.array(after, tokens.values.dtype)])
    counts, prefix_lengths = np.diff(passages.bounds)[document], prefixes.lengths[prefix]
    sizes = np.diff(tokens.bounds[passages.bounds])[document] + counts * (prefix_lengths + len(after))
    batch = np.cumsum(np.minimum(sizes, counts * width)) // BATCH_IDS
    for start, stop in pairwise([*np.flatnonzero(np.diff(batch, prepend=-1)), len(batch)]):
        some = slice(start, stop)
        row_bounds = bounds_of(counts[some])
        passage = ranges(passages.bounds[document[some]], counts[some])
        whole = tokens.lengths[passage]
        begins, lengths = np.empty((2, len(passage), 3), np.int64)
        begins[:, 0] = np.repeat(prefixes.bounds[prefix[some]], counts[some]) + len(tokens.values)
        begins[:, 1] = tokens.bounds[passage]
        begins[:, 2] = len(parts) - len(after)
        lengths[:, 0] = np.repeat(prefix_lengths[some], counts[some])
        lengths[:, 1] = np.minimum(whole, width - len(after) - lengths[:, 0])
        lengths[:, 2] = len(after)
        row_lengths = lengths.sum(axis=1)
        cut = np.logical_or.reduceat(whole > lengths[:, 1], row_bounds[:-1])
        count_ids(tally, "cut", "documents with a passage too long for max_seq_length", ids[some], cut)
        values = _spliced(parts, begins.ravel(), (begins + lengths).ravel())
        columns = {
            "id": ids[some],
            "label": labels[some],
            "input_ids": Flat(values, bounds_of(row_lengths)[row_bounds]),
            "segment_lengths": Flat(row_lengths, row_bounds),
            "num_segments": counts[some],
            "query_length": prefix_lengths[some],
        }
        yield Examples(split, columns, {"length": np.maximum.reduceat(row_lengths, row_bounds[:-1])})


def count_ids(tally: Tally, kind: Kind, reason: str, ids: pa.Array, which: np.ndarray) -> None:
    """Counts the examples where `which` is true."""
    found = np.flatnonzero(which)
    tally.add(kind, reason, [ids[at].as_py() for at in found[:EXAMPLES_KEPT]], len(found))


def _spliced(values: np.ndarray, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Every `values[begins[i]:ends[i]]`, end to end."""
    data, size = values.tobytes(), values.itemsize
    edges = zip((begins * size).tolist(), (ends * size).tolist(), strict=True)
    return np.frombuffer(b"".join([data[begin:end] for begin, end in edges]), values.dtype)
