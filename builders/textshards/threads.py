"""Work that runs ahead of its consumer, by a bounded amount."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")


def ahead(pool: Executor, function: Callable[[Any], T], items: Iterable[Any], count: int) -> Iterator[T]:
    """Like `map`, with the pool at work on the next `count` items."""
    pending = deque[Future]()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > count:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
