"""TFDS's `.subwords` vocabularies: 0 is padding, then come the subwords, then the 256 bytes."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from textshards.errors import InputError
from textshards.text.base import Files, Settings, Tokens
from textshards.text.matchers import MAX_LENGTH, Greedy
from textshards.text.pieces import PieceTokenizer, tokens_of
from textshards.text.strings import Rule
from textshards.text.utf8 import spell_byte

# In a subword "_" stands for the single space after a word, and this for an underscore.
UNDERSCORE = "\\&undsc"
FIXED_IDS = 1 + 256

_HEADER = "### SubwordTextEncoder"
_RUNS = re.compile(r"\w+|\W+")


def store(subwords: Sequence[str]) -> Files:
    """The format cannot hold line breaks, so the settings keep the subwords that have any."""
    written = [subword.replace("\r", "\\r").replace("\n", "\\n") for subword in subwords]
    broken = [(n, subword) for n, subword in enumerate(subwords) if subword != written[n]]
    lines = [_HEADER, "### Metadata: {}", *(f"'{subword}'" for subword in written), ""]
    return _settings(len(subwords), {"line_breaks": broken} if broken else {}).store(
        "\n".join(lines).encode()
    )


def from_file(content: bytes, name: str) -> Files:
    return _settings(len(parse(content, name)), {}).store(content)


def _settings(count: int, options: dict[str, Any]) -> Settings:
    return Settings(
        kind="subwords", main="vocabulary.subwords", vocab_size=FIXED_IDS + count, options=options
    )


def parse(content: bytes, name: str) -> list[str]:
    """The subwords of a file as TFDS reads them: each line without its first and last character."""
    lines = content.decode("utf-8-sig").replace("\r", "").split("\n")
    if lines[0] != _HEADER or not "".join(lines[1:2]).startswith("### Metadata"):
        raise InputError(
            f"a .subwords file starts with the lines {_HEADER!r} and '### Metadata: {{}}'", name, 1
        )
    for number, line in enumerate(lines[2:], 3):
        # Unquoted lines without letters are what TFDS writes for a subword with a line break.
        if not (line.startswith("'") and line.endswith("'")) and re.search(
            r"\w", line.replace(UNDERSCORE, "")
        ):
            raise InputError(f"expected a subword in single quotes, got {line[:40]!r}", name, number)
    return [line[1:-1] for line in lines[2:] if line[1:-1]]


class Splitter:
    """Cuts text into the runs of word and non-word characters within which subwords are matched."""

    def __init__(self, subwords: Sequence[str] = ()) -> None:
        # A subword that mixes the two kinds of character is a run of its own wherever it occurs.
        self._reserved = {UNDERSCORE, *(subword for subword in subwords if not _RUNS.fullmatch(subword))}
        longest_first = sorted(self._reserved, key=lambda subword: (-len(subword), subword))
        self._at_reserved = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        joining = set("".join(self._reserved))

        def letter(char: str) -> bool:
            return char.isalnum() or char == "_"

        def parting(char: str) -> bool:
            return not letter(char) and char not in joining

        self.rule = Rule((parting, letter), (letter, lambda char: parting(char) and char != " "))

    def runs(self, text: str) -> Iterator[str]:
        """The escaped runs, each with "_" in place of a single space after it."""
        parts = self._at_reserved.split(text)
        runs = [run for n, part in enumerate(parts) for run in ([part] if n % 2 else _RUNS.findall(part))]
        runs.reverse()
        while runs:
            run = runs.pop()
            space = "_" if runs and runs[-1] == " " else ""
            if run == UNDERSCORE:
                # Split, so that it is not read as an underscore. TFDS encodes the space after it twice.
                yield from (run[:2], run[2:] + space)
            else:
                yield run.replace("_", UNDERSCORE) + space
                if space:
                    runs.pop()


class SubwordsTokenizer(PieceTokenizer):
    @functools.cached_property
    def subwords(self) -> list[str]:
        subwords = parse(self._content(), self.settings.main)
        for n, subword in self.settings.options.get("line_breaks", ()):
            subwords[n] = subword
        return subwords

    @functools.cached_property
    def _splitter(self) -> Splitter:
        return Splitter(self.subwords)

    @functools.cached_property
    def _prefixes(self) -> dict[str, int]:
        """The id of each subword, and 0 for what only starts one."""
        ids = {subword: n for n, subword in enumerate(self.subwords, 1)}
        ids[UNDERSCORE] = len(self.subwords) + 1 + ord("_")
        return {subword[:end]: 0 for subword in ids for end in range(1, len(subword))} | ids

    def _rule(self) -> Rule:
        return self._splitter.rule

    def _matcher(self) -> Greedy | None:
        if any(re.fullmatch(r"\w+ ", subword) for subword in self.subwords):
            return None  # such a subword is matched before the text is cut into runs
        ids = {chr(byte): len(self.subwords) + 1 + byte for byte in range(128)}
        ids |= {s.replace("_", " "): n for n, s in enumerate(self.subwords, 1) if " " not in s}
        return Greedy(ids, ids, f"[0-9A-Za-z]{{1,{MAX_LENGTH}}} ?")

    def _match(self, run: str) -> Iterator[tuple[int, int, int]]:
        """The id, begin and end of the longest subword at each point, or else of a character's bytes."""
        find, first_byte, begin = self._prefixes.get, len(self.subwords) + 1, 0
        while begin < len(run):
            best, end = 0, begin + 1
            for reach in range(begin + 1, len(run) + 1):
                found = find(run[begin:reach])
                if found is None:
                    break
                if found:
                    best, end = found, reach
            if best:
                yield best, begin, end
            else:
                for byte in run[begin].replace("_", " ").encode():
                    yield first_byte + byte, begin, end
            begin = end

    def _tokenize(self, texts: list[str], offsets: bool) -> Tokens:
        ids: list[int] = []
        spans: list[int] = []
        lengths = []
        for text in texts:
            before, start = len(ids), 0
            for run in self._splitter.runs(text):
                places = _places(run)
                for token_id, begin, end in self._match(run):
                    ids.append(token_id)
                    spans += (
                        min(start + places[begin], len(text) - 1),
                        min(start + places[end - 1] + 1, len(text)),
                    )
                start += places[-1] + 1
            lengths.append(len(ids) - before)
        return tokens_of(ids, lengths, spans)

    def _decode(self, ids: list[int]) -> str:
        return b"".join(map(self._bytes, ids)).decode(errors="replace")

    def _bytes(self, token_id: int) -> bytes:
        if token_id > len(self.subwords):
            return bytes([token_id - len(self.subwords) - 1])
        return re.sub(r"_\Z", " ", self.subwords[token_id - 1]).replace(UNDERSCORE, "_").encode()

    def _token(self, token_id: int) -> str:
        if token_id > len(self.subwords):
            return spell_byte(token_id - len(self.subwords) - 1)
        return self.subwords[token_id - 1] if token_id else "[PAD]"


def _places(run: str) -> Sequence[int]:
    """For each character of an escaped run, its position before escaping."""
    if UNDERSCORE not in run:
        return range(len(run))
    return [
        n for n, part in enumerate(re.findall(re.escape(UNDERSCORE) + "|.", run, re.DOTALL)) for _ in part
    ]
