"""The middle stages: encode chunks into partitioned files, and merge the partitions into shards.

An example's key is a hash of its id. Shard s of S holds the s-th of S equal ranges of keys, in key order,
so the stored order is a shuffle that depends on nothing but the examples.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import farmhash
import numpy as np
import pyarrow as pa

from textshards import files
from textshards.errors import InputError
from textshards.prepare.work import Step
from textshards.stored import paths, records
from textshards.stored.manifest import Checksum, Shard, start_entry
from textshards.tasks.base import Chunk, Examples

MAX_SHARDS = 1024  # a split that would need more gets larger shards, up to MAX_SHARD_BYTES
MAX_SHARD_BYTES = 1 << 30  # an index holds positions as int32
MAX_PARTITIONS = 1024
TASK_BYTES = 128 << 20


class Spill(NamedTuple):
    """An Arrow file of one split's serialized examples, one record batch per range of keys."""

    split: str
    name: str
    examples: int
    size: int
    sizes: dict[str, dict[int, int]]  # histograms


class Merge(NamedTuple):
    split: str
    shards: range
    shard_count: int


class Merged(NamedTuple):
    split: str
    shards: list[Shard]
    index_entries: list[str]


def encode(step: Step, chunk: Chunk) -> list[Spill]:
    encoded = (examples for examples in step.task.encode(chunk, step) if len(examples.columns["id"]))
    return [_spill(step, f"spills/{chunk.number}-{n}", examples) for n, examples in enumerate(encoded)]


def _spill(step: Step, name: str, examples: Examples) -> Spill:
    serialized, index = records.serialize(step.task.features(step), examples.columns)
    ids = examples.columns["id"]
    assert not isinstance(ids, np.ndarray | tuple)
    keys = np.fromiter(map(farmhash.Fingerprint64, ids.to_pylist()), np.uint64, len(ids))
    order = np.argsort(keys, kind="stable")
    index |= {size: np.asarray(values, np.int32) for size, values in examples.sizes.items()}
    columns = {entry: pa.array(values[order]) for entry, values in sorted(index.items())}
    batch = pa.record_batch(
        columns | {"#key": pa.array(keys[order]), "#record": serialized.take(pa.array(order))}
    )
    partitions = _partitions(step)
    edges = np.searchsorted(_range_of(keys[order], partitions), np.arange(partitions + 1)).tolist()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, batch.schema) as writer:
        for partition in range(partitions):
            writer.write_batch(batch[edges[partition] : edges[partition + 1]])
    files.write(f"{step.work.folder}/{name}", memoryview(sink.getvalue()))
    sizes = {size: _histogram(index[size]) for size in examples.sizes}
    return Spill(examples.split, name, len(ids), records.framed_size(serialized), sizes)


