"""Which rows make each step. Computed once, in NumPy, from the index alone.

A window is a range of examples that is in memory at once. Its examples fall into classes of one bucket
and block count. Sorted by class, they fill a fixed table of slots. An epoch only permutes the windows, the
examples within each class, and the steps within each window: so every epoch has the same steps, and any
step is found without those before it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textshards.arrays.flat import bounds_of
from textshards.loader.packing import pack

# Of a split over the budget, one window is in use and one is being read, which for a moment takes twice
# its size. The fourth part is left for the plan and the batches.
WINDOWS_PER_BUDGET = 4


class Window(NamedTuple):
    start: int  # examples
    stop: int
    first_shard: int
    stop_shard: int
    first_step: int
    stop_step: int


class Steps(NamedTuple):
    """Tables with one row per step and, from `slots` on, one column per row of the global batch."""

    buckets: np.ndarray
    short: np.ndarray  # 1 on the step that is filled up at the end of an epoch
    slots: np.ndarray  # a position in the window's examples, sorted by class; -1 - position on filler
    block: np.ndarray | None = None
    ordinal: np.ndarray | None = None


class Plan(NamedTuple):
    windows: list[Window]
    classes: np.ndarray  # of each example of the split; those that are not served have the last one
    class_count: int
    steps: Steps


class Shape(NamedTuple):
    batch_size: int
    group: int  # rows that a packed example does not cross the edge of
    drop_remainder: bool


def make_plan(
    served: np.ndarray,
    buckets: np.ndarray,
    blocks: np.ndarray | None,
    shard_examples: Sequence[int],
    shard_bytes: Sequence[int],
    budget: int,
    shape: Shape,
) -> Plan:
    """`served`, `buckets` and `blocks` have one entry per example of the split."""
    stride = 1 if blocks is None else int(blocks.max()) + 1
    class_count = (int(buckets.max()) + 1) * stride + 1
    classes: np.ndarray = (buckets if blocks is None else buckets * stride + blocks).astype(
        _class_type(class_count)
    )
    classes[~served] = class_count - 1
    uniform = blocks is None and buckets.min() == buckets.max()
    shard_bounds = bounds_of(np.array(shard_examples))

    windows, parts, step = [], list[Steps](), 0
    for start, stop in _ranges(served, shard_bounds, shard_bytes, budget, shape.batch_size if uniform else 1):
        own, before = classes[start:stop], len(parts)
        own = own[own != class_count - 1]
        position = 0
        for bucket, count in enumerate(np.bincount(own // stride).tolist()):
            if count:
                members = None if blocks is None else (own[own // stride == bucket] % stride).astype(np.int64)
                tables = _single_rows(count, shape) if members is None else _packed_rows(members, shape)
                parts.append(_steps(bucket, position, tables, shape, mark_short=uniform))
                position += count
        if count := sum(len(part.slots) for part in parts[before:]):
            first_shard = int(np.searchsorted(shard_bounds, start, "right")) - 1
            windows.append(
                Window(start, stop, first_shard, int(np.searchsorted(shard_bounds, stop)), step, step + count)
            )
            step += count
    columns = [None if tables[0] is None else np.concatenate(tables) for tables in zip(*parts, strict=True)]
    return Plan(windows, classes, class_count, Steps(*columns))  # type: ignore[arg-type]


def _class_type(class_count: int) -> type:
    return np.uint8 if class_count < 256 else np.int32


def _ranges(
    served: np.ndarray, shard_bounds: np.ndarray, shard_bytes: Sequence[int], budget: int, multiple: int
) -> list[tuple[int, int]]:
    """Windows of about equal size that end with a shard, or just before, at a whole number of batches."""
    first, last = int(served.argmax()), len(served) - int(served[::-1].argmax())
    shards = [s for s in range(len(shard_bytes)) if shard_bounds[s + 1] > first and shard_bounds[s] < last]
    if sum(shard_bytes[s] for s in shards) <= budget:
        return [(first, last)]
    # A window that starts just before its first shard holds one shard more.
    each = max(1, budget // WINDOWS_PER_BUDGET // max(shard_bytes) - (multiple > 1))
    edges = [first]
    for group in np.array_split(shards, -(-len(shards) // each))[1:]:
        positions = np.flatnonzero(served[edges[-1] : shard_bounds[group[0]]])
        if whole := len(positions) // multiple * multiple:
            edges.append(edges[-1] + int(positions[whole - 1]) + 1)
    return list(zip(edges, [*edges[1:], last], strict=True))


def _single_rows(count: int, shape: Shape) -> list[np.ndarray]:
    slots = np.arange(-(-count // shape.batch_size) * shape.batch_size, dtype=np.int32)
    slots[count:] = -1
    return [slots]


def _packed_rows(blocks: np.ndarray, shape: Shape) -> list[np.ndarray]:
    """Slots and block numbers, flat, for examples of one bucket in stored order."""
    firsts = pack(blocks, shape.group)
    ranks = np.empty(len(blocks), np.int32)
    ranks[np.argsort(blocks, kind="stable")] = np.arange(len(blocks))
    block = np.arange(blocks.sum()) - np.repeat(bounds_of(blocks)[:-1], blocks)
    rows = np.repeat(firsts, blocks) + block
    size = (int(rows.max()) // shape.batch_size + 1) * shape.batch_size
    slots, numbers = np.full(size, -1, np.int32), np.zeros(size, np.int32)
    slots[rows], numbers[rows] = np.repeat(ranks, blocks), block
    return [slots, numbers]


def _steps(bucket: int, position: int, tables: list[np.ndarray], shape: Shape, *, mark_short: bool) -> Steps:
    tables = [table.reshape(-1, shape.batch_size) for table in tables]
    # Packed batches are seldom full, so their remainder is a last batch with an empty group.
    if shape.drop_remainder and tables[0][-1, -shape.group] < 0:
        tables = [table[:-1] for table in tables]
    slots, *block = tables
    filler = slots < 0
    slots += position
    np.copyto(slots, -1 - slots[:, :1], where=filler)
    short = (filler[:, -1] & mark_short).astype(np.int32)
    steps = Steps(np.full(len(slots), bucket, np.int32), short, slots)
    if block:
        begins = (np.diff(slots, axis=1, prepend=-1) != 0) & ~filler
        return steps._replace(block=block[0], ordinal=(begins.cumsum(axis=1) * ~filler).astype(np.int32))
    return steps
