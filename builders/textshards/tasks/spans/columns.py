"""The record of one question, which encoding writes and the layout and the scorer read.

token_ids     its blocks end to end, each with its prefix and closing separator
blocks        one row of `Block` per block
annotations   for each block and each of KINDS in turn: all begins, all ends, all labels
answer_type   an `AnswerType`
context       the document's paragraphs as one text
offsets       a byte per token of the document, and `long_offsets` for those that a byte cannot hold
gold          a `Gold` as JSON
outline       an `Outline` as JSON, where the official scores name paragraphs
summary_token_ids
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from textshards.arrays import Array
from textshards.arrays.flat import Flat
from textshards.stored.manifest import Feature

KINDS = ("answer", "entity", "sentence")
PARTS = ("begins", "ends", "labels")
SUPPORTING_SENTENCE = 2  # its label; other sentences have 1


class Block(NamedTuple):
    """The columns of a table of blocks."""

    start: Array  # in `token_ids`
    length: Array
    prefix_length: Array
    first_token: Array  # which of the document's tokens follows the prefix
    tokens: Array  # how many of the document's tokens it holds
    paragraph: Array
    is_supporting_fact: Array
    annotation_start: Array  # in `annotations`
    answers: Array  # how many annotations it has of each of KINDS
    entities: Array
    sentences: Array


class Outline(msgspec.Struct, gc=False):
    names: Sequence[str]  # of the paragraphs: HotpotQA's titles, TriviaQA's file names
    sentences: Sequence[Sequence[int]] = ()  # for each paragraph, the lengths of its sentences


class Offsets(NamedTuple):
    """For each token, its characters and whether it goes on with the word before it."""

    begins: np.ndarray
    ends: np.ndarray
    continues: np.ndarray


def features(ids: np.dtype, *, wide_annotations: bool, outline: bool, summaries: bool) -> dict[str, Feature]:
    return {
        "id": Feature("text"),
        "token_ids": Feature("ids", ids.name),
        "blocks": Feature("ids", "int32"),
        "annotations": Feature("ids", "int32" if wide_annotations else "uint16"),
        "answer_type": Feature("int"),
        "context": Feature("text"),
        "offsets": Feature("ids", "uint8"),
        "long_offsets": Feature("ids", "int32"),
        "gold": Feature("text"),
        **({"outline": Feature("text")} if outline else {}),
        **({"summary_token_ids": Feature("ids", ids.name)} if summaries else {}),
    }


# A token's byte has 1 bit for `continues`, 2 for the gap since the token before (-1 to 2) and 5 for its size.
_LONG = 31


def pack_offsets(offsets: Offsets, bounds: np.ndarray, origins: np.ndarray) -> tuple[Flat, Flat]:
    """`offsets` and `long_offsets` of documents that have the tokens `bounds` and start at `origins`."""
    before = np.roll(offsets.ends, 1)
    filled = np.diff(bounds) > 0
    before[bounds[:-1][filled]] = origins[filled]
    gaps, sizes = offsets.begins - before, offsets.ends - offsets.begins
    long = np.flatnonzero((gaps < -1) | (gaps > 2) | (sizes >= _LONG))
    codes = (gaps + 1 << 5 | sizes).astype(np.uint8)
    codes[long] = _LONG
    codes |= offsets.continues.view(np.uint8) << 7
    pairs = np.stack([gaps[long], sizes[long]], axis=1).astype(np.int32)
    return Flat(codes, bounds), Flat(pairs.ravel(), 2 * np.searchsorted(long, bounds))


def unpack_offsets(codes: np.ndarray, long_offsets: np.ndarray) -> Offsets:
    """The offsets of a document's tokens within its `context`. Those of further documents run on."""
    gaps, sizes = (codes >> 5 & 3).astype(np.int64) - 1, (codes & _LONG).astype(np.int64)
    if len(long_offsets):
        long = sizes == _LONG
        gaps[long], sizes[long] = long_offsets[::2], long_offsets[1::2]
    ends = np.cumsum(gaps + sizes)
    return Offsets(ends - sizes, ends, codes >= 128)
