"""The loading peers on tf.data, and the records that they read."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from build_peers import import_tfds, stock_builder
from shapes import SHAPES, SUBWORDS, Batch, Ops, stored_dtype

from textshards.stored.prepared import Prepared
from textshards.tasks.spans.columns import Block

tfds = import_tfds()
Dataset = tf.data.Dataset
PARALLEL = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": False}
SHUFFLED = 10_000

# Our records, as someone would read them who has TFDS but not textshards.


def _our_segments(stored: Batch) -> Batch:
    rows = tf.RaggedTensor.from_row_lengths(stored["input_ids"], stored["segment_lengths"], validate=False)
    return stored | {"input_ids": tf.reshape(rows.to_tensor(shape=[None, 256]), [-1])}


def _our_spans(stored: Batch) -> Batch:
    block = Block(*tf.unstack(tf.reshape(stored["blocks"], [-1, len(Block._fields)]), axis=1))
    counts = tf.stack([block.answers] * 3 + [block.entities] * 3, axis=1)
    starts = block.annotation_start[:, None] + tf.cumsum(counts, axis=1, exclusive=True)
    places = tf.where(tf.sequence_mask(counts, 32), starts[:, :, None] + tf.range(1, 33), 0)
    tokens = tf.RaggedTensor.from_row_lengths(stored["token_ids"], block.length, validate=False)
    return {
        "token_ids": tokens.to_tensor(),
        "length": block.length,
        "annotations": tf.reshape(tf.gather(tf.pad(stored["annotations"], [[1, 0]]), places), [-1, 6 * 32]),
        "block_pos": tf.range(tf.size(block.length)) + 1,
        "prefix_length": block.prefix_length,
        "answer_type": stored["answer_type"] + 0 * block.length,
        "is_supporting_fact": block.is_supporting_fact,
    }


def _our_candidates(stored: Batch) -> Batch:
    def updated(values: tf.Tensor, pairs: tf.Tensor) -> tf.Tensor:
        return tf.tensor_scatter_nd_update(values, pairs[::2, None], pairs[1::2])

    spelt = {
        f"{n}_spelt": updated(stored[f"{n}_idxs"], stored[f"{n}_spellings"]) for n in ("context", "ques")
    }
    return stored | spelt | {"mentioned": updated(0 * stored["context_idxs"] - 1, stored["mentions"]) + 1}


OUR_COLUMNS = {
    "spans": {"token_ids", "blocks", "annotations", "answer_type"},
    "candidates": {
        "context_idxs",
        "context_spellings",
        "ques_idxs",
        "ques_spellings",
        "cans_idxs",
        "mentions",
        "label",
    },
}


def _tfds_load(name: str, folder: Path, split: str, **options: Any) -> Dataset:
    """TFDS's own cache is off."""
    config = tfds.ReadConfig(try_autocache=False)
    return tfds.load(
        name, split=split, data_dir=folder, download=False, shuffle_files=True, read_config=config, **options
    )


def write_like_ours(prepared: Prepared, count: int, folder: Path) -> None:
    """Our first examples with all their features, as a stock builder declares and writes those."""
    features = prepared.manifest.features
    lists = [name for name in features if features[name].kind == "ids"]
    others = {n: np.str_ if f.kind == "text" else np.int32 for n, f in features.items() if n not in lists}
    rows = prepared.table("train")[:count].to_pylist()
    stock_builder(folder, lists, others, lambda: enumerate(rows), "like_ours")


def as_stored(case: str, name: str, folder: Path, split: str) -> Dataset:
    """Every feature as it is stored, in padded batches."""
    return _tfds_load(name, folder, split).repeat().padded_batch(SHAPES[case].batch_size)


def handed_over(batch: Batch) -> Dataset:
    """The floor of any tf.data pipeline that Python draws from: one batch, which is never made again."""
    return Dataset.from_tensors(batch).repeat()


