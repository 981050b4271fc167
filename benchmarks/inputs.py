"""The raw files that every side starts from, made of real text from the folder that TEXTSHARDS_DATA names.

pairs       JSON Lines. A sentence is the first half of a real one and the second half of another, so that
            few repeat: nine in ten from SNLI, the rest from RTE and PAWS. A premise has three hypotheses.
texts       IMDB's archive itself. At the other sizes, a like archive of reviews spliced in that way.
segments    Robust04's titles, each with a run of IMDB reviews drawn at random, and random grades.
spans       SQuAD's JSON: distinct stretches of IMDB's reviews, each with four or five of SQuAD's questions.
            An answer is one to four words of the stretch.
candidates  See cbt_from_prose.py.
"""

import functools
import gzip
import io
import itertools
import json
import os
import random
import re
import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path

import cbt_from_prose
import recipes

SIZES = ("small", "real", "tenfold")
REAL = {"pairs": 550_152, "texts": 100_000, "segments": 250_000, "spans": 87_599, "candidates": 100_000}
SMALL = 1000
VECTOR_LINES = 2_000_000


def data(pattern: str) -> Path:
    return next(Path(os.environ["TEXTSHARDS_DATA"]).glob(pattern))


def made_once(folder: Path, write: Callable[[Path], None]) -> Path:
    """A folder that `write` has filled, in this invocation or an earlier one."""
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(folder)
    return folder


def raw_files(work: Path, task: str, size: str) -> Path:
    count = {"small": SMALL, "real": REAL[task], "tenfold": 10 * REAL[task]}[size]
    write = {"pairs": pairs, "texts": texts, "segments": segments, "spans": spans, "candidates": candidates}
    return made_once(work / "inputs" / size / task, lambda at: write[task](at, count, random.Random(0)))


@functools.cache
def reviews(count: int) -> list[str]:
    rows = recipes.read_archive(data("imdb/aclImdb_v1*.tar.gz"))
    return [" ".join(row["text"].replace("<br />", " ").split()) for row in itertools.islice(rows, count)]


def spliced(pool: list[str], rng: random.Random) -> str:
    first, second = rng.choice(pool), rng.choice(pool)
    cuts = [text.find(" ", len(text) // 2) + 1 for text in (first, second)]
    return (first[: cuts[0]] + second[cuts[1] :]).strip() or second


def pairs(folder: Path, count: int, rng: random.Random) -> None:
    files = [data(f"snli/snli_1.0_{split}.jsonl.gz") for split in ("dev", "test")]
    snli = [json.loads(line) for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]
    premises, hypotheses = ([row[side] for row in snli] for side in ("sentence1", "sentence2"))
    lines = [line for name in ("rte/train.tsv", "paws/dev.tsv") for line in recipes.lines(data(name))[1:]]
    others = [sentence for line in lines for sentence in line.split("\t")[1:3] if sentence]
    with (folder / "train.jsonl").open("w") as file:
        for number, label in zip(range(count), itertools.cycle(recipes.NLI)):
            if number % 3 == 0:
                premise = spliced(premises if rng.random() < 0.9 else others, rng)
            hypothesis = spliced(hypotheses if rng.random() < 0.9 else others, rng)
            row = {"pairID": f"p{number}", "sentence1": premise, "sentence2": hypothesis, "gold_label": label}
            print(json.dumps(row), file=file)


def texts(folder: Path, count: int, rng: random.Random) -> None:
    if count == REAL["texts"]:
        shutil.copyfile(data("imdb/aclImdb_v1*.tar.gz"), folder / "imdb.tar.gz")
        return
    places = ["test/neg", "test/pos", "train/neg", "train/pos", *["train/unsup"] * 4]
    with tarfile.open(folder / "imdb.tar.gz", "w:gz", compresslevel=1) as archive:
        for number in range(count):
            content = spliced(reviews(count), rng).encode()
            member = tarfile.TarInfo(f"aclImdb/{places[number * len(places) // count]}/{number}_0.txt")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def segments(folder: Path, count: int, rng: random.Random) -> None:
    documents, depth = reviews(count), min(1000, count // 10)
    titles = re.findall(r"<title>(.*?)<desc>", data("robust04/topics.robust04.txt").read_text(), re.DOTALL)
    queries = list(zip(range(1, count // depth + 1), itertools.cycle(titles)))
    run = [
        (query, *hit) for query, _ in queries for hit in enumerate(rng.sample(range(len(documents)), depth))
    ]
    contents = {
        "corpus.tsv": (f"D{number}\t{text}\n" for number, text in enumerate(documents)),
        "queries.tsv": (f"{query}\t{' '.join(title.split())}\n" for query, title in queries),
        "train.run": (f"{query} Q0 D{found} {rank + 1} {depth - rank} run\n" for query, rank, found in run),
        "qrels.txt": (f"{query} 0 D{found} {rng.randint(0, 2)}\n" for query, _, found in run[::10]),
    }
    for name, lines in contents.items():
        (folder / name).write_text("".join(lines), "utf-8")


def spans(folder: Path, count: int, rng: random.Random) -> None:
    articles = json.loads(data("squad/dev-v1.1.subset.json").read_bytes())["data"]
    models = [paragraph for article in articles for paragraph in article["paragraphs"]]
    questions = [qa["question"] for paragraph in models for qa in paragraph["qas"]]
    prose = itertools.chain.from_iterable(map(str.split, itertools.cycle(reviews(count))))
    numbers, paragraphs = iter(range(count)), []
    while some := list(itertools.islice(numbers, rng.choice((4, 5, 5)))):
        words, qas = list(itertools.islice(prose, len(rng.choice(models)["context"].split()))), []
        for number in some:
            at = rng.randrange(1, len(words))
            answer = " ".join(words[at : at + rng.randint(1, 4)])
            answers = [{"text": answer, "answer_start": len(" ".join(words[:at])) + 1}]
            qas.append({"id": f"q{number}", "question": rng.choice(questions), "answers": answers})
        paragraphs.append({"context": " ".join(words), "qas": qas})
    articles = [
        {"title": f"a{n}", "paragraphs": some} for n, some in enumerate(recipes.batches(paragraphs, 43))
    ]
    (folder / "train.json").write_text(json.dumps({"version": "1.1", "data": articles}))


def candidates(folder: Path, count: int, rng: random.Random) -> None:
    cbt_from_prose.write_questions(folder / "train.txt", count, step=1 if count > REAL["candidates"] else 2.5)


def vectors(folder: Path, count: int) -> None:
    """GloVe's first 500 vectors of 50 dimensions, over and over, with a number added to each word."""
    rows = [line.split(" ", 1) for line in recipes.lines(data("vectors/glove.500.50d.txt"))]
    with (folder / "vectors.txt").open("w", encoding="utf-8") as file:
        for number, (word, values) in zip(range(count), itertools.cycle(rows)):
            file.write(f"{word}{number if number >= len(rows) else ''} {values}\n")


def training_reviews(folder: Path, count: int) -> None:
    rows = recipes.read_archive(data("imdb/aclImdb_v1*.tar.gz"))
    labelled = (row["text"] for row in rows if "/train/" in row["id"] and row["label"] >= 0)
    (folder / "reviews.json").write_text(json.dumps(list(itertools.islice(labelled, count))))
