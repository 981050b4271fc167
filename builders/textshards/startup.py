"""Keeps optional libraries out of the processes that textshards owns: its workers and its command."""

import sys
from typing import Any


class _Absent:
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def find_spec(self, name: str, *_: Any) -> None:
        if name in self.names:
            raise ModuleNotFoundError(f"textshards does without {name} in this process", name=name)


def do_without(*names: str) -> None:
    """Makes modules look as if they were not installed.

    pyarrow and Beam import pandas where they find it, which takes half a second and serves nothing here.
    """
    sys.meta_path.insert(0, _Absent(names))
