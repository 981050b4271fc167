"""A first-stage run for splits that come without one."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from types import ModuleType, SimpleNamespace

import numpy as np
import pyarrow as pa

from textshards.arrays.flat import Flat
from textshards.errors import InputError
from textshards.formats import columns
from textshards.text.strings import Rule, Strings, Texts, anything, in_word

# The index is made in one process's memory, which takes about as many bytes as the text has.
MAX_CORPUS_BYTES = 2 << 30
DEPTH = 1000  # of a TREC run
K1, B = 0.9, 0.4  # Anserini's defaults, which most published baselines use

# A word keeps the white space after it, which halves the number of pieces.
_WORDS = Rule(
    (lambda char: not in_word(char), in_word),
    (anything, lambda char: not in_word(char) and not char.isspace()),
)


def check_size(size: int, name: str) -> None:
    if size > MAX_CORPUS_BYTES:
        raise InputError(
            f"BM25 takes a corpus of up to {MAX_CORPUS_BYTES / (1 << 30):g} GiB, and this one is larger. "
            "Make a run with a search engine such as Anserini or Terrier, and give it as the split",
            name,
        )


class Index:
    """Lucene's BM25 with English stop words and stems, for the given queries alone."""

    def __init__(self, queries: Sequence[str], names: pa.Array, texts: Iterable[Texts]) -> None:
        """`texts` yields the documents that `names` names, a chunk at a time."""
        import Stemmer

        bm25s = _import_bm25s()
        self._stem, self._stop_words = (
            Stemmer.Stemmer("english", 0).stemWords,
            set(bm25s.stopwords.STOPWORDS_EN),
        )
        # Other words only add to a document's length, so they share the id 0 and the index stays small.
        vocabulary = {"": 0}
        terms = self._analyse(queries, lambda stem: vocabulary.setdefault(stem, len(vocabulary)))
        self._terms = dict(zip(queries, _Lists([terms]), strict=True))
        chunks = [self._analyse(chunk, lambda stem: vocabulary.get(stem, 0)) for chunk in texts]
        self._names = names
        self._index = bm25s.BM25(k1=K1, b=B, method="lucene")
        self._index.index(SimpleNamespace(ids=_Lists(chunks), vocab=vocabulary), show_progress=False)

    def _analyse(self, texts: Texts, number: Callable[[str], int]) -> Flat:
        """The terms of each text. This is several times as fast as `bm25s.tokenize`."""
        pieces, bounds = _WORDS.cut(Strings.of(texts))
        distinct, which = pieces.distinct()
        words = [piece.rstrip().lower() for piece in distinct.to_pylist()]
        terms = [
            at
            for at, word in enumerate(words)
            if len(word) > 1 and in_word(word[0]) and word not in self._stop_words
        ]
        ids = np.full(len(words), -1, np.int32)
        ids[terms] = list(map(number, self._stem([words[at] for at in terms])))
        values = ids[which]
        kept = np.flatnonzero(values >= 0)
        return Flat(
            values[kept].astype(np.min_scalar_type(ids.max(initial=0))), np.searchsorted(kept, bounds)
        )

    def run(self, queries: Sequence[str], depth: int) -> pa.Table:
        """Unsorted: the best `depth` documents that share a term with each query, and their ties."""
        found, values = [], []
        for query in queries:
            scores = self._index.get_scores_from_ids(self._terms[query])
            matches = np.flatnonzero(scores > 0)
            if len(matches) > depth:
                matches = matches[scores[matches] >= np.partition(scores[matches], -depth)[-depth]]
            found.append(matches)
            values.append(scores[matches])
        query_numbers = np.repeat(np.arange(len(queries)), list(map(len, found)))
        run = {
            "query": columns.integers(query_numbers),
            "document": self._names.take(columns.integers(np.concatenate(found))),
            "value": pa.array(np.concatenate(values).astype(np.float64)),
        }
        return pa.table(run)


class _Lists:
    """The documents as bm25s wants them, made one at a time: all the lists would take eight bytes a word."""

    def __init__(self, chunks: list[Flat]) -> None:
        self._chunks = chunks

    def __len__(self) -> int:
        return sum(len(chunk.bounds) - 1 for chunk in self._chunks)

    def __iter__(self) -> Iterator[list[int]]:
        for values, bounds in self._chunks:
            yield from (values[start:stop].tolist() for start, stop in pairwise(bounds.tolist()))


def _import_bm25s() -> ModuleType:
    """Hides JAX meanwhile. Importing bm25s would start it, and so claim the accelerator's memory."""
    hidden = sys.modules.get("jax.lax")
    sys.modules["jax.lax"] = None  # type: ignore[assignment]
    try:
        import bm25s
    finally:
        del sys.modules["jax.lax"]
        if hidden:
            sys.modules["jax.lax"] = hidden
    logging.getLogger("bm25s").setLevel(logging.NOTSET)  # it sets itself to DEBUG
    return bm25s
