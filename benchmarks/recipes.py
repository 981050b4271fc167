"""How the peers read and encode each task, without textshards. Both peer frameworks run these functions.

They do the least that yields the same tokens: a document or a context is tokenized once, and they check no
input, shuffle nothing themselves, and store no offsets, entities or characters.
"""

import collections
import functools
import itertools
import json
import os
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

NLI = ("entailment", "neutral", "contradiction")
CLS, SEP = 101, 102
BLOCK, OVERLAP = 512, 128
BREAK = re.compile("<[bB][rR] ?/?>")

Row = dict[str, Any]
Columns = dict[str, list[Any]]


def lines(path: Path) -> list[str]:
    return path.read_text("utf-8").rstrip("\n").split("\n")


def batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(itertools.islice(remaining, size)), [])


def columns_of(rows: list[Row]) -> Columns:
    return {name: [row[name] for row in rows] for name in rows[0]}


@functools.cache
def tokenizer() -> Any:
    import tokenizers

    loaded = tokenizers.Tokenizer.from_file(os.environ["PEER_TOKENIZER"])
    if hasattr(loaded, "compile"):
        return loaded.compile()
    loaded.encode_special_tokens = True
    return loaded


def token_ids(texts: list[str], *, special: bool = True) -> list[Any]:
    """By the fastest call of whichever version of `tokenizers` is imported."""
    if hasattr(tokenizer(), "encode_batch_fast"):
        return [found.ids for found in tokenizer().encode_batch_fast(texts, add_special_tokens=special)]
    encoded = tokenizer().encode_batch(texts, add_special_tokens=special, encode_special_tokens=True)
    if len(encoded[0]) < 64:  # short lists are cheaper than arrays
        return [found.ids for found in encoded]
    return [np.from_dlpack(found.ids_dlpack) for found in encoded]


def read_pairs(folder: Path) -> Iterator[Row]:
    with (folder / "train.jsonl").open("rb") as file:
        yield from map(json.loads, file)


def encode_pairs(batch: Columns) -> Columns:
    sides = {side: token_ids(batch[side]) for side in ("sentence1", "sentence2")}
    return sides | {"id": batch["pairID"], "label": list(map(NLI.index, batch["gold_label"]))}


def read_archive(path: Path) -> Iterator[Row]:
    labels = {"neg": 0, "pos": 1, "unsup": -1}
    with tarfile.open(path, "r:gz") as archive:
        for member in archive:
            parts = member.name.split("/")
            if len(parts) == 4 and (file := archive.extractfile(member)):
                yield {"id": member.name, "text": file.read().decode(), "label": labels[parts[2]]}


def encode_texts(batch: Columns) -> Columns:
    return {**batch, "text": token_ids([BREAK.sub(" ", text) for text in batch["text"]])}


def read_ranking(folder: Path) -> Iterator[Row]:
    """One row per retrieved document, with all its queries."""
    queries = dict(line.split("\t") for line in lines(folder / "queries.tsv"))
    grades = {(q, d): int(grade) for q, _, d, grade in map(str.split, lines(folder / "qrels.txt"))}
    hits = collections.defaultdict(list)
    for query, _, name, *_ in map(str.split, lines(folder / "train.run")):
        hits[name].append(query)
    for name, text in (line.split("\t", 1) for line in lines(folder / "corpus.tsv")):
        if ids := hits.get(name):
            labels = [int(grades.get((query, name), 0) > 0) for query in ids]
            yield {
                "name": name,
                "text": text,
                "ids": ids,
                "asked": [queries[q] for q in ids],
                "labels": labels,
            }