def from_tfds(case: str, name: str, folder: Path, split: str = "train") -> Dataset:
    """Examples in the peers' columns, from our dataset "bench" or from "stock"."""
    shape, ours = SHAPES[case], name == "bench"
    columns = (ours and OUR_COLUMNS.get(case)) or {*shape.widths, *shape.numbers}
    adapt = ours and {"segments": _our_segments, "spans": _our_spans, "candidates": _our_candidates}.get(case)
    examples = _tfds_load(name, folder, split, decoders=tfds.decode.PartialDecoding(columns))

    def adapted(stored: Batch) -> Batch:
        return (adapt or dict)({name: tf.cast(values, tf.int32) for name, values in stored.items()})

    def cut(example: Batch) -> Batch:
        kept = {name: example[name] for name in shape.numbers}
        for name, width in shape.widths.items():
            values = example[name]
            if case in ("pairs", "texts"):  # a cut keeps the closing id
                kept[name] = tf.concat([values[:-1][: width - 1], values[-1:]], 0)
            else:
                kept[name] = values[: example.get("length", width) if name == "token_ids" else width]
            kept[f"{name}_length"] = tf.size(kept[name])
        return kept

    if adapt is _our_spans:
        return examples.map(adapted, **PARALLEL).unbatch().map(cut, **PARALLEL)
    return examples.map(lambda stored: cut(adapted(stored)), **PARALLEL)


def compact_examples(case: str, ours: Path, split: str) -> list[Batch]:
    """What all the peers' files are written from."""
    shape, examples = SHAPES[case], []
    for batch in from_tfds(case, "bench", ours, split).padded_batch(500).as_numpy_iterator():
        lists = {name: batch[name].astype(stored_dtype(name)) for name in shape.widths}
        examples += [
            {name: values[row, : batch[f"{name}_length"][row]] for name, values in lists.items()}
            | {name: batch[name][row] for name in shape.numbers}
            for row in range(len(batch[shape.numbers[0]]))
        ]
    return examples


def write(case: str, examples: list[Batch], batches: Iterable[Batch], folder: Path) -> None:
    """A stock builder's records, records of raw bytes, and where the original's are dense, those."""
    shape = SHAPES[case]
    stock = ({name: values.astype(np.int32) for name, values in example.items()} for example in examples)
    stock_builder(folder, shape.widths, dict.fromkeys(shape.numbers, np.int32), lambda: enumerate(stock))
    packed = (
        {n: v.tobytes() if n in shape.widths else v for n, v in example.items()} for example in examples
    )
    _write_records(folder / "tuned.tfrecord", packed)
    if case == "spans":  # a record is a whole batch
        _write_records(
            folder / "dense.tfrecord", ({n: b[n] for n in b if n != "input_mask"} for b in batches)
        )
    if case == "candidates":
        rows = ({name: b[name][row].tobytes() for name in b} for b in batches for row in range(len(b["ans"])))
        _write_records(folder / "dense.tfrecord", rows)


def _write_records(path: Path, rows: Iterable[Batch]) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in rows:
            message = tf.train.Example()
            for name, value in row.items():
                if isinstance(value, bytes):
                    message.features.feature[name].bytes_list.value.append(value)
                else:
                    message.features.feature[name].int64_list.value.extend(value.ravel().tolist())
            writer.write(message.SerializeToString())


