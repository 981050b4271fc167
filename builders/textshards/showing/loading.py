"""What examples and statistics both need of a dataset."""

import logging
from typing import Any

from textshards.loader import Loader
from textshards.stored.prepared import Prepared


def quiet_loader(prepared: Prepared, split: Any, **options: Any) -> Loader:
    """A loader that does not log its cuts, since they are about to be shown."""
    log = logging.getLogger("textshards")
    disabled, log.disabled = log.disabled, True
    try:
        return Loader(prepared, split, **options)
    finally:
        log.disabled = disabled


def label_name(prepared: Prepared, split: str, value: float) -> str:
    if not prepared.split(split).labelled:
        return "none"
    if (names := prepared.label_names) is None:
        return f"{value:g}"
    name = names[int(value)]
    return name if name == str(value) else f"{name} ({value})"
