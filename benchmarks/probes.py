"""Small measurements that each need a fresh process: python probes.py FUNCTION ARGUMENT ...

A function that returns figures has them printed as JSON. Its "seconds" leave imports out.
"""

import contextlib
import gc
import importlib
import json
import sys
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

Figures = dict[str, Any]


def timed(work: Callable[[], Any]) -> tuple[Figures, Any]:
    began = time.perf_counter()
    result = work()
    return {"seconds": time.perf_counter() - began}, result


def list_imports(file: str, *arguments: str) -> None:
    """Runs a textshards command, and writes down the modules that it imported."""
    from textshards import cli

    sys.argv[1:] = arguments
    try:
        cli.main()
    finally:
        Path(file).write_text("\n".join(sys.modules))


def import_listed(file: str) -> None:
    """Imports those modules and no others, without garbage collection: the least that they can cost."""
    listed = dict.fromkeys(Path(file).read_text().split())

    def find_spec(name: str, *_: Any) -> None:
        if name not in listed:
            raise ModuleNotFoundError(name, name=name)

    gc.disable()
    sys.meta_path.insert(0, types.SimpleNamespace(find_spec=find_spec))
    for name in listed:
        with contextlib.suppress(ImportError):  # some are made by other modules, and are no files
            importlib.import_module(name)
    if len(missing := listed.keys() - sys.modules.keys()) > len(listed) / 50:
        raise ImportError(f"Could not import {sorted(missing)}")
    gc.freeze()


def _our_loader(task: str) -> Callable[..., Any]:
    from load import our_loader

    for module in ("loader", f"tasks.{task}"):
        importlib.import_module(f"textshards.{module}")
    return our_loader


def first_batch(task: str, folder: str, step: str) -> Figures:
    load = _our_loader(task)
    return timed(lambda: next(iter(load(task, folder, start_step=int(step)))))[0]


def read_once(folder: str) -> Figures:
    """The training split's records through tf.data, unparsed."""
    import tensorflow as tf

    from textshards.stored.prepared import open_prepared

    files = [shard.records.path for shard in open_prepared("bench", folder).shards("train")]
    list(tf.data.TFRecordDataset(files).take(1).batch(1))  # starts the runtime
    return timed(lambda: sum(1 for _ in tf.data.TFRecordDataset(files).batch(4096)))[0]


def epoch_on_a_tenth(task: str, folder: str) -> Figures:
    import psutil
    from load import tenth_of_split

    load, process = _our_loader(task), psutil.Process()
    before = process.memory_info().rss

    def most_resident() -> int:
        batches = enumerate(load(task, folder, tenth=True, epochs=1))
        return max(process.memory_info().rss for step, _ in batches if step % 8 == 0)

    figures, most = timed(most_resident)
    return figures | {"budget": tenth_of_split(folder), "grown": most - before}


def tokenize(side: str, file: str, reviews: str) -> Figures:
    """On one thread, without special tokens. One short text first lets each side load its tables."""
    import os

    import numpy as np
    from digests import digest

    if side == "ours":
        from textshards import text

        encode = text.open_tokenizer(text.resolve(file).__getitem__).encode_batch
    elif side == "sentencepiece":
        import sentencepiece

        processor = sentencepiece.SentencePieceProcessor(file, num_threads=1)
        encode = processor.encode
    elif side == "TFDS":
        encoder = _retired_encoder().load_from_file(file.removesuffix(".subwords"))
        encode = lambda texts: list(map(encoder.encode, texts))  # noqa: E731
    else:
        import recipes

        os.environ["PEER_TOKENIZER"] = file
        encode = lambda texts: recipes.token_ids(texts, special=False)  # noqa: E731
    texts = json.loads(Path(reviews).read_bytes())
    encode(["A short text."])
    figures, found = timed(lambda: encode(texts))
    rows = np.split(found.ids, found.bounds[1:-1]) if side == "ours" else found
    return figures | {"digest": digest(zip(rows))}


def _retired_encoder() -> Any:
    from build_peers import import_tfds

    return import_tfds().deprecated.text.SubwordTextEncoder


def learn_subwords(side: str, reviews: str) -> Figures:
    texts = json.loads(Path(reviews).read_bytes())
    if side == "TFDS":
        encoder = _retired_encoder()
        return timed(lambda: encoder.build_from_corpus(texts, 8192))[0]
    from textshards.tally import Tally
    from textshards.text import resolve

    learner = resolve("subwords", vocab_size=8192)
    return timed(lambda: learner.learn([learner.count(texts)], Tally()))[0]


def parse_vectors(file: str, out: str) -> None:
    """Only the numbers, to a stored matrix, on all cores. It cannot read words that hold spaces."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    numbers = [f"f{column}" for column in range(1, 51)]
    table = csv.read_csv(
        file,
        csv.ReadOptions(autogenerate_column_names=True),
        csv.ParseOptions(delimiter=" ", quote_char=False),
        csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.float32()), include_columns=numbers),
    )
    np.save(Path(out, "matrix.npy"), np.concatenate([batch.to_tensor() for batch in table.to_batches()]))


if __name__ == "__main__":
    if figures := globals()[sys.argv[1]](*sys.argv[2:]):
        print(json.dumps(figures))
