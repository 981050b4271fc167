"""The record writer against protobuf's parser and TensorFlow's reader."""

import numpy as np
import pyarrow as pa
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from textshards.arrays.flat import Flat, bounds_of
from textshards.stored import records
from textshards.stored.manifest import Feature, start_entry

FEATURES = {
    "id": Feature("text"),
    "ids": Feature("ids", "uint16"),
    "n": Feature("int"),
    "x": Feature("float"),
}
# Sizes around those at which a varint grows.
COUNTS = st.integers(0, 70) | st.integers(8170, 8200)
ROWS = st.tuples(st.text(), COUNTS, st.integers(-(2**31), 2**31 - 1), st.floats(width=32, allow_nan=False))


@settings(max_examples=60)
@given(st.lists(ROWS, min_size=1, max_size=6))
def test_tensorflow_reads_back_what_was_written(tmp_path_factory, rows):
    names, counts, numbers, reals = zip(*rows, strict=True)
    ids = Flat(np.arange(sum(counts)).astype(np.uint16), bounds_of(np.array(counts)))
    columns = {"id": pa.array(["x", *names])[1:], "ids": ids, "n": np.array(numbers), "x": np.array(reals)}
    serialized, index = records.serialize(FEATURES, columns)
    framed = records.frame(serialized)
    data, starts = framed.values.tobytes(), framed.bounds + 12
    path = tmp_path_factory.getbasetemp() / "records"
    path.write_bytes(data)

    read = list(tf.data.TFRecordDataset(str(path)).as_numpy_iterator())
    assert len(read) == len(rows)
    for row, record in enumerate(read):
        run = ids.values[ids.bounds[row] : ids.bounds[row + 1]].tobytes()
        expected = {
            "id": tf.train.Feature(bytes_list={"value": [names[row].encode()]}),
            "ids": tf.train.Feature(bytes_list={"value": [run]}),
            "n": tf.train.Feature(int64_list={"value": [numbers[row]]}),
            "x": tf.train.Feature(float_list={"value": [reals[row]]}),
        }
        assert tf.train.Example.FromString(record) == tf.train.Example(features={"feature": expected})
        assert data[starts[row] + index[start_entry("ids")][row] :][: 2 * index["ids"][row]] == run
