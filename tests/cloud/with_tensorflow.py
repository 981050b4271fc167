"""Reads gs:// through TensorFlow. Its built-in client cannot be given an emulator; its plugin can."""

import json
import sys

import numpy as np
import tensorflow_datasets as tfds
import tensorflow_io_gcs_filesystem  # noqa: F401

import textshards

bucket, table, expected = sys.argv[1:]
splits = {"train": table}
builder = textshards.build("texts", name="mine", splits=splits, tokenizer="bytes", data_dir=f"{bucket}/built")
assert builder.info.splits["train"].num_examples == 17

for data_dir in (f"{bucket}/built", f"{bucket}/published"):
    loader = textshards.load("mine", "train", batch_size=4, training=True, data_dir=data_dir)
    dataset, info = tfds.load("mine", split="train", data_dir=data_dir, with_info=True)
    decode, label = loader.tokenizer.decode, info.features["label"].int2str
    seen = {decode(example["text"]): label(example["label"]) for example in tfds.as_numpy(dataset)}
    assert seen == json.loads(expected), seen
    np.testing.assert_equal(list(loader.as_tf_dataset().as_numpy_iterator()), list(loader))
