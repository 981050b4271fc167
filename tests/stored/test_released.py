"""Data that a release prepared opens, whole, in every later one.

format_1.tar.gz holds the demo's samples as version 0.1.0 built them, and in expected.json what it served from
them. Never make it anew: a new format adds an archive of its own.
"""

import json
import tarfile
from pathlib import Path

import pytest
import tensorflow_datasets as tfds

import textshards
from batches import listed
from textshards import tasks


@pytest.fixture(
    scope="module", params=sorted(Path(__file__).parent.glob("format_*.tar.gz")), ids=lambda p: p.name
)
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("task", tasks.NAMES)
def test_it_serves_and_scores_what_it_did(released, task):
    expected = json.loads((released / "expected.json").read_text())[task]
    textshards.verify(task, data_dir=released)
    loader = textshards.load(task, "train", batch_size=4, training=True, data_dir=released)
    assert listed(loader) == expected["batches"]
    assert loader.example_ids == expected["ids"]
    assert textshards.score(loader, "train", oracle=True).predictions == expected["predictions"]
    stock = tfds.load(task, split="train", data_dir=released).as_numpy_iterator()
    assert [example["id"].decode() for example in stock] == expected["ids"]
