"""The count of examples and a sum of their tokens' hashes, which does not depend on their order."""

import itertools
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from recipes import RECIPES

Example = Sequence[Any]  # one list of integers per column


def digest(examples: Iterable[Example], compared: int | None = None) -> str:
    count = total = 0
    for example in examples:
        hashed = 0
        for tokens in example:
            hashed = zlib.crc32(np.asarray(tokens[:compared], np.int32).tobytes() + b"|", hashed)
        count, total = count + 1, total + hashed
    return f"{count}:{total:x}"


def digest_of_build(task: str, out: Path) -> str:
    """Of whichever side has written to `out`."""
    recipe = RECIPES[task]
    if (out / "stock").exists():
        return digest(_from_tfrecords(out.glob("stock/*/*.tfrecord-*"), recipe.tokens), recipe.compared)
    if files := list(out.glob("encoded*.arrow")):
        tables = (batch for file in files for batch in pa.ipc.open_stream(pa.memory_map(str(file))))
    else:
        from textshards.stored.prepared import open_prepared

        prepared = open_prepared("bench", out)
        shards = (
            shard for split in prepared.manifest.splits for shard in prepared.tables(split, recipe.tokens)
        )
        tables = (batch for shard in shards for batch in shard.to_batches())
    examples = (zip(*(rows_of(table[name]) for name in recipe.tokens), strict=True) for table in tables)
    return digest(itertools.chain.from_iterable(examples), recipe.compared)


def rows_of(lists: pa.Array) -> Iterator[np.ndarray]:
    values = lists.values.to_numpy().astype(np.int32)
    return (values[start:stop] for start, stop in itertools.pairwise(lists.offsets.to_pylist()))


def _from_tfrecords(files: Iterable[Path], names: Sequence[str]) -> Iterator[Example]:
    from tensorflow_datasets.proto.tf_example_generated_pb2 import Example as Message

    for path in files:
        with path.open("rb") as file:
            while head := file.read(12):
                features = Message.FromString(file.read(struct.unpack_from("<Q", head)[0] + 4)[:-4]).features
                yield [features.feature[name].int64_list.value for name in names]