def passages_of(name: str, text: str) -> list[str]:
    words = text.split()
    numbers = list(range(max(1, -(-(len(words) - 50) // 100))))
    if len(numbers) > 16:
        from farmhash import Fingerprint64

        inner = sorted(numbers[1:-1], key=lambda k: Fingerprint64(f"{name} {k}"))[:14]
        numbers = [0, *sorted(inner), numbers[-1]]
    return [" ".join(words[100 * k : 100 * k + 150]) for k in numbers]


@functools.cache
def query_ids(text: str) -> np.ndarray:
    return np.array([CLS, *token_ids([text], special=False)[0][:62], SEP])


def encode_segments(batch: Columns) -> Columns:
    documents = list(map(passages_of, batch["name"], batch["text"]))
    encoded = map(np.asarray, token_ids([text for each in documents for text in each], special=False))
    closing, rows = np.array([SEP]), []
    for passages, name, *hits in zip(
        documents, *map(batch.get, ("name", "ids", "asked", "labels")), strict=True
    ):
        tokens = list(itertools.islice(encoded, len(passages)))
        for query, text, label in zip(*hits, strict=True):
            prefix = query_ids(text)
            cut = [ids[: 255 - len(prefix)] for ids in tokens]
            rows.append({
                "id": f"{query} {name}",
                "input_ids": np.concatenate([part for ids in cut for part in (prefix, ids, closing)]),
                "segment_lengths": [len(prefix) + len(ids) + 1 for ids in cut],
                "query_length": len(prefix),
                "label": label,
            })  # fmt: skip
    return columns_of(rows)


def read_squad(folder: Path) -> Iterator[Row]:
    for article in json.loads((folder / "train.json").read_bytes())["data"]:
        yield from article["paragraphs"]


def question_row(qa: Row, blocks: list[list[int]], find: Callable[[int], int | None]) -> Row:
    """`find` gives the token of a character of the context."""
    start, text = qa["answers"][0]["answer_start"], qa["answers"][0]["text"]
    return {
        "id": qa["id"],
        "token_ids": list(itertools.chain(*blocks)),
        "block_lengths": list(map(len, blocks)),
        "answer": [find(start) or 0, find(start + len(text) - 1) or 0],
    }


def encode_spans(batch: Columns) -> Columns:
    prefixes, rows = iter(token_ids([qa["question"] for qas in batch["qas"] for qa in qas])), []
    contexts = tokenizer().encode_batch(batch["context"], add_special_tokens=False)
    for context, qas in zip(contexts, batch["qas"], strict=True):
        ids = context.ids
        for qa, prefix in zip(qas, prefixes, strict=False):
            room = BLOCK - len(prefix) - 1
            starts = range(0, max(len(ids) - OVERLAP, 1), room - OVERLAP)
            blocks = [[*prefix, *ids[start : start + room], SEP] for start in starts]
            rows.append(question_row(qa, blocks, context.char_to_token))
    return columns_of(rows)


def encode_spans_as_usual(batch: Columns) -> Columns:
    """Hugging Face's recipe for question answering: each question is tokenized together with its context."""
    tokenizer().enable_truncation(BLOCK, stride=OVERLAP, strategy="only_second")
    asked = [(qa, context) for context, qas in zip(batch["context"], batch["qas"], strict=True) for qa in qas]
    encoded = tokenizer().encode_batch([(qa["question"], context) for qa, context in asked])
    rows = []
    for (qa, _), found in zip(asked, encoded, strict=True):
        find = functools.partial(found.char_to_token, sequence_index=1)
        rows.append(question_row(qa, [block.ids for block in (found, *found.overflowing)], find))
    return columns_of(rows)


def read_cbt(folder: Path) -> Iterator[Row]:
    return ({"text": text} for text in (folder / "train.txt").read_text("utf-8").strip().split("\n\n"))


def parse_cbt(text: str) -> tuple[list[str], list[str], list[str], str]:
    *context, last = (line.partition(" ")[2] for line in text.strip("\n").split("\n"))
    question, answer, _, candidates = last.split("\t")
    return " ".join(context).split(), question.split(), candidates.split("|"), answer


def count_words(texts: Iterable[str]) -> collections.Counter[str]:
    parts = (part for text in texts for part in parse_cbt(text)[:3])
    return collections.Counter(itertools.chain.from_iterable(parts))


class Vocabulary(dict[str, int]):
    @classmethod
    def of(cls, counts: collections.Counter[str]) -> "Vocabulary":
        ranked = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
        return cls(zip(ranked, range(2, 65_534), strict=False))

    def __missing__(self, word: str) -> int:
        return self.get(word.lower()) or self.get(word.capitalize()) or self.get(word.upper(), 1)


def encode_candidates(batch: Columns, vocabulary: Vocabulary) -> Columns:
    find, rows = vocabulary.__getitem__, []
    for context, question, candidates, answer in map(parse_cbt, batch["text"]):
        slots = {word: slot for slot, word in enumerate(candidates)}
        rows.append({
            "context_idxs": list(map(find, context)),
            "ques_idxs": list(map(find, question)),
            "cans_idxs": list(map(find, candidates)),
            "mentions": [n for at, word in enumerate(context) if word in slots for n in (at, slots[word])],
            "label": slots[answer],
        })  # fmt: skip
    return columns_of(rows)


class Recipe(NamedTuple):
    read: Callable[[Path], Iterator[Row]]
    encode: Callable[..., Columns]
    tokens: tuple[str, ...]  # the columns in which all sides must agree
    others: tuple[str, ...] = ()  # further lists of integers
    numbers: tuple[str, ...] = ("label",)
    compared: int | None = None  # how many of an example's tokens; by default all


RECIPES = {
    "pairs": Recipe(read_pairs, encode_pairs, ("sentence1", "sentence2")),
    "texts": Recipe(lambda folder: read_archive(folder / "imdb.tar.gz"), encode_texts, ("text",)),
    "segments": Recipe(
        read_ranking, encode_segments, ("input_ids", "segment_lengths"), (), ("label", "query_length")
    ),
    # Only textshards starts later blocks at a word, so the sides agree on each question's first block.
    "spans": Recipe(read_squad, encode_spans, ("token_ids",), ("block_lengths", "answer"), (), BLOCK),
    "candidates": Recipe(
        read_cbt, encode_candidates, ("context_idxs", "ques_idxs", "cans_idxs"), ("mentions",)
    ),
}
