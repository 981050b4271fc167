import subprocess
import sys

import pytest

HIDDEN_FROM_ONE_THREAD = """
import importlib
from concurrent.futures import ThreadPoolExecutor
from textshards import startup
startup.own_process()
with startup.quick_imports():
    try:
        import google.auth
    except ImportError:
        print("hidden", ThreadPoolExecutor().submit(importlib.import_module, "google.auth").result().__name__)
"""


def printed(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_connectors_are_hidden_from_the_importing_thread_alone():
    assert printed(HIDDEN_FROM_ONE_THREAD) == "hidden google.auth\n"


@pytest.mark.parametrize(
    "imports",
    [
        "import tensorflow_datasets as tfds, textshards",
        "import textshards, tensorflow_datasets as tfds",
        "import textshards, importlib.util as u; u.find_spec('tensorflow_datasets'); "
        "import tensorflow_datasets.public_api as tfds",
    ],
)
def test_the_catalogue_is_registered_in_any_order_of_imports(imports):
    assert (
        printed(f"{imports}; print('snli_pairs' in tfds.list_builders(with_community_datasets=False))")
        == "True\n"
    )
