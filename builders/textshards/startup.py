"""Cuts the time that imports take, which is most of a small build."""

import contextlib
import gc
import sys
from collections.abc import Iterator
from typing import Any

# Beam and TFDS import these where they find them, for connectors and features that a local build has no
# use for. Together that doubles the time of their import.
_CONNECTORS = (
    "PIL",
    "apitools",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "h5py",
    "pydantic",
    "pymongo",
)


class _Absent:
    """An import hook that makes packages look as if they were not installed."""

    def __init__(self, *packages: str) -> None:
        self.prefixes = tuple(f"{package}." for package in packages)

    def find_spec(self, name: str, *_: Any) -> None:
        if f"{name}.".startswith(self.prefixes):
            raise ModuleNotFoundError(f"textshards does without {name} in this process", name=name)


_NO_PANDAS = _Absent("pandas")


def own_process() -> None:
    """For the command and its workers, where no code of the user's runs.

    pyarrow would import pandas, for half a second, only to see that its arguments are not data frames.
    """
    sys.meta_path.insert(0, _NO_PANDAS)


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """For importing Beam or TFDS. In a user's process they keep all their features."""
    with contextlib.ExitStack() as undo:
        if gc.isenabled():  # imports make many objects and no garbage
            gc.disable()
            undo.callback(gc.enable)
        if _NO_PANDAS in sys.meta_path:
            sys.meta_path.insert(0, hook := _Absent(*_CONNECTORS))
            undo.callback(sys.meta_path.remove, hook)
            undo.callback(gc.freeze)  # nor need later collections, or the one at exit, look at them
        yield
