"""The wheel, installed outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from batches import run_python
from textshards import tasks

ROOT = Path(__file__).parent.parent

BUILD = """
import sys, textshards
from importlib.util import find_spec

print(textshards.__file__, find_spec("datasets").origin, sep="\\n")
options = {"tokenizer": "subwords", "vocab_size": 300, "labels": ["pos", "neg"], "shard_bytes": 400}
for workers in (1, 2):
    built = textshards.build("texts", name="a", splits={"train": sys.argv[1]}, workers=workers,
                             data_dir=f"data {workers}", **options)
    print(built.data_dir)
"""


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """Arguments for a subprocess that sees the installed wheel first."""
    folder = tmp_path_factory.mktemp("outside")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", *folder.glob("*.whl"), folder / "site"], check=True
    )
    return {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder / "site")}}


def test_two_workers_write_the_bytes_of_one_and_datasets_is_hugging_faces(outside):
    ours, theirs, *folders = run_python(
        BUILD, ROOT / "datasets/samples/texts/train.csv", **outside
    ).splitlines()
    assert Path(ours).is_relative_to(outside["cwd"] / "site")
    assert Path(theirs).with_name("arrow_dataset.py").exists()
    one, two = ({p.name: p.read_bytes() for p in Path(f).rglob("*") if p.is_file()} for f in folders)
    assert len([name for name in one if ".tfrecord-" in name]) > 1
    assert one == two


def test_the_checkout_does_not_hide_hugging_faces_datasets():
    origin = run_python("import importlib.util as u; print(u.find_spec('datasets').origin)", cwd=ROOT)
    assert Path(origin.strip()).with_name("arrow_dataset.py").exists()


def test_the_demo_shows_every_task_without_noise(outside):
    done = subprocess.run(
        [sys.executable, "-m", "textshards", "demo"], capture_output=True, text=True, **outside
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert [line[3:-3] for line in done.stdout.splitlines() if line.startswith("== ")] == list(tasks.NAMES)
    assert done.stdout.count("example_index") >= len(tasks.NAMES)
