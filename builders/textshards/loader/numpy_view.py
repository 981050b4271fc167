"""Batches as NumPy arrays. Nothing here imports TensorFlow."""

import contextlib
import itertools
import math
import mmap
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from textshards.loader.plan import Window
from textshards.loader.schedule import Loaded, Schedule, Span
from textshards.stored.prepared import ShardFiles
from textshards.tasks.layout import Spec

Batch = dict[str, np.ndarray]


class NumpyView:
    def __init__(
        self, schedule: Schedule, shards: Sequence[ShardFiles], specs: Mapping[int, Mapping[str, Spec]]
    ) -> None:
        self.schedule = schedule
        self.shards = shards
        self.lengths = list(specs)
        sizes = [
            sum(math.prod(s.shape) * s.dtype.itemsize for s in fields.values()) for fields in specs.values()
        ]
        self.steps_at_once = [max(1, schedule.layout.bytes_at_once // size) for size in sizes]
        self._whole: Loaded | None = None  # a split of one window stays in memory between iterations

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_whole": None}

    def batches(self, span: Span, first: int = 0, every: int = 1) -> Iterator[Batch]:
        # glibc hands freed memory back until it has seen a block this large freed (up to 32 MiB). Faulting
        # each batch's pages in anew would take three times as long as filling them.
        np.empty(min(2 * self.schedule.layout.bytes_at_once, 31 << 20), np.uint8)
        first += span.skipped_steps
        for number, window, loaded in self._visits(span):
            examples, steps = self.schedule.visit(number, window)
            yield from self._collated(loaded, examples, steps[first::every])
            first = first - len(steps) if first >= len(steps) else (first - len(steps)) % every
            del loaded  # before the window after the next is read

    def example_order(self, span: Span) -> np.ndarray:
        order, skipped = [np.empty(0, np.int32)], span.skipped_steps
        for number in range(span.first_visit, span.stop_visit):
            examples, steps = self.schedule.visit(number, self.schedule.window(number))
            order.append(self.schedule.rows(examples, steps[skipped:])[1]["example_index"])
            skipped = 0
        return np.concatenate(order)

    def _collated(self, loaded: Loaded, examples: np.ndarray, steps: np.ndarray) -> Iterator[Batch]:
        buckets = self.schedule.buckets[steps]
        edges = [0, *(np.flatnonzero(np.diff(buckets)) + 1).tolist(), len(steps)] if len(steps) else []
        for start, stop in itertools.pairwise(edges):
            length, together = self.lengths[buckets[start]], self.steps_at_once[buckets[start]]
            for first in range(start, stop, together):
                some = steps[first : min(first + together, stop)]
                yield from _divided(self.schedule.batch(loaded, examples, some, length), len(some))

    def _visits(self, span: Span) -> Iterator[tuple[int, Window, Loaded]]:
        numbers = range(span.first_visit, span.stop_visit)
        windows, abandoned = self.schedule.plan.windows, threading.Event()
        if len(windows) == 1:
            for number in numbers:
                self._whole = self._whole or self._read(windows[0], abandoned)
                yield number, windows[0], self._whole
            return

        def visit(number: int) -> tuple[int, Window, Loaded]:
            window = self.schedule.window(number)
            return number, window, self._read(window, abandoned)

        # One executor per read: its thread ends with the read, even if this iterator is never closed.
        def start(number: int) -> Future:
            reader = ThreadPoolExecutor(1, "textshards-reader")
            future = reader.submit(visit, number)
            reader.shutdown(wait=False)
            return future

        ahead = [start(number) for number in numbers[:1]]
        try:
            for number in numbers:
                ahead[0].result()
                ahead += [start(number + 1)] if number + 1 in numbers else []
                yield ahead.pop(0).result()
        finally:
            abandoned.set()
            for future in ahead:
                future.exception()

    def _read(self, window: Window, abandoned: threading.Event) -> Loaded:
        schedule, shards = self.schedule, self.shards[window.first_shard : window.stop_shard]
        sizes = [shard.records.checksum.size for shard in shards]
        # Padding reads past the end of a run. Pages that are never touched take no memory.
        data = _pages(sum(sizes) + max(sizes))
        examples = sum(shard.examples for shard in shards)
        starts = np.empty((examples, len(schedule.start_rows)), np.int64)
        values = np.empty((examples, len(schedule.value_rows)), np.int32)
        byte = row = 0
        for shard, size in zip(shards, sizes, strict=True):
            if shard.examples and not abandoned.is_set():
                shard.records.read_into(data.data[byte : byte + size])
                index = np.frombuffer(shard.index.read(), "<i4").reshape(-1, shard.examples)
                starts[row : row + shard.examples] = index[schedule.start_rows].T + np.int64(byte)
                values[row : row + shard.examples] = index[schedule.value_rows].T
            byte, row = byte + size, row + shard.examples
        return Loaded(
            data, starts, values, sum(shard.examples for shard in self.shards[: window.first_shard])
        )


def _pages(size: int) -> np.ndarray:
    """Memory that goes back to the system when it is dropped; malloc would keep old windows."""
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with contextlib.suppress(AttributeError, OSError):  # huge pages speed up random access, where they exist
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def _divided(rows: Mapping[str, np.ndarray], count: int) -> Iterator[Batch]:
    if count == 1:
        return iter([dict(rows)])
    fields = [values.reshape(count, -1, *values.shape[1:]) for values in rows.values()]
    return (dict(zip(rows, batch, strict=True)) for batch in zip(*fields, strict=True))
