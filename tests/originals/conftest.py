import itertools

import pytest
from originals.plain import write_records

import textshards


@pytest.fixture
def imported(tmp_path):
    """Imports a file, a pattern or a list of records as the split "train", or a dict of those by split."""
    numbers = itertools.count()

    def path_of(given):
        return (
            write_records(tmp_path / f"{next(numbers)}.tfrecord", given) if isinstance(given, list) else given
        )

    def build(task, given, **options):
        splits = {s: path_of(g) for s, g in (given if isinstance(given, dict) else {"train": given}).items()}
        data_dir = tmp_path / "imported"
        return textshards.build(
            task, name="old", splits=splits, format="original", data_dir=data_dir, **options
        )

    return build
