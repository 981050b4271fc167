"""The record layouts of the five original codebases. One class per task imports and exports its layout."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from textshards.originals.base import Original


def task_class(name: str) -> type["Original"]:
    module = "sequences" if name in ("pairs", "texts") else name
    return getattr(importlib.import_module(f"{__name__}.{module}"), f"Original{name.capitalize()}")
