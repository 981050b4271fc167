"""The processes that a local build runs its stages in.

Each has pipes of its own, so a build listens on no port, and a worker that dies at any point, even half-way
through a reply, is seen at once; pools with one shared queue wait for ever then. They are started afresh
rather than forked, which is safe beside TensorFlow's threads, and do not import the user's script again.
"""

import contextlib
import functools
import os
import pickle
import queue
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from textshards.errors import DataError

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
# Every piece needs the same large buffers again. glibc would return them to the system in between.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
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
            idle = queue.SimpleQueue[_Worker]()
            started = [stack.enter_context(contextlib.closing(_Worker(folder))) for _ in range(workers)]
            threads = ThreadPoolExecutor(workers)
            stack.callback(threads.shutdown, cancel_futures=True)
            for worker in started:
                stack.callback(worker.process.kill)  # first, which frees the threads
                idle.put(worker)
            _maps[folder] = functools.partial(_ordered_map, threads, idle, 2 * workers + 2)
        yield


class _Worker:
    def __init__(self, folder: str) -> None:
        ours, theirs = os.pipe()
        self._replies = open(ours, "rb")  # noqa: SIM115
        arguments = ["-P", "-m", f"{__package__}.worker", str(os.getpid()), str(theirs), folder]
        try:
            self.process = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.PIPE,
                pass_fds=[theirs],
                env=_KEEP_MEMORY
                | os.environ
                | _ONE_THREAD
                | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                process_group=0,  # Ctrl-C is the driver's to handle
            )
        finally:
            os.close(theirs)

    def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        assert self.process.stdin
        try:
            pickle.dump((function, item), self.process.stdin, protocol=5)
            self.process.stdin.flush()
            result, error = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise DataError("A worker process died. If memory ran out, build with fewer workers.") from None
        if error:
            raise error
        return result

    def close(self) -> None:
        assert self.process.stdin
        self.process.kill()
        self.process.wait()
        self._replies.close()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()


def _call_any(idle: queue.SimpleQueue[_Worker], function: Callable[[Any], Any], item: Any) -> Any:
    worker = idle.get()
    try:
        return worker.call(function, item)
    finally:
        idle.put(worker)


def _ordered_map(
    threads: ThreadPoolExecutor,
    idle: queue.SimpleQueue[_Worker],
    ahead: int,
    function: Callable[[Any], Any],
    items: Iterable[Any],
) -> Iterator[Any]:
    pending = deque[Future]()
    for item in items:
        pending.append(threads.submit(_call_any, idle, function, item))
        if len(pending) >= ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
