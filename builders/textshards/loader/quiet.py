"""A loader for callers that report its cuts themselves."""

import logging
from typing import Any

from textshards.loader.loader import Loader
from textshards.stored.prepared import Prepared


def quiet_loader(prepared: Prepared, split: Any, **options: Any) -> Loader:
    log = logging.getLogger("textshards")
    disabled, log.disabled = log.disabled, True
    try:
        return Loader(prepared, split, **options)
    finally:
        log.disabled = disabled
