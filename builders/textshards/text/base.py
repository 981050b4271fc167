"""The interface that all tokenizers share."""

import abc
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

Texts = pa.Array | pa.ChunkedArray | Sequence[str]


class Tokens(NamedTuple):
    """The tokens of n texts, end to end, without special tokens. Text i has `bounds[i]:bounds[i + 1]`."""

    ids: np.ndarray  # [tokens], of the tokenizer's dtype
    bounds: np.ndarray  # int64 [n + 1]
    # With `offsets=True` only:
    begins: np.ndarray | None = None  # int32 [tokens]: the first character (code point) within its text
    ends: np.ndarray | None = None  # int32 [tokens]: one past the last
    continues: np.ndarray | None = None  # bool [tokens]: the token goes on with the word before it


class Template(NamedTuple):
    """Special ids around text: `before A after` for one text, `before A between B after` for a pair."""

    before: tuple[int, ...] = ()
    between: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    second_type: int = 0  # the token type from B on; everything before it has type 0


class Tokenizer(abc.ABC):
    """Text to ids, exactly as the tokenizer's own library gives them. Control tokens in text stay text."""

    kind: str  # "huggingface", "sentencepiece", "subwords", "bytes" or "words"
    vocab_size: int  # one more than the largest id
    pad_id: int = 0
    max_length: int | None = None  # the model's maximum, where it is known
    single: Template = Template()
    pair: Template | None = None

    @property
    def dtype(self) -> np.dtype:
        """uint16 where the vocabulary fits, with room for the ids that `with_pair_template` appends."""
        size = self.vocab_size + (2 if self.pair is None else 0)
        return np.dtype(np.uint16 if size <= 1 << 16 else np.int32)

    @abc.abstractmethod
    def encode_batch(self, texts: Texts, *, offsets: bool = False) -> Tokens:
        """Tokenizes on the calling thread alone. This is the fast path of every build."""

    def encode(self, text: str) -> list[int]:
        """The ids of one text, with its special tokens."""
        return [*self.single.before, *self.encode_batch([text]).ids.tolist(), *self.single.after]

    @abc.abstractmethod
    def decode(self, ids: Iterable[int]) -> str:
        """Text for ids, without padding and special tokens."""

    @abc.abstractmethod
    def token(self, token_id: int) -> str:
        """How one id is spelt in the vocabulary, special ones included."""

    def with_pair_template(self) -> "Tokenizer":
        """This tokenizer or, if it has no pair template, one with [CLS] and [SEP] appended as two more ids."""
        raise NotImplementedError
