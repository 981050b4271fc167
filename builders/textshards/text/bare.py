"""Stands in for the tokenizer of records that came as ids alone. An id is spelt as its number."""

from textshards.errors import OptionError
from textshards.text.base import Texts, Tokenizer, Tokens

KIND = "ids"


class BareIds(Tokenizer):
    def encode_batch(self, texts: Texts, *, offsets: bool = False) -> Tokens:
        raise OptionError(
            "These records came as ids alone. To encode text, import them with their tokenizer."
        )

    def _decode(self, ids: list[int]) -> str:
        return " ".join(map(str, ids))

    def _token(self, token_id: int) -> str:
        return str(token_id)
