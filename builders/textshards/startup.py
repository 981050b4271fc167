"""Cuts the time that imports take, which is most of a small build."""

import contextlib
import gc
import importlib.util
import logging
import sys
import threading
from collections.abc import Iterator
from typing import Any

# Beam and TFDS import these where they find them, for connectors and features that a local build has no
# use for. Together that doubles the time of their import.
_CONNECTORS = (
    "PIL",
    "apache_beam.io.gcp",
    "apitools",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "h5py",
    "pydantic",
    "pymongo",
)


class _Absent:
    """An import hook that makes packages look as if they were not installed, to one thread or to all."""

    def __init__(self, *packages: str, thread: int | None = None) -> None:
        self.prefixes, self.thread = tuple(f"{package}." for package in packages), thread

    def find_spec(self, name: str, *_: Any) -> None:
        if f"{name}.".startswith(self.prefixes) and self.thread in (None, threading.get_ident()):
            raise ModuleNotFoundError(f"textshards does without {name} in this process", name=name)


_NO_PANDAS = _Absent("pandas")


class _Follower:
    """An import hook that has one module imported as soon as a package has been."""

    def __init__(self, package: str, module: str) -> None:
        self.package, self.module, self.searching = package, module, False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != self.package or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec:
            execute = spec.loader.exec_module

            def exec_module(package: Any) -> None:
                execute(package)
                if package.__name__ == name:  # a zip's loader serves other modules too
                    importlib.import_module(self.module)

            spec.loader.exec_module = exec_module
        return spec


def import_after(package: str, module: str) -> None:
    """Imports `module` once `package` has been, which may be now. wrapt's hook takes 60 ms to import."""
    if package in sys.modules:
        importlib.import_module(module)
    else:
        sys.meta_path.insert(0, _Follower(package, module))


def own_process() -> None:
    """For the command and its workers, where no code of the user's runs.

    pyarrow would import pandas, for half a second, only to see that its arguments are not data frames.
    """
    sys.meta_path.insert(0, _NO_PANDAS)
    # Beam logs the connectors that it misses, and the tracebacks of failures that are reported anyway.
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    logging.getLogger().handlers[0].addFilter(logging.Filter("textshards"))
    logging.getLogger("textshards").setLevel(logging.WARNING)


def is_own_process() -> bool:
    return _NO_PANDAS in sys.meta_path


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """For importing Beam or TFDS. In a user's process they keep all their features."""
    with contextlib.ExitStack() as undo:
        if gc.isenabled():  # imports make many objects and no garbage
            gc.disable()
            undo.callback(gc.enable)
        if is_own_process():
            # Other threads may be using a bucket meanwhile.
            sys.meta_path.insert(0, hook := _Absent(*_CONNECTORS, thread=threading.get_ident()))
            undo.callback(sys.meta_path.remove, hook)
            undo.callback(gc.freeze)  # nor need later collections, or the one at exit, look at them
        yield