def _bags(ids: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    if ids.shape.rank == 2:
        ids = tf.boolean_mask(ids, tf.sequence_mask(lengths))
    size = lengths.shape[0]
    places = tf.repeat(tf.range(size) * SUBWORDS, lengths) + ids
    return tf.reshape(
        tf.scatter_nd(places[:, None], tf.ones_like(places, tf.float32), [size * SUBWORDS]), [size, -1]
    )


def _expanded(case: str, folder: Path, batches: Dataset, first: Any = dict) -> Dataset:
    int32 = functools.partial(tf.cast, dtype=tf.int32)
    characters = tf.constant(np.load(file)) if (file := folder / "characters.npy").exists() else None
    ops = Ops(tf.gather, tf.reshape, int32, _bags, characters)

    def expand(batch: Any) -> Batch:
        return SHAPES[case].expand(ops, {name: int32(values) for name, values in first(batch).items()})

    return batches.map(expand, **PARALLEL).prefetch(tf.data.AUTOTUNE)


def padded_batches(case: str, folder: Path, examples: Dataset) -> Dataset:
    shape = SHAPES[case]
    padded = {name: [shape.widths[name]] if name in shape.widths else [] for name in examples.element_spec}
    batches = examples.repeat().shuffle(SHUFFLED).padded_batch(shape.batch_size, padded, drop_remainder=True)
    return _expanded(case, folder, batches)


def tuned(case: str, folder: Path, cache: str | None) -> Dataset:
    """Batch, then parse. `cache` keeps the "records" in memory, or the parsed and padded "examples"."""
    shape = SHAPES[case]
    features = dict.fromkeys(shape.widths, tf.io.FixedLenFeature([], tf.string))
    features |= dict.fromkeys(shape.numbers, tf.io.FixedLenFeature([], tf.int64))

    def parse(records: tf.Tensor) -> Batch:
        columns = tf.io.parse_example(records, features)
        for name, width in shape.widths.items():
            dtype, strings = stored_dtype(name), columns[name]
            columns[f"{name}_length"] = tf.strings.length(strings) // dtype.itemsize
            if width:
                decoded = tf.io.decode_raw(strings, dtype, fixed_length=width * dtype.itemsize)
                columns[name] = tf.ensure_shape(decoded, [None, width])
            else:
                columns[name] = tf.io.decode_raw(tf.strings.reduce_join(strings), dtype)
        return columns

    rows = tf.data.TFRecordDataset(str(folder / "tuned.tfrecord"))
    rows = rows.batch(500).map(parse).unbatch() if cache == "examples" else rows
    rows = (rows.cache() if cache else rows).repeat().shuffle(SHUFFLED)
    batches = rows.batch(shape.batch_size, drop_remainder=True)
    return _expanded(case, folder, batches, dict if cache == "examples" else parse)


def original_kind(case: str, folder: Path, spec: dict[str, tuple[int, ...]]) -> Dataset:
    """One record at a time, with the steps, threads and buffers of each task's original research code."""
    shape, rows = SHAPES[case], {name: list(dimensions[1:]) for name, dimensions in spec.items()}
    files = [*folder.glob("dense.tfrecord")] or [*folder.glob("stock/*/*.tfrecord-*")]
    records = tf.data.TFRecordDataset(list(map(str, files))).repeat()

    def parsed(record: tf.Tensor, features: Batch | None = None) -> Batch:
        lists = dict.fromkeys(shape.widths, tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True))
        features = features or lists | dict.fromkeys(shape.numbers, tf.io.FixedLenFeature([], tf.int64))
        return {n: tf.cast(v, tf.int32) for n, v in tf.io.parse_single_example(record, features).items()}

    def pair(record: tf.Tensor) -> Batch:
        lists = dict.fromkeys(shape.widths, tf.io.VarLenFeature(tf.int64))
        found = parsed(record, lists | {"label": tf.io.FixedLenFeature([], tf.int64)})
        for name in shape.widths:
            found[f"{name}_mask"] = tf.sparse.to_dense(
                found[name].with_values(tf.ones_like(found[name].values))
            )
            found[name] = tf.sparse.to_dense(found[name])
        return found

    def text(record: tf.Tensor) -> Batch:
        found = parsed(record)
        ids = found.pop("text")
        if case == "texts":
            return found | {"text": ids, "text_mask": tf.ones_like(ids)}
        return found | {"counts": tf.scatter_nd(ids[:, None], tf.ones_like(ids, tf.float32), [SUBWORDS])}

    def document(record: tf.Tensor) -> Batch:
        found = parsed(record)
        return {
            "input_ids": tf.reshape(found["input_ids"], [-1, 256]),
            "input_mask": tf.sequence_mask(found["segment_lengths"], 256, tf.int32),
            "segment_ids": tf.tile(1 - tf.sequence_mask([found["query_length"]], 256, tf.int32), [16, 1]),
            "num_segments": tf.size(found["segment_lengths"]),
            "label": found["label"],
        }

    def blocks(record: tf.Tensor) -> Batch:
        found = parsed(
            record, {n: tf.io.FixedLenFeature(spec[n], tf.int64) for n in spec if n != "input_mask"}
        )
        return found | {"input_mask": tf.minimum(found["token_ids"], 1)}

    def question(record: tf.Tensor) -> Batch:
        found = tf.io.parse_single_example(record, dict.fromkeys(rows, tf.io.FixedLenFeature([], tf.string)))
        return {name: tf.reshape(tf.io.decode_raw(found[name], tf.int32), rows[name]) for name in rows}

    if case == "spans":
        return records.shuffle(1000).map(blocks, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
    if case == "candidates":
        return records.map(question, 4).shuffle(1000).batch(shape.batch_size)
    if case == "pairs":
        return records.map(pair).shuffle(10_000).padded_batch(shape.batch_size, rows)
    if case == "segments":
        return records.map(document, 4).prefetch(320).shuffle(10_000).padded_batch(shape.batch_size, rows)
    return records.map(text, 12).shuffle(5000).padded_batch(shape.batch_size, rows).prefetch(tf.data.AUTOTUNE)
