"""The command lines that the suite times."""

import json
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


def build_arguments(case: str, raw: Path, out: Path) -> dict[str, Any]:
    """For `textshards.build`. A case is a task, or "bags": IMDB's training split in published subwords."""
    imdb = f"{raw}/imdb.tar.gz::aclImdb"
    labelled = {split: f"{imdb}/{split}/{{neg,pos}}/*.txt" for split in ("train", "test")}
    folders = {"format": "folders", "labels": ["neg", "pos"]}
    splits, options = {
        "pairs": ({"train": f"{raw}/train.jsonl"}, {}),
        "texts": (
            labelled | {"unsupervised": f"{imdb}/train/unsup/*.txt"},
            folders | {"keep_breaks": False, "unlabelled_splits": ["unsupervised"]},
        ),
        "bags": ({"train": labelled["train"]}, folders),
        "segments": (
            {"train": f"{raw}/train.run"},
            {"corpus": f"{raw}/corpus.tsv", "queries": f"{raw}/queries.tsv", "qrels": f"{raw}/qrels.txt"},
        ),
        "spans": ({"train": f"{raw}/train.json"}, {}),
        "candidates": ({"train": f"{raw}/train.txt"}, {"max_length": 1000, "ques_limit": 100}),
    }[case]
    tokenizer = {"bags": str(inputs.data(SUBWORDS)), "candidates": "words"}.get(case, BERT)
    return {"name": "bench", "data_dir": str(out), "tokenizer": tokenizer, "splits": splits} | options


def build_call(case: str, raw: Path, out: Path) -> list[Any]:
    """The same build from a script, which keeps all of Beam's and TFDS's features."""
    code = f"import textshards; textshards.build({task_of(case)!r}, **{build_arguments(case, raw, out)!r})"
    return [sys.executable, "-c", code]


def build_command(case: str, raw: Path, out: Path) -> list[Any]:
    given = build_arguments(case, raw, out)
    flags = [f"--{name.replace('_', '-')}={given.pop(name)}" for name in ("name", "data_dir", "tokenizer")]
    flags += [f"--split={name}={files}" for name, files in given.pop("splits").items()]
    flags += [f"--set={name}={json.dumps(value)}" for name, value in given.items()]
    return [*TEXTSHARDS, "build", task_of(case), *flags]


def task_of(case: str) -> str:
    return "texts" if case == "bags" else case
