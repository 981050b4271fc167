"""Batches as plain lists, and the texts of the loader's test data."""

import subprocess
import sys


def text_of(number):
    """1 to 64 letters; the first 64 numbers have one of each length."""
    return "".join(chr(97 + (number + i * i) % 26) for i in range(number * 37 % 64 + 1))


def listed(batches):
    if hasattr(batches, "as_numpy_iterator"):
        batches = batches.as_numpy_iterator()
    return [{name: values.tolist() for name, values in batch.items()} for batch in batches]


def joined(hosts):
    """The hosts' batches of each step, end to end."""
    return [
        {name: [row for b in step for row in b[name]] for name in step[0]}
        for step in zip(*hosts, strict=True)
    ]


def indices(batches):
    return [index for batch in batches for index in batch["example_index"] if index >= 0]


def run_python(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def rows_by_id(loader):
    return {
        loader.example_ids[index]: {name: values[row] for name, values in batch.items()}
        for batch in listed(loader)
        for row, index in enumerate(batch["example_index"])
        if index >= 0
    }
