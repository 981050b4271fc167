import os
from pathlib import Path

import pytest
import wrapt
from hypothesis import HealthCheck, settings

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
