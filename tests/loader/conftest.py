import functools

import pytest

import textshards
from batches import text_of
from corpora import tsv_of


@pytest.fixture(scope="session")
def numbered(tmp_path_factory):
    """A texts dataset of `size` rows, whose row with the id n has `text_of(n)` and the label n % 3."""
    folder = tmp_path_factory.mktemp("numbered")

    @functools.cache
    def dataset(size, shard_bytes=700):
        path = folder / f"{size}.tsv"
        path.write_text(tsv_of(["text", "label"], *([text_of(n), n % 3] for n in range(size))))
        options = {"tokenizer": "bytes", "labels": [0, 1, 2], "shard_bytes": shard_bytes}
        return textshards.build("texts", name="numbered", splits={"train": path}, data_dir=folder, **options)

    return dataset
