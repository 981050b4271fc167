"""The candidates task in plain, slow Python, sharing no code with the package."""

import csv
import json
import unicodedata
from collections import Counter
from itertools import groupby
from typing import NamedTuple

import numpy as np


class Example(NamedTuple):
    context: list[str]
    question: list[str]
    candidates: list[list[str]]
    right: list[int]
    ignore_case: bool = False


def words(text):
    """Runs of letters, digits and marks; every other character alone. For text without emoji."""
    found = []
    for in_word, run in groupby(text, lambda char: unicodedata.category(char)[0] in "LNM"):
        chars = "".join(run)
        found += [chars] if in_word else [char for char in chars if not char.isspace()]
    return found


def example(context, question, candidates, right, split=words, ignore_case=False):
    return Example(split(context), split(question), list(map(split, candidates)), right, ignore_case)


def read_cbt(path):
    examples = {}
    for block in path.read_text("utf-8").strip().split("\n\n"):
        *context, last = [line.split(" ", 1)[1] for line in block.split("\n")]
        question, answer, _, listed = last.split("\t")
        candidates = listed.split("|")
        right = [candidates.index(answer)]
        examples[str(len(examples))] = example(" ".join(context), question, candidates, right, str.split)
    return examples


def read_qangaroo(path):
    masked = "masked" in path.name
    return {
        entry["id"]: example(
            " ".join(entry["supports"]),
            entry["query"],
            entry["candidates"],
            [entry["candidates"].index(entry["answer"])],
            str.split if masked else words,
            ignore_case=not masked,
        )
        for entry in json.loads(path.read_text("utf-8"))
    }


def read_record(path):
    examples = {}
    for entry in map(json.loads, path.read_text("utf-8").splitlines()):
        text = entry["passage"]["text"]
        entities = [text[each["start"] : each["end"] + 1] for each in entry["passage"]["entities"]]
        candidates = sorted(set(entities), key=entities.index)
        for query in entry["qas"]:
            right = [candidates.index(answer["text"]) for answer in query.get("answers", [])]
            examples[str(query["idx"])] = example(text, query["query"], candidates, right)
    return examples


def read_cosmosqa(path):
    with path.open(encoding="utf-8", newline="") as file:
        return {
            row["id"]: example(
                row["context"], row["question"], [row[f"answer{n}"] for n in range(4)], [int(row["label"])]
            )
            for row in csv.DictReader(file)
        }


def all_words(examples):
    return [w for each in examples.values() for text in (*each[:2], *each.candidates) for w in text]


def ranked(items):
    counts = Counter(items)
    return sorted(counts, key=lambda item: (-counts[item], item))


def fields(each, word_ids, char_ids, shapes):
    """One example's fields, of the shapes in `shapes`."""
    row = {name: np.zeros(shape, np.int32) for name, shape in shapes.items()}

    def word_id(word):
        forms = (word, word.lower(), word.capitalize(), word.upper())
        return next((word_ids[form] for form in forms if form in word_ids), 1)

    for name, text in (("context", each.context), ("ques", each.question)):
        length, width = shapes[f"{name}_char_idxs"]
        for at, word in enumerate(text[:length]):
            row[f"{name}_idxs"][at], row[f"{name}_mask"][at] = word_id(word), 1
            row[f"{name}_char_idxs"][at, : len(word)] = [char_ids.get(char, 1) for char in word[:width]]

    fold = str.lower if each.ignore_case else str
    context = list(map(fold, each.context))
    for slot, candidate in enumerate(each.candidates):
        row["cans_mask"][slot], row["y_true"][slot] = bool(candidate), slot in each.right
        row["cans_idxs"][slot, : len(candidate)] = list(map(word_id, candidate))[: shapes["cans_idxs"][1]]
        wanted = list(map(fold, candidate))
        for at in range(len(context)):
            if context[at : at + len(wanted)] == wanted:
                row["cans"][slot, at : at + len(wanted)] = 1
                if slot in each.right:
                    row["ans"][at : at + len(wanted)] = 1
    return row


def check(loader, examples, train, vocabulary=None):
    """Asserts that the loader serves each of `examples` once, with the right value in every field."""
    vocabulary = ranked(all_words(train)) if vocabulary is None else vocabulary
    word_ids = {word: at for at, word in enumerate(vocabulary, 2)}
    characters = ranked("".join(all_words(train) if train else vocabulary))
    char_ids = {char: at for at, char in enumerate(characters, 2)}
    served = []
    for batch in loader:
        shapes = {name: values.shape[1:] for name, values in batch.items() if not name.startswith("example_")}
        assert {values.dtype for values in batch.values()} == {np.dtype(np.int32)}
        for at in np.flatnonzero(batch["example_mask"]):
            served.append(loader.example_ids[batch["example_index"][at]])
            for name, wanted in fields(examples[served[-1]], word_ids, char_ids, shapes).items():
                assert np.array_equal(batch[name][at], wanted), (served[-1], name)
    assert sorted(served) == sorted(examples)
