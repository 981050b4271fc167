"""The processes that a local build runs its stages in.

They talk over pipes, so a build listens on no port. They are started afresh rather than forked, which is
safe beside TensorFlow's threads, and do not import the user's script again.
"""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any

from textshards import startup
from textshards.errors import DataError
from textshards.prepare.work import Work

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
_maps: dict[str, Map] = {}  # by work folder: Beam pickles the functions of a pipeline, and a pool cannot be


outcomes: dict[str, Exception | None] = {}  # likewise, how each local pipeline ended


def map_for(folder: str) -> Map:
    return _maps[folder]


@contextlib.contextmanager
def local_pool(folder: str, workers: int) -> Iterator[None]:
    """Starts the workers at once, so that they get ready while Beam is imported."""
    with contextlib.ExitStack() as stack:
        _maps[folder] = map
        stack.callback(_maps.pop, folder)
        if workers > 1:
            import loky

            executor = loky.ProcessPoolExecutor(
                workers, initializer=_start, initargs=(folder,), env=_ONE_THREAD
            )
            stack.callback(executor.shutdown, kill_workers=True)
            executor.submit(int)
            _maps[folder] = functools.partial(_ordered_map, executor, 2 * workers + 2)
        yield


def _start(folder: str) -> None:
    import loky

    startup.do_without("pandas")
    # loky would take the tokenizer's cache for a leak, and restart the worker.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = 1 << 62
    import textshards.prepare.stages  # noqa: F401

    work = Work.at(folder)
    if isinstance(work.job.recipe.tokenizer, dict) and work.tokenizer:
        work.tokenizer.encode("")


def _ordered_map(
    executor: Any, ahead: int, function: Callable[[Any], Any], items: Iterable[Any]
) -> Iterator[Any]:
    from loky import BrokenProcessPool

    pending = deque[Future]()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool as error:
        raise DataError("A worker process died. If memory ran out, build with fewer workers.") from error
