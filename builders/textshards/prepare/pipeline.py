"""The Beam pipeline: one chain with a single leaf, the same on every runner.

Its elements are names and counts; records travel through the work folder. An element is a list of items.
A local build keeps a stage's items in one element and spreads them over its pool; any other runner gets
one element per item and spreads them itself.
"""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from textshards import progress
from textshards.errors import DataError, Error
from textshards.prepare import pool, reading, stages
from textshards.prepare.stages import Done, Stage, Todo
from textshards.prepare.work import Work

OUTCOME = "outcome"


class RunStages(beam.PTransform):
    """Prepares the job in a work folder. Saves the error, or None, there as OUTCOME."""

    def __init__(self, folder: str, *, local: bool) -> None:
        super().__init__()
        self._folder = folder
        self._local = local

    def expand(self, start: Any) -> Any:
        where = self._folder, self._local
        items = start | beam.Create([[]]) | "Begin" >> beam.FlatMap(_conclude, *where, reading.begin)
        items = items | "Spread files" >> beam.Reshuffle() | "Cut" >> beam.FlatMap(_cut, *where)
        for stage in stages.stages_of(Work(self._folder)):
            items = (
                items
                | f"Spread for {stage.name}" >> beam.Reshuffle()
                | stage.name >> beam.Map(_perform, *where, stage)
                | f"Gather from {stage.name}" >> beam.GroupByKey()
                | f"Unkey {stage.name}" >> beam.Values()
                | f"After {stage.name}" >> beam.FlatMap(_conclude, *where, stage.then)
            )
        return items | "End" >> beam.Map(_end, *where)


def _conclude(gathered: Iterable[bytes], folder: str, local: bool, function: Callable) -> Iterator[bytes]:
    results = [done for element in gathered for done in pickle.loads(element)]
    items = list(_guarded(local, lambda: stages.conclude(folder, function, results)))
    yield from map(pickle.dumps, [items] if local else [[item] for item in items])


def _cut(element: bytes, folder: str, local: bool) -> Iterator[bytes]:
    pieces = stages.cut(folder, pickle.loads(element))
    if local:  # the pool parses pieces while the next ones are cut
        yield pickle.dumps(_results(pieces, folder, local, stages.READ))
        return
    for piece in pieces:
        name = "pieces/" + "-".join(map(str, piece.number))
        if isinstance(piece, Todo):
            Work(folder).save(name, piece)
        yield pickle.dumps([name if isinstance(piece, Todo) else piece])


def _perform(element: bytes, folder: str, local: bool, stage: Stage) -> tuple[int, bytes]:
    items = [Work(folder).load(item) if isinstance(item, str) else item for item in pickle.loads(element)]
    done = [item for item in items if isinstance(item, Done)]
    todo = [item for item in items if isinstance(item, Todo)]
    return 0, pickle.dumps(done + (_results(todo, folder, local, stage) if todo else []))


def _results(items: Iterable[Todo | Done], folder: str, local: bool, stage: Stage) -> list[Done]:
    """The results of a stage on some items, up to the first error."""
    perform = functools.partial(stages.perform, folder, stage.each)
    if not local:
        return [perform(item) for item in items]
    results = []
    for done in progress.track(
        _guarded(local, lambda: pool.map_for(folder)(perform, items)), stage.name, items
    ):
        results.append(done)
        if done.error:
            break
    return results


def _guarded(local: bool, run: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    """Locally, a fault of the machine ends the build like any error. Other runners may retry it."""
    try:
        yield from run()
    except OSError as error:
        if not local:
            raise
        yield Done(
            (-1,), error=error if isinstance(error, Error) else DataError(f"The build failed: {error}")
        )


def _end(element: bytes, folder: str, local: bool) -> None:
    (done,) = pickle.loads(element)
    Work.release()
    if local:  # nothing is written, for the error may be a full disk
        pool.outcomes[folder] = done.error
        return
    Work(folder).save(OUTCOME, done.error)
    if done.error:
        raise done.error
