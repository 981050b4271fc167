"""Distinct documents as one text and one run of tokens, so that all their questions are encoded at once."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textshards.arrays.flat import bounds_of
from textshards.formats.qa.records import PARAGRAPH_BREAK, Document
from textshards.tasks.spans.columns import Offsets
from textshards.tasks.spans.words import Words
from textshards.text.base import Tokenizer

_WORD_START = "\u2581"


class Marks(NamedTuple):
    """Labelled stretches of characters or tokens, from `starts` up to but without `ends`."""

    owners: np.ndarray  # the question that each belongs to, or 0 for those of the documents
    starts: np.ndarray
    ends: np.ndarray
    labels: np.ndarray

    @staticmethod
    def of(rows: Sequence[tuple[int, int, int, int]]) -> "Marks":
        return Marks(*np.array(rows, np.int64).reshape(-1, 4).T)

    def take(self, which: np.ndarray) -> "Marks":
        return Marks(*(column[which] for column in self))


class Documents:
    """Positions of characters, tokens and paragraphs run on through all the documents."""

    def __init__(self, documents: Sequence[Document], tokenizer: Tokenizer) -> None:
        self.items = documents
        self.paragraphs = [paragraph for document in documents for paragraph in document.paragraphs or ("",)]
        self.paragraph_bounds = bounds_of(np.array([len(d.paragraphs) or 1 for d in documents]))
        # A break at each end too, so that looking two characters back or ahead is always possible.
        self.text = PARAGRAPH_BREAK.join(["", *self.paragraphs, ""])
        gap = len(PARAGRAPH_BREAK)
        self.paragraph_starts = gap + bounds_of(np.array(list(map(len, self.paragraphs))) + gap)
        self.starts = self.paragraph_starts[self.paragraph_bounds[:-1]]
        self.ends = self.paragraph_starts[self.paragraph_bounds[1:]] - gap

        tokens = tokenizer.encode_batch(self.paragraphs, offsets=True)
        assert tokens.begins is not None and tokens.ends is not None and tokens.continues is not None
        self.ids, self.paragraph_tokens = tokens.ids, tokens.bounds
        self.token_bounds = tokens.bounds[self.paragraph_bounds]
        origins = np.repeat(self.paragraph_starts[:-1].astype(np.int32), np.diff(tokens.bounds))
        begins, ends = tokens.begins + origins, tokens.ends + origins
        # SentencePiece's lone word-start sign claims the next token's first character, but holds none.
        sharing = np.flatnonzero(ends[:-1] > begins[1:])
        for token_id in set(self.ids[sharing].tolist()):
            if tokenizer.token(token_id) == _WORD_START:
                signs = sharing[self.ids[sharing] == token_id]
                ends[signs] = np.maximum(begins[signs], begins[signs + 1])
        # A normalizer may reorder the marks on a letter, and searching needs the offsets in order.
        begins, ends = np.minimum.accumulate(begins[::-1])[::-1].copy(), np.maximum.accumulate(ends)
        self.offsets = Offsets(begins, ends, tokens.continues)

    @functools.cached_property
    def words(self) -> Words:
        return Words(self.text, self.paragraph_starts)

    def covering(self, marks: Marks) -> Marks:
        """The smallest run of tokens that covers each stretch of characters; empty where it has no token."""
        starts = self.offsets.ends.searchsorted(marks.starts.astype(np.int32), "right")
        ends = self.offsets.begins.searchsorted(marks.ends.astype(np.int32))
        return marks._replace(starts=starts, ends=ends)

    @functools.cached_property
    def sentences(self) -> tuple[Marks, np.ndarray]:
        """The tokens of all sentences, labelled with their own numbers, and each paragraph's bounds in them."""
        nested = [lengths for d in self.items for lengths in d.sentences or [()] * (len(d.paragraphs) or 1)]
        counts = np.array(list(map(len, nested)))
        bounds, edges = (
            bounds_of(counts),
            bounds_of(np.array([n for lengths in nested for n in lengths], np.int64)),
        )
        shift = np.repeat(self.paragraph_starts[:-1] - edges[bounds[:-1]], counts)
        # A token belongs to the sentence in which it ends, so none is in two.
        starts, ends = (
            self.offsets.ends.searchsorted((at + shift).astype(np.int32), "right")
            for at in (edges[:-1], edges[1:])
        )
        return Marks(np.zeros_like(starts), starts, ends, np.arange(len(starts))), bounds
