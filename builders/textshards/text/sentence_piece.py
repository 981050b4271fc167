"""SentencePiece `.model` files, run by the `sentencepiece` library. They have no template."""

import functools
import importlib
from itertools import chain
from typing import Any

import numpy as np

from textshards.errors import InputError
from textshards.text.base import Files, Settings, Tokens
from textshards.text.pieces import PieceTokenizer, tokens_of
from textshards.text.strings import Rule, bounds_by_length

_SPACE = "\u2581"
_LOCAL_NORMALIZERS = {"identity", "nfkc", "nfkc_cf", "nmt_nfkc", "nmt_nfkc_cf"}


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
        schema = importlib.import_module("sentencepiece.sentencepiece_model_pb2")
        model = schema.ModelProto.FromString(self._content())
        trainer, normalizer = model.trainer_spec, model.normalizer_spec
        # Unigram breaks ties by the rounding of a score that it sums over the whole text, so it gets no cuts.
        if (
            trainer.model_type != trainer.BPE
            or trainer.treat_whitespace_as_suffix
            or normalizer.name not in _LOCAL_NORMALIZERS
            or not (normalizer.add_dummy_prefix and normalizer.remove_extra_whitespaces)
            or any(_SPACE in piece.piece[1:] or " " in piece.piece for piece in model.pieces)
            or self._library.piece_to_id(_SPACE) == self._library.unk_id()
        ):
            return None
        return Rule((str.isalnum, " ".__eq__))

    def _cuts_keep_offsets(self) -> bool:
        return False  # a word's first token covers the spaces before it, except at the start of a text

    def _tokenize(self, texts: list[str], offsets: bool) -> Tokens:
        if not offsets:
            rows = self._library.encode(texts, return_type="numpy") if texts else []
            return Tokens(np.concatenate([np.zeros(0, np.int32), *rows]), bounds_by_length(rows))
        found = self._library.encode(texts, return_type="offset_mapping") if texts else []
        ids = list(chain.from_iterable(each["ids"] for each in found))
        spans = list(chain.from_iterable(chain.from_iterable(each["offsets"] for each in found)))
        return tokens_of(ids, [len(each["ids"]) for each in found], spans)

    def _decode(self, ids: list[int]) -> str:
        return str(self._library.decode(ids))

    def _token(self, token_id: int) -> str:
        return str(self._library.id_to_piece(token_id))
