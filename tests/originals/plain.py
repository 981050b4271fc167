"""The original layouts in plain TensorFlow, with nothing of textshards."""

import numpy as np
import tensorflow as tf


def serialized(record):
    """Lists and numbers become int64 features, and arrays strings of int32."""
    if isinstance(record, bytes):
        return record
    example = tf.train.Example()
    for name, value in record.items():
        feature = example.features.feature[name]
        if isinstance(value, np.ndarray):
            feature.bytes_list.value.append(value.astype("<i4").tobytes())
        elif isinstance(value, float):
            feature.float_list.value.append(value)
        else:
            feature.int64_list.value.extend(np.ravel(value).tolist())
    return example.SerializeToString()


def write_records(path, records, compression=None):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(serialized(record))
    return path


def read(task, files, **shapes):
    """One dict of lists per record, as the task's original reader parses it."""
    parse = globals()[f"_{task}"]
    dataset = tf.data.TFRecordDataset(files).map(lambda record: parse(record, **shapes))
    return [{k: np.asarray(v).tolist() for k, v in row.items()} for row in dataset.as_numpy_iterator()]


def _fixed(*shape):
    return tf.io.FixedLenFeature(shape, tf.int64)


def _lists(record, names, label):
    parsed = tf.io.parse_single_example(record, dict.fromkeys(names, tf.io.VarLenFeature(tf.int64)) | label)
    return parsed | {name: tf.sparse.to_dense(parsed[name]) for name in names}


def _pairs(record):
    return _lists(record, ["sentence1", "sentence2"], {"label": tf.io.FixedLenFeature((), tf.int64, 1)})


def _texts(record):
    return _lists(record, ["text"], {"label": _fixed()})


def _segments(record, max_segments, max_seq_length):
    numbers = dict.fromkeys(["tokens_a_len", "num_segments", "label"], _fixed())
    row = _lists(record, ["input_ids"], numbers | {"tokens_ids_lens": _fixed(max_segments)})
    row["input_ids"] = tf.reshape(row["input_ids"], [-1, max_seq_length])
    row["input_mask"] = tf.sequence_mask(row["tokens_ids_lens"], max_seq_length, tf.int32)
    row["segment_ids"] = 1 - tf.sequence_mask(row["tokens_a_len"], max_seq_length, tf.int32)
    return row


def _spans(record, blocks_per_record, block_length, max_annotations, summaries=False):
    size = blocks_per_record
    wanted = dict.fromkeys(["block_ids", "prefix_length", "answer_type", "is_supporting_fact"], _fixed(size))
    for name in ["token_ids", "is_continuation"] + ["summary_token_ids"] * summaries:
        wanted[name] = _fixed(size, block_length)
    for kind in ("answer", "entity"):
        for part in ("begins", "ends", "labels"):
            wanted[f"{kind}_annotation_{part}"] = _fixed(size, max_annotations)
    row = tf.io.parse_single_example(record, wanted)
    same = tf.cast(row["block_ids"][:, None] == row["block_ids"], tf.int32)
    return row | {"block_pos": tf.reduce_sum(tf.linalg.band_part(same, -1, 0), axis=1)}


def _candidates(record, para_limit, ques_limit, char_limit, num_cans):
    shapes = {
        "context_idxs": [para_limit],
        "ques_idxs": [ques_limit],
        "context_char_idxs": [para_limit, char_limit],
        "ques_char_idxs": [ques_limit, char_limit],
        "ans": [para_limit],
        "cans": [num_cans, para_limit],
        "y_true": [num_cans],
    }
    row = tf.io.parse_single_example(record, dict.fromkeys(shapes, tf.io.FixedLenFeature([], tf.string)))
    return {name: tf.reshape(tf.io.decode_raw(row[name], tf.int32), shapes[name]) for name in shapes}
