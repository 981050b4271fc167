"""Tokenizers, vocabularies and word vectors. A tokenizer's own library is imported on first use."""

from textshards.text.base import Files, Template, Texts, Tokenizer, Tokens
from textshards.text.learners import Learner
from textshards.text.specs import open_tokenizer, pin, read_embeddings, resolve
from textshards.text.words import Words, WordsTokenizer, split_words

__all__ = [
    "Files",
    "Learner",
    "Template",
    "Texts",
    "Tokenizer",
    "Tokens",
    "Words",
    "WordsTokenizer",
    "open_tokenizer",
    "pin",
    "read_embeddings",
    "resolve",
    "split_words",
]
