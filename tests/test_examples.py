"""Each training script runs for a few steps on the samples."""

import subprocess
import sys
from pathlib import Path

import pytest

import textshards
from textshards import tasks

EXAMPLES = Path(__file__).parent.parent / "examples"


def metrics(task, builder, *flags):
    command = [sys.executable, EXAMPLES / f"train_{task}.py", builder.data_dir, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    lines = (line.rpartition(": ") for line in done.stdout.splitlines())
    return {name: float(value) for name, _, value in lines if name and not value.startswith("loss")}


@pytest.mark.parametrize("task", tasks.NAMES)
def test_a_few_steps_end_in_a_score(samples, task):
    found = metrics(task, samples(task), "--test=train", "--steps=3", "--batch-size=8")
    assert 0 <= found[{"segments": "nDCG@10", "spans": "f1"}.get(task, "accuracy")] <= 1


def test_the_bag_of_words_reaches_85_percent_on_imdb(real_data, tmp_path):
    vocabulary = real_data / "imdb/subwords8k/text.text.subwords"
    archive = real_data / "imdb/aclImdb_v1.repacked.tar.gz"
    builder = textshards.build(
        "imdb_texts/subwords8k", source=archive, tokenizer=vocabulary, data_dir=tmp_path
    )
    assert metrics("texts", builder)["accuracy"] >= 0.85
