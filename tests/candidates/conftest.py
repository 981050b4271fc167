import functools
import json

import pytest

import textshards


@pytest.fixture(scope="session")
def build_in():
    """Builds splits that are given as paths, or as rows for a JSON Lines file."""

    def build_in(folder, splits, **options):
        paths = dict(splits)
        for split, rows in splits.items():
            if isinstance(rows, list):
                paths[split] = folder / f"{split}.txt"
                paths[split].write_text("".join(json.dumps(row) + "\n" for row in rows))
        data_dir = folder / "data"
        return textshards.build(
            "candidates", name="mine", splits=paths, data_dir=data_dir, workers=1, **options
        )

    return build_in


@pytest.fixture
def build(build_in, tmp_path):
    return functools.partial(build_in, tmp_path)
