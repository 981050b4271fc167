"""Builds SNLI and IMDB at their size and at ten times that, and checks how time and memory grow.

    TEXTSHARDS_DATA=... python benchmarks/scaling.py WORK_FOLDER

It needs 10 GB there. The pairs are SNLI's own development and test rows, parse trees and all, repeated under
new ids; the reviews are those of inputs.py. It fails if CPU time grows more than 11-fold, or if the memory of
all processes together passes 3 GB.
"""

import functools
import gzip
import itertools
import resource
import shutil
import sys
from pathlib import Path

import inputs
import timing

MOST_GROWTH = 11
MOST_MEMORY = 3e9
SNLI_ROWS = 570_152
TOKENIZER = "google-bert/bert-base-uncased"


def snli(count: int, folder: Path) -> None:
    files = [inputs.data(f"snli/snli_1.0_{split}.jsonl.gz") for split in ("dev", "test")]
    lines = [line for file in files for line in gzip.decompress(file.read_bytes()).splitlines(keepends=True)]
    with (folder / "train.jsonl").open("wb") as file:
        for number, line in zip(range(count), itertools.cycle(lines)):
            file.write(line.replace(b'"pairID": "', b'"pairID": "%d-' % number))


def arguments(work: Path, corpus: str, size: str) -> list[object]:
    if corpus == "IMDB":
        return ["imdb_texts/subwords8k", "--source", inputs.raw_files(work, "texts", size) / "imdb.tar.gz"]
    write = functools.partial(snli, SNLI_ROWS * (10 if size == "tenfold" else 1))
    folder = inputs.made_once(work / "inputs" / size / "snli", write)
    return ["pairs", "--name", "scaled", "--split", f"train={folder}/train.jsonl", "--tokenizer", TOKENIZER]


def cpu_seconds() -> float:
    """Of all finished child processes and theirs."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(work: Path) -> int:
    print("| Corpus | Size | Seconds | CPU seconds | Peak memory, MB |\n|---|---|---|---|---|")
    verdicts = []
    for corpus in ("SNLI", "IMDB"):
        cpu, memory = [], []
        for size in ("real", "tenfold"):
            build = [sys.executable, "-m", "textshards", "build", *arguments(work, corpus, size)]
            before = cpu_seconds()
            run = timing.run([*build, "--data-dir", work / "scaled", "--workers", 2, "--overwrite"])
            cpu.append(cpu_seconds() - before)
            memory.append(run.memory)
            shutil.rmtree(work / "scaled")
            print(
                f"| {corpus} | {size} | {run.seconds:.1f} | {cpu[-1]:.1f} | {run.memory / 1e6:,.0f} |",
                flush=True,
            )
        verdicts.append((corpus, cpu[1] / cpu[0], max(memory)))
    for corpus, growth, peak in verdicts:
        print(f"{corpus}: CPU time grows {growth:.1f}-fold, and memory peaks at {peak / 1e9:.2f} GB.")
    return any(growth > MOST_GROWTH or peak > MOST_MEMORY for _, growth, peak in verdicts)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()))
