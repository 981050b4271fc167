"""The command lines that the suite times."""

import sys
from pathlib import Path
from typing import Any

import inputs

HERE = Path(__file__).resolve().parent
TEXTSHARDS = (sys.executable, "-m", "textshards")
BERT = "google-bert/bert-base-uncased"
SUBWORDS = "imdb/subwords8k/text.text.subwords"


def script(name: str, *arguments: Any) -> list[Any]:
    return [sys.executable, HERE / f"{name}.py", *arguments]


def build_command(case: str, raw: Path, out: Path) -> list[Any]:
    """A case is a task, or "bags": IMDB's training split in the published subwords."""
    imdb = f"{raw}/imdb.tar.gz::aclImdb"
    labelled = {split: f"{imdb}/{split}/{{neg,pos}}/*.txt" for split in ("train", "test")}
    folders = {"format": "folders", "labels": '["neg", "pos"]'}
    splits, options = {
        "pairs": ({"train": raw / "train.jsonl"}, {}),
        "texts": (
            labelled | {"unsupervised": f"{imdb}/train/unsup/*.txt"},
            folders | {"keep_breaks": "false", "unlabelled_splits": '["unsupervised"]'},
        ),
        "bags": ({"train": labelled["train"]}, folders),
        "segments": (
            {"train": raw / "train.run"},
            {"corpus": raw / "corpus.tsv", "queries": raw / "queries.tsv", "qrels": raw / "qrels.txt"},
        ),
        "spans": ({"train": raw / "train.json"}, {}),
        "candidates": ({"train": raw / "train.txt"}, {"max_length": 1000, "ques_limit": 100}),
    }[case]
    tokenizer = {"bags": inputs.data(SUBWORDS), "candidates": "words"}.get(case, BERT)
    flags = [f"--split={name}={files}" for name, files in splits.items()]
    flags += [f"--set={name}={value}" for name, value in options.items()]
    return [
        *TEXTSHARDS,
        "build",
        task_of(case),
        "--name=bench",
        f"--data-dir={out}",
        f"--tokenizer={tokenizer}",
        *flags,
    ]


def task_of(case: str) -> str:
    return "texts" if case == "bags" else case
