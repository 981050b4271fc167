"""Progress of long work on standard error: a bar in a terminal, an occasional line elsewhere."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

T = TypeVar("T")

SECONDS_BEFORE_BAR = 0.5
SECONDS_BETWEEN_LINES = 10.0


def track(items: Iterable[T], label: str, like: object = None, unit: str = "parts") -> Iterator[T]:
    """Yields the items. `like` gives their number, if it has a length."""
    total = len(like) if isinstance(like, Sized) else None
    if sys.stderr.isatty():
        from tqdm import tqdm

        yield from tqdm(items, label, total, leave=False, unit=f" {unit}", delay=SECONDS_BEFORE_BAR)
        return
    shown = time.monotonic()
    for count, item in enumerate(items, 1):
        if time.monotonic() - shown > SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            print(f"{label}: {count:,}{f' of {total:,}' if total else ''} {unit}", file=sys.stderr)
        yield item
