"""Times the loading sides of one case, in turn, and prints their examples a second as JSON.

python load.py CASE OUR_DATA PEERS_DATA REPEATS SECONDS [SIDE ...]
"""

import contextlib
import functools
import itertools
import json
import logging
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from inputs import made_once
from shapes import SHAPES, Batch
from tables import NOT_PEERS
from timing import tree_memory

import textshards
from textshards.stored.prepared import open_prepared

NOT_OF_PEERS = ("example_mask", "example_index")
OUR_VIEWS = ("ours numpy", "ours tf.data")

# Kept until the process ends, and never finalized: TensorFlow can hang in destroying an endless iterator.
running: dict[str, Any] = {}


def our_loader(case: str, folder: Path, split: str = "train", *, tenth: bool = False, **options: Any) -> Any:
    """Endless shuffled batches, unless `options` differ. With `tenth`, the budget is a tenth of the split."""
    logging.getLogger("textshards").setLevel(logging.ERROR)
    shape, budget = SHAPES[case], {"memory_budget": tenth_of_split(folder)} if tenth else {}
    options = {"training": True, "epochs": None} | shape.options | budget | options
    return textshards.load("bench", split, data_dir=folder, batch_size=shape.batch_size, **options)


def tenth_of_split(folder: Path) -> int:
    return sum(shard.records.checksum.size for shard in open_prepared("bench", folder).shards("train")) // 10


def row_hashes(batch: Batch) -> set[tuple[int, ...]]:
    """Without the fields that depend on a row's place in its batch."""
    fields = (np.ascontiguousarray(batch[name]) for name in sorted(set(batch) - {*NOT_OF_PEERS, "block_ids"}))
    return set(zip(*(map(zlib.crc32, field.reshape(len(field), -1)) for field in fields), strict=True))


def batches_a_second(batches: Iterator[Batch], seconds: float) -> float:
    began, count = time.perf_counter(), 0
    while (spent := time.perf_counter() - began) < seconds:
        next(batches)
        count += 1
    return count / spent


def zeroed(batch: Batch) -> Iterator[Batch]:
    """The floor of NumPy on one thread: writing each byte of a batch once."""
    while True:
        yield {name: np.zeros(values.shape, values.dtype) for name, values in batch.items()}


def sides_of(
    case: str, ours: Path, peers: Path, split: str, spec: Batch
) -> dict[str, Callable[[], Iterable[Batch]]]:
    import load_numpy
    import load_tf

    sides = {
        "ours numpy": lambda: our_loader(case, ours),
        "ours tf.data": lambda: our_loader(case, ours).as_tf_dataset(),
        "ours numpy, a tenth": lambda: our_loader(case, ours, tenth=True),
        "ours tf.data, a tenth": lambda: our_loader(case, ours, tenth=True).as_tf_dataset(),
        "ours tfds.load": lambda: load_tf.padded_batches(
            case, peers, load_tf.from_tfds(case, "bench", ours, split)
        ),
        "tfds.load": lambda: load_tf.padded_batches(case, peers, load_tf.from_tfds(case, "stock", peers)),
        "records, ours": lambda: load_tf.as_stored(case, "bench", ours, split),
        "records, stock": lambda: load_tf.as_stored(case, "like_ours", peers / "like ours", "train"),
        "floor, NumPy": lambda: zeroed(next(iter(our_loader(case, ours)))),
        "floor, tf.data": lambda: load_tf.handed_over(next(iter(our_loader(case, ours)))),
        "original kind": lambda: load_tf.original_kind(case, peers, spec),
        "tuned": lambda: load_tf.tuned(case, peers, None),
    }
    for cache in ("records", "examples") if all(SHAPES[case].widths.values()) else ("records",):
        sides[f"tuned, cache of {cache}"] = functools.partial(load_tf.tuned, case, peers, cache)
    for name, make in (("datasets", load_numpy.from_datasets), ("Grain", load_numpy.from_grain)):
        sides[name] = functools.partial(make, case, peers, workers=False)
        sides[f"{name}, 2 workers"] = functools.partial(make, case, peers, workers=True)
    return sides


def write_peers_data(case: str, ours: Path, split: str, folder: Path) -> None:
    import load_numpy
    import load_tf

    loader = our_loader(case, ours, split, training=False, epochs=1)
    examples = load_tf.compact_examples(case, ours, split)
    load_numpy.write(SHAPES[case], examples, folder)
    batches = ({name: batch[name] for name in batch if name not in NOT_OF_PEERS} for batch in loader)
    load_tf.write(case, examples, batches, folder)
    if case == "candidates":
        np.save(folder / "characters.npy", loader.layout.spellings.astype(np.int32))


def measure(case: str, ours: Path, peers: Path, repeats: int, seconds: float, chosen: list[str]) -> Batch:
    import load_tf

    shape, epoch = SHAPES[case], our_loader(case, ours, epochs=1)
    subset = min(shape.subset, epoch.prepared.split("train").examples)
    split = f"train[:{subset}]"
    made_once(peers, functools.partial(write_peers_data, case, ours, split))
    made_once(peers / "like ours", functools.partial(load_tf.write_like_ours, epoch.prepared, subset))
    spec = {name: field.shape for name, field in epoch.spec.items() if name not in NOT_OF_PEERS}
    known = set().union(*map(row_hashes, our_loader(case, ours, split, training=False, epochs=1)))

    results = {}
    for side, make in sides_of(case, ours, peers, split, spec).items():
        if chosen and not any(word in side for word in chosen):
            continue
        before = tree_memory(os.getpid())
        running[side] = iter(make())
        first = next(running[side])
        shapes = {name: tuple(first[name].shape) for name in first if name not in NOT_OF_PEERS}
        if not side.startswith("records") and shapes != spec:
            raise ValueError(f"The fields or shapes of {side} are not {spec}.")
        if not side.startswith(NOT_PEERS) and not row_hashes(first) <= known:
            raise ValueError(f"{side} makes rows that textshards does not.")
        for _ in itertools.islice(running[side], 2 * subset // shape.batch_size * ("cache" in side)):
            pass
        batches_a_second(running[side], seconds / 2)
        results[side] = {"values": [], "grown": tree_memory(os.getpid()) - before}
        results[side] |= {} if side.startswith((*OUR_VIEWS, "floor")) else {"subset": subset}
        results[side] |= {"budget": tenth_of_split(ours)} if "tenth" in side else {}

    real_share = float((epoch.example_order() >= 0).mean())  # filler rows do not count
    for _, (side, batches) in itertools.product(range(repeats), running.items()):
        # The first moments use up what this side prefetched, and let the one before come to rest.
        batches_a_second(batches, seconds / 3)
        rows = shape.batch_size * (real_share if side.startswith(OUR_VIEWS) else 1)
        results[side]["values"].append(rows * batches_a_second(batches, seconds))
    for side in running:
        if "workers" in side:
            running[side].close()
    return results


if __name__ == "__main__":
    case, ours, peers, repeats, seconds, *chosen = sys.argv[1:]
    with contextlib.redirect_stdout(sys.stderr):
        found = measure(case, Path(ours), Path(peers), int(repeats), float(seconds), chosen)
    print(json.dumps(found), flush=True)
    os._exit(0)
