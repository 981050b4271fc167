"""SentencePiece `.model` files, run by the `sentencepiece` library. They have no template."""

import functools
from itertools import chain
from typing import Any

from textshards.errors import InputError
from textshards.text.base import Files, Settings, Tokens
from textshards.text.pieces import PieceTokenizer, tokens_of
from textshards.text.strings import Rule

_SPACE = "\u2581"


def _load(content: bytes) -> Any:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_proto=content, num_threads=1)


def from_file(content: bytes, name: str) -> Files:
    try:
        library = _load(content)
        size = library.get_piece_size()
    except RuntimeError:
        size = 0
    if not size:
        raise InputError("not a SentencePiece model", name)
    pad_id = next((i for i in (library.pad_id(), library.eos_id()) if i >= 0), size)
    settings = Settings(kind="sentencepiece", main="sentencepiece.model", vocab_size=size, pad_id=pad_id)
    return (settings.appending("[PAD]") if pad_id == size else settings).store(content)


class SentencePieceTokenizer(PieceTokenizer):
    @functools.cached_property
    def _library(self) -> Any:
        return _load(self._content())

    def _rule(self) -> Rule | None:
        return None

    def _tokenize(self, texts: list[str], offsets: bool) -> Tokens:
        if not offsets:
            rows = self._library.encode(texts) if texts else []
            return tokens_of(list(chain.from_iterable(rows)), list(map(len, rows)), None)
        found = self._library.encode(texts, return_type="offset_mapping") if texts else []
        ids = list(chain.from_iterable(each["ids"] for each in found))
        spans = list(chain.from_iterable(chain.from_iterable(each["offsets"] for each in found)))
        return tokens_of(ids, [len(each["ids"]) for each in found], spans)

    def _decode(self, ids: list[int]) -> str:
        return str(self._library.decode(ids))

    def _token(self, token_id: int) -> str:
        return str(self._library.id_to_piece(token_id))
