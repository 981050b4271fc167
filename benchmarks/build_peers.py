"""One build by a peer, as a process of its own: python build_peers.py datasets|usual|tfds TASK RAW OUT"""

import collections
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import recipes
from recipes import RECIPES, Columns, Row, Vocabulary

CORES = 2


def arrow_table(columns: Columns) -> Any:
    """Typed here, which spares `datasets` its look at every value."""
    import pyarrow as pa

    def array(rows: list[Any]) -> pa.Array:
        if isinstance(rows[0], np.ndarray):
            bounds = np.cumsum([0, *map(len, rows)], dtype=np.int32)
            return pa.ListArray.from_arrays(bounds, np.concatenate(rows, dtype=np.uint16, casting="unsafe"))
        return pa.array(rows, pa.list_(pa.uint16()) if isinstance(rows[0], list) else None)

    return pa.table({name: array(rows) for name, rows in columns.items()})


def with_datasets(task: str, raw: Path, out: Path, encode: Callable[..., Columns] | None = None) -> None:
    """Two processes, each with one tokenizer thread."""
    os.environ.update(TOKENIZERS_PARALLELISM="false", RAYON_NUM_THREADS="1")
    import datasets
    import pyarrow as pa

    datasets.disable_progress_bars()
    if task == "pairs":
        rows = datasets.Dataset.from_json(str(raw / "train.jsonl"), cache_dir=str(out))
    elif task == "candidates":
        rows = datasets.Dataset.from_text(str(raw / "train.txt"), sample_by="paragraph", cache_dir=str(out))
    else:
        rows = datasets.Dataset(pa.Table.from_pylist(list(RECIPES[task].read(raw))), fingerprint="rows")

    def mapped(name: str, function: Callable[[Columns], Any], batch_size: int = 1000) -> datasets.Dataset:
        return rows.with_format("arrow").map(
            lambda table: function(table.to_pydict()),
            batched=True,
            batch_size=batch_size,
            num_proc=CORES if len(rows) > 5000 else None,
            remove_columns=rows.column_names,
            cache_file_name=str(out / f"{name}.arrow"),
            new_fingerprint=name,
        )

    def count(batch: Columns) -> pa.Table:
        found = recipes.count_words(batch["text"])
        return pa.table({"word": list(found), "count": list(found.values())})

    encode = encode or RECIPES[task].encode
    if task == "candidates":
        totals = mapped("counts", count, 5000)[:].group_by("word").aggregate([("count", "sum")]).to_pydict()
        counts = collections.Counter(dict(zip(totals["word"], totals["count_sum"], strict=True)))
        encode = functools.partial(encode, vocabulary=Vocabulary.of(counts))
    mapped("encoded", lambda batch: arrow_table(encode(batch)))


def import_tfds() -> Any:
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # or every builder asks Google's bucket
    tfds.disable_progress_bar()
    return tfds


def stock_builder(
    out: Path, lists: Iterable[str], others: Row, examples: Callable[[], Any], called: str = "stock"
) -> None:
    """Prepares a TFDS dataset from keyed examples, which a Beam transform or a generator gives."""
    tfds = import_tfds()
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    features = {name: tfds.features.Tensor(shape=(None,), dtype=np.int32) for name in lists} | others

    class Stock(tfds.core.GeneratorBasedBuilder):
        name = called
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> Any:
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

        def _split_generators(self, dl_manager: Any) -> Any:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Any:
            return examples()

    config = tfds.download.DownloadConfig(beam_runner=FnApiRunner(), try_download_gcs=False)
    Stock(data_dir=out).download_and_prepare(download_config=config)


def with_tfds(task: str, raw: Path, out: Path) -> None:
    """One process, with the tokenizer's threads: Beam's multi-worker modes listen on all interfaces."""
    import apache_beam as beam

    recipe = RECIPES[task]

    def examples(_: None) -> Iterator[tuple[int, Row]]:
        encode, rows = recipe.encode, recipe.read(raw)
        if task == "candidates":
            rows = list(rows)
            counts = recipes.count_words(row["text"] for row in rows)
            encode = functools.partial(encode, vocabulary=Vocabulary.of(counts))
        encoded = (encode(recipes.columns_of(batch)) for batch in recipes.batches(rows, 1000))
        values = ((columns, row) for columns in encoded for row in zip(*columns.values(), strict=True))
        for key, (names, row) in enumerate(values):
            yield (
                key,
                {
                    n: v.astype(np.int32) if type(v) is np.ndarray else v
                    for n, v in zip(names, row, strict=True)
                },
            )

    others = dict.fromkeys(recipe.numbers, np.int32) | ({} if task == "candidates" else {"id": np.str_})
    stock_builder(
        out, recipe.tokens + recipe.others, others, lambda: beam.Create([None]) | beam.FlatMap(examples)
    )


if __name__ == "__main__":
    usual = functools.partial(with_datasets, encode=recipes.encode_spans_as_usual)
    peer, task, *folders = sys.argv[1:]
    {"datasets": with_datasets, "usual": usual, "tfds": with_tfds}[peer](task, *map(Path, folders))
