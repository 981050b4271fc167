"""The fast path of every tokenizer: cut texts into pieces, tokenize each distinct piece once, and gather."""

import abc
import functools
from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

from textshards.text.base import Tokenizer, Tokens
from textshards.text.strings import (
    CharacterTable,
    Rule,
    Strings,
    Texts,
    bounds_of,
    code_points,
    in_word,
    ranges,
)

# The cache starts afresh when it holds this many pieces, or this many bytes of them: about 150 MB in all.
CACHE_PIECES = 1 << 20
CACHE_BYTES = 16 << 20

_IN_WORD = CharacterTable(in_word)


class PieceTokenizer(Tokenizer):
    """A tokenizer that gives a text the tokens of its pieces, each taken as a text of its own."""

    @abc.abstractmethod
    def _rule(self) -> Rule | None:
        """Where a cut provably changes no id and no offset. None sends whole texts to `_tokenize`."""

    @abc.abstractmethod
    def _tokenize(self, texts: list[str], offsets: bool) -> Tokens:
        """The slow, exact tokenizer. `continues` may be left out, and then follows from the offsets."""

    def encode_batch(self, texts: Texts, *, offsets: bool = False) -> Tokens:
        strings = Strings.of(texts)
        if self._cuts is None:
            return self._complete(strings.arrow().to_pylist(), offsets)
        pieces, text_bounds = self._cuts.cut(strings)
        cache = self._caches[offsets]
        entries = cache.entries(pieces)
        table, lengths = cache.tokens, cache.lengths.take(entries)
        bounds = bounds_of(lengths)
        rows = ranges(table.bounds.take(entries), lengths, bounds)
        tokens = Tokens(table.ids.take(rows), bounds[text_bounds])
        if table.begins is None or table.ends is None or table.continues is None:
            return tokens
        starts = strings.characters_before(pieces.bounds)
        shift = np.repeat(starts[:-1] - np.repeat(starts[text_bounds[:-1]], np.diff(text_bounds)), lengths)
        shift = shift.astype(np.int32)
        begins, ends = table.begins.take(rows) + shift, table.ends.take(rows) + shift
        return Tokens(tokens.ids, tokens.bounds, begins, ends, table.continues.take(rows))

    @functools.cached_property
    def _cuts(self) -> Rule | None:
        return self._rule()

    @functools.cached_property
    def _caches(self) -> dict[bool, "Cache"]:
        return {
            offsets: Cache(functools.partial(self._complete, offsets=offsets)) for offsets in (False, True)
        }

    def _complete(self, texts: list[str], offsets: bool) -> Tokens:
        tokens = self._tokenize(texts, offsets)
        ids = tokens.ids.astype(self.dtype)
        if not offsets:
            return Tokens(ids, tokens.bounds)
        continues = _continuations(texts, tokens) if tokens.continues is None else tokens.continues
        return tokens._replace(ids=ids, continues=continues)


def tokens_of(ids: Sequence[int], lengths: Sequence[int] | np.ndarray, spans: Sequence[int] | None) -> Tokens:
    """Tokens from flat lists: `spans` holds each token's begin and end in turn."""
    tokens = Tokens(np.array(ids, np.int32), bounds_of(lengths))
    if spans is None:
        return tokens
    begins, ends = np.array(spans, np.int32).reshape(-1, 2).T.copy()
    return tokens._replace(begins=begins, ends=ends)


def _continuations(texts: list[str], tokens: Tokens) -> np.ndarray:
    """True where a token shares a character with the one before, or meets it between letters or digits."""
    assert tokens.begins is not None and tokens.ends is not None
    lengths = np.diff(tokens.bounds)
    begins = np.repeat(bounds_of(list(map(len, texts)))[:-1], lengths) + tokens.begins
    letters = _IN_WORD[code_points("".join(texts) + " ")].view(bool)
    before = np.roll(tokens.ends, 1)
    continues = (tokens.begins < before) | ((tokens.begins == before) & letters[begins] & letters[begins - 1])
    continues[tokens.bounds[:-1][lengths > 0]] = False
    return continues


class Cache:
    """The tokens of the pieces seen so far: entry e has `tokens.bounds[e]:tokens.bounds[e + 1]`."""

    def __init__(self, tokenize: Callable[[list[str]], Tokens]) -> None:
        self._tokenize = tokenize
        self._clear()

    def _clear(self) -> None:
        self.tokens = self._tokenize([])
        self.lengths = np.zeros(0, np.int64)
        self._entries: dict[str, int] = {}
        self._size = 0

    def entries(self, pieces: Strings) -> np.ndarray:
        """Each piece's entry, valid until the next call."""
        if len(self._entries) > CACHE_PIECES or self._size > CACHE_BYTES:
            self._clear()
        distinct, which = pieces.distinct()
        keys = distinct.to_pylist()
        entries = np.fromiter(map(self._entries.get, keys, repeat(-1)), np.int64, len(keys))
        new = np.flatnonzero(entries < 0)
        if len(new):
            entries[new] = self._add([keys[i] for i in new.tolist()])
        return entries.take(which)

    def _add(self, pieces: list[str]) -> range:
        old, new = self.tokens, self._tokenize(pieces)
        new = new._replace(bounds=new.bounds[1:] + old.bounds[-1])
        self.tokens = Tokens._make(a if a is None else np.append(a, b) for a, b in zip(old, new, strict=True))
        self.lengths = np.diff(self.tokens.bounds)
        entries = range(len(self._entries), len(self._entries) + len(pieces))
        self._entries.update(zip(pieces, entries, strict=True))
        self._size += sum(map(len, pieces))
        return entries
