import functools
import os
from pathlib import Path

import pytest
import wrapt
from hypothesis import HealthCheck, settings

from corpora import as_bytes, tsv_of

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("NO_GCE_CHECK", "true")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@wrapt.when_imported("tensorflow_datasets.core.utils.gcs_utils")
def keep_stock_builders_off_the_network(gcs_utils):
    gcs_utils._is_gcs_disabled = True


@pytest.fixture(scope="session")
def real_data():
    """The folder of public corpora that TEXTSHARDS_DATA names."""
    folder = os.environ.get("TEXTSHARDS_DATA")
    if not folder:
        pytest.skip("TEXTSHARDS_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """The builder of a task's demo sample, with a few examples to a shard: `samples("pairs")`."""
    import textshards
    from textshards import catalogue

    data_dir = tmp_path_factory.mktemp("samples")

    @functools.cache
    def sample(task):
        return textshards.build(catalogue.samples()[task], name=task, data_dir=data_dir, shard_bytes=500)

    return sample


@pytest.fixture
def build_table(tmp_path):
    """Builds a task from one table per split, given as rows or as the file's content."""
    import textshards

    def build(task, *, suffix=".tsv", tokenizer="bytes", train=None, test=None, **options):
        splits = {}
        for split, table in (("train", train), ("test", test)):
            if table is not None:
                splits[split] = tmp_path / f"{split}{suffix}"
                splits[split].write_bytes(
                    as_bytes(table if isinstance(table, str | bytes) else tsv_of(*table))
                )
        data_dir = tmp_path / "data"
        return textshards.build(
            task, name="mine", splits=splits, tokenizer=tokenizer, data_dir=data_dir, **options
        )

    return build
