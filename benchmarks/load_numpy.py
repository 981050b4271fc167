"""The loading peers that make NumPy batches: Hugging Face datasets and Grain. Imports no TensorFlow."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grain
import msgspec
import numpy as np
from build_peers import CORES
from shapes import SHAPES, SUBWORDS, Batch, Ops, Shape, masks, stored_dtype


def write(shape: Shape, examples: list[Batch], folder: Path) -> None:
    import datasets
    from array_record.python.array_record_module import ArrayRecordWriter

    datasets.disable_progress_bars()
    columns = {name: [example[name] for example in examples] for name in examples[0]}
    datasets.Dataset.from_dict(columns).save_to_disk(folder / "datasets")
    writer = ArrayRecordWriter(str(folder / "grain.array_record"), "group_size:1,uncompressed")
    for example in examples:
        lists = [example[name].tobytes() for name in shape.widths]
        writer.write(msgspec.msgpack.encode([*lists, *(int(example[name]) for name in shape.numbers)]))
    writer.close()


def _bags(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(lengths) * SUBWORDS, np.float32)
    np.add.at(counts, np.repeat(np.arange(len(lengths)) * SUBWORDS, lengths) + ids, np.float32(1))
    return counts.reshape(-1, SUBWORDS)


@functools.cache
def _ops(folder: Path) -> Ops:
    characters = np.load(file) if (file := folder / "characters.npy").exists() else None
    return Ops(functools.partial(np.take, axis=0), np.reshape, np.int32, _bags, characters)


def _collate(
    case: str, folder: Path, lists: dict[str, tuple[np.ndarray, np.ndarray]], numbers: Batch
) -> Batch:
    """`lists` has each column's values end to end, and their rows' lengths."""
    columns = {name: np.asarray(values, np.int32) for name, values in numbers.items()}
    for name, (values, lengths) in lists.items():
        columns[name], columns[f"{name}_length"] = values, lengths.astype(np.int32)
        if width := SHAPES[case].widths[name]:
            columns[name] = np.zeros((len(lengths), width), np.int32)
            columns[name][_filled(width)[lengths]] = values
    return SHAPES[case].expand(_ops(folder), columns)


@functools.cache
def _filled(width: int) -> np.ndarray:
    return masks(width).astype(bool)


@functools.cache
def _arrow_rows(folder: Path) -> Any:
    import datasets

    return datasets.load_from_disk(folder / "datasets", keep_in_memory=True).with_format("arrow")


def _from_datasets(case: str, folder: Path, indices: np.ndarray) -> Batch:
    table, shape = _arrow_rows(folder)[indices.tolist()].combine_chunks(), SHAPES[case]
    lists = {name: table[name].chunk(0) for name in shape.widths}
    lists = {name: (each.flatten().to_numpy(), np.diff(each.offsets)) for name, each in lists.items()}
    return _collate(case, folder, lists, {name: table[name].to_numpy() for name in shape.numbers})


def _from_records(case: str, folder: Path, records: list[bytes]) -> Batch:
    shape, lists = SHAPES[case], {}
    columns = zip(*map(msgspec.msgpack.decode, records), strict=True)
    for name, rows in zip(shape.widths, columns, strict=False):
        dtype = stored_dtype(name)
        lists[name] = np.frombuffer(b"".join(rows), dtype), np.array(list(map(len, rows))) // dtype.itemsize
    return _collate(case, folder, lists, dict(zip(shape.numbers, columns, strict=True)))


def _iterate(batches: grain.MapDataset, workers: bool) -> Iterator[Batch]:
    """Without reading threads, which only contend for the interpreter where the files are local."""
    dataset = batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    options = grain.MultiprocessingOptions(num_workers=CORES, per_worker_buffer_size=4)
    return iter(dataset.mp_prefetch(options) if workers else dataset)


def from_datasets(case: str, folder: Path, *, workers: bool) -> Iterator[Batch]:
    """A whole batch of shuffled rows at a time, as Arrow. Grain's pool stands in for PyTorch's DataLoader."""
    count, size = len(_arrow_rows(folder)), SHAPES[case].batch_size
    indices = list(np.random.default_rng(0).permutation(count)[: count // size * size].reshape(-1, size))
    collate = functools.partial(_from_datasets, case, folder)
    if workers:
        return _iterate(grain.MapDataset.source(indices).repeat().map(collate), workers)
    return map(collate, itertools.cycle(indices))


def from_grain(case: str, folder: Path, *, workers: bool) -> Iterator[Batch]:
    source = grain.sources.ArrayRecordDataSource(str(folder / "grain.array_record"))
    records = grain.MapDataset.source(source).shuffle(seed=0).repeat()
    collate = functools.partial(_from_records, case, folder)
    return _iterate(records.batch(SHAPES[case].batch_size, batch_fn=collate), workers)