def plan(step: Step, encoded: Sequence[list[Spill]]) -> list[Merge]:
    by_split = defaultdict(list)
    for spill in (spill for spills in encoded for spill in spills):
        by_split[spill.split].append(spill)
    _refuse_empty_splits(step, by_split)
    merges, sizes = [], {}
    for split, spills in by_split.items():
        size = sum(spill.size for spill in spills)
        count = min(-(-size // step.task.shard_bytes), sum(spill.examples for spill in spills), MAX_SHARDS)
        count = max(count, -(-size // MAX_SHARD_BYTES))
        # Every merge opens every spill, so merges take several shards where that leaves enough of them.
        together = max(1, min(TASK_BYTES * count // size, count // 8))
        merges += [Merge(split, range(s, min(s + together, count)), count) for s in range(0, count, together)]
        sizes[split] = {name: Counter[int]() for name in spills[0].sizes}
        for spill in spills:
            for name, histogram in spill.sizes.items():
                sizes[split][name].update(histogram)
    step.work.save("sizes", sizes)
    step.work.save("spill_names", {split: [s.name for s in spills] for split, spills in by_split.items()})
    return merges


def _refuse_empty_splits(step: Step, by_split: dict[str, list[Spill]]) -> None:
    for split, sources in step.splits.items():
        if split not in by_split:
            counts = "; ".join(map(str, step.tally(split).counts))
            cause = f"the split {split} has no examples" + (f" ({counts})" if counts else "")
            raise InputError(cause, ", ".join(source.name or source.path for source in sources[:3]))


def merge(step: Step, task: Merge) -> Merged:
    table = pa.Table.from_batches(_batches(step, task)).combine_chunks()
    serialized, keys = table["#record"].chunk(0), table["#key"].to_numpy()
    entries = {name: table[name].to_numpy() for name in table.column_names if not name.startswith("#")}
    order = np.argsort(keys, kind="stable")
    numbers = [*task.shards, task.shards.stop]
    edges = np.searchsorted(_range_of(keys[order], task.shard_count), numbers)
    _note_repeated_ids(step, task.split, serialized, keys, entries, order)

    recipe, shards = step.job.recipe, []
    starts = [start_entry(name) for name, feature in step.task.features(step).items() if feature.is_run]
    for number, start, stop in zip(task.shards, edges, edges[1:], strict=False):
        rows = order[start:stop]
        chosen = serialized.take(pa.array(rows))
        data, positions = records.frame(chosen) if recipe.file_format == "tfrecord" else _array_record(chosen)
        index = [values[rows] + (positions if name in starts else 0) for name, values in entries.items()]
        index_bytes = np.array(index, "<i4").tobytes()
        name = paths.shard_name(step.job.about.name, task.split, recipe.file_format, number, task.shard_count)
        files.write(f"{step.work.staged}/{name}", data)
        files.write(f"{step.work.own_folder}/{paths.index_name(task.split, number)}", index_bytes)
        shards.append(Shard(len(rows), Checksum.of(data), Checksum.of(index_bytes)))
    return Merged(task.split, shards, list(entries))


def _batches(step: Step, task: Merge) -> Iterator[pa.RecordBatch]:
    """From each spill, the examples of the task's shards."""
    partitions = _partitions(step)
    first = task.shards.start * partitions // task.shard_count
    stop = -(-task.shards.stop * partitions // task.shard_count)
    for name in step.work.shared("spill_names")[task.split]:
        with _open_spill(f"{step.work.folder}/{name}") as file:
            reader = pa.ipc.open_file(file)
            # Joined at once, for a large build has very many batches of a few rows.
            batch = pa.concat_batches([reader.get_batch(partition) for partition in range(first, stop)])
        shards = _range_of(batch["#key"].to_numpy(), task.shard_count)
        start, end = np.searchsorted(shards, [task.shards.start, task.shards.stop]).tolist()
        yield batch[start:end]


def _open_spill(path: str) -> IO[bytes]:
    # Not mapped: the system maps far more than is touched, so every worker would hold most of every spill.
    return files.open_to_read(path) if files.is_remote(path) else pa.OSFile(path)


def _note_repeated_ids(
    step: Step,
    split: str,
    serialized: pa.Array,
    keys: np.ndarray,
    entries: dict[str, np.ndarray],
    order: np.ndarray,
) -> None:
    repeats = order[1:][keys[order[1:]] == keys[order[:-1]]]
    starts, lengths = entries[start_entry("id")], entries["id"]
    ids = [serialized[row].as_py()[starts[row] :][: lengths[row]].decode() for row in repeats[:5].tolist()]
    step.tally(split).add("noted", "the id of another example", ids, len(repeats))


def _array_record(serialized: pa.Array) -> tuple[memoryview, np.ndarray]:
    from array_record.python.array_record_module import ArrayRecordWriter

    with tempfile.TemporaryDirectory() as folder:
        writer = ArrayRecordWriter(f"{folder}/shard", "group_size:1")
        for record in serialized.to_pylist():
            writer.write(record)
        writer.close()
        return memoryview(files.read(f"{folder}/shard")), np.zeros(len(serialized), np.int64)


def _partitions(step: Step) -> int:
    return min(step.work.shared("chunk_count") // 4 + 1, MAX_PARTITIONS)


def _range_of(keys: np.ndarray, ranges: int) -> np.ndarray:
    """Which of `ranges` equal ranges of uint64 each key lies in."""
    return ((keys >> 32) * np.uint64(ranges) >> 32).astype(np.int64)


def _histogram(values: np.ndarray) -> dict[int, int]:
    distinct, counts = np.unique(values, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))
