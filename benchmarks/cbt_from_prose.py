"""Writes seeded questions in the Children's Book Test's format, made from the prose of IMDB's reviews.

    python benchmarks/cbt_from_prose.py 100000 questions.txt

They stand in for the real corpus in benchmarks: the sizes and the repetition are alike, the task is not.
"""

import argparse
import os
import random
import re
import tarfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

CONTEXT_SENTENCES = 20
CANDIDATES = 10

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?:<br />)+")
_WORD = re.compile(r"\w+(?=n't)|n't|'\w+|\w+(?:-\w+)*|\S")


def write_questions(path: Path, count: int, *, seed: int = 0, step: float = 2.5) -> None:
    """Writes `count` questions. The reviews come from the folder that TEXTSHARDS_DATA names.

    As in CBT, a window slides over running text, so neighbouring questions share sentences. It moves by
    `step` sentences on average, or further where it finds no question; from 21 on, no sentence is shared.
    """
    rng = random.Random(seed)
    window: deque[list[str]] = deque(maxlen=CONTEXT_SENTENCES + 1)
    written, wait = 0, float(CONTEXT_SENTENCES)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for sentence in _sentences():
            if written == count:
                return
            window.append(sentence)
            wait -= 1
            if wait < 0 and (question := _question(list(window), rng)):
                file.write(question)
                written, wait = written + 1, max(wait, -1) + step
    if written < count:
        raise ValueError(f"The reviews make {written:,} questions at a step of {step}; got {count:,}.")


def _sentences() -> Iterator[list[str]]:
    (archive,) = (Path(os.environ["TEXTSHARDS_DATA"]) / "imdb").glob("aclImdb_v1*.tar.gz")
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            if re.search(r"/(pos|neg|unsup)/.*\.txt$", member.name) and (review := tar.extractfile(member)):
                for sentence in _SENTENCE_END.split(review.read().decode()):
                    if words := _WORD.findall(sentence):
                        yield words


def _question(sentences: list[list[str]], rng: random.Random) -> str | None:
    """The gap is a word of the last sentence that also occurs before it. Short words are never candidates."""
    *context, last = sentences
    known = dict.fromkeys(word for words in context for word in words if len(word) > 3 and word.isalpha())
    gaps = [at for at, word in enumerate(last) if word in known]
    if not gaps or len(known) < CANDIDATES:
        return None
    gap = rng.choice(gaps)
    del known[last[gap]]
    candidates = sorted([last[gap], *rng.sample(list(known), CANDIDATES - 1)])
    question = " ".join([*last[:gap], "XXXXX", *last[gap + 1 :]])
    lines = [*map(" ".join, context), f"{question}\t{last[gap]}\t\t{'|'.join(candidates)}"]
    return "".join(f"{number} {line}\n" for number, line in enumerate(lines, 1)) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("path", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--step", type=float, default=2.5)
    write_questions(**vars(parser.parse_args()))
