"""The batches that every loading side must make, and how the peers make them from compact columns.

A peer pads each list to its width and notes its length under "<name>_length". `expand` then makes the batch's
fields, with the same few whole-batch operations in NumPy and in TensorFlow.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Batch = dict[str, Any]

SUBWORDS = 8185
ANNOTATIONS = [
    f"{kind}_annotation_{part}" for kind in ("answer", "entity") for part in ("begins", "ends", "labels")
]
BLOCK_NUMBERS = ("block_pos", "prefix_length", "answer_type", "is_supporting_fact")


class Ops(NamedTuple):
    take: Callable[[Any, Any], Any]  # rows of a table
    reshape: Callable[[Any, Any], Any]
    int32: Callable[[Any], Any]
    bags: Callable[[Any, Any], Any]  # float32 [B, SUBWORDS], from ids end to end and their rows' lengths
    characters: Any = None  # int32 [spellings, 16]


@functools.cache
def masks(width: int) -> np.ndarray:
    """Row n has n ones."""
    return np.tri(width + 1, width, -1, np.int32)


def sequences(ops: Ops, columns: Batch) -> Batch:
    batch = {"label": columns["label"]}
    for name in {"sentence1", "sentence2", "text"} & set(columns):
        mask = ops.take(masks(columns[name].shape[1]), columns[f"{name}_length"])
        batch |= {name: columns[name], f"{name}_mask": mask}
    return batch


def bags(ops: Ops, columns: Batch) -> Batch:
    return {"counts": ops.bags(columns["text"], columns["text_length"]), "label": columns["label"]}


def segments(ops: Ops, columns: Batch) -> Batch:
    return {
        "input_ids": ops.reshape(columns["input_ids"], [-1, 16, 256]),
        "input_mask": ops.take(masks(256), columns["segment_lengths"]),
        "segment_ids": ops.take(1 - masks(256), columns["query_length"][:, None] + np.zeros(16, np.int32)),
        "num_segments": columns["segment_lengths_length"],
        "label": columns["label"],
    }


def spans(ops: Ops, columns: Batch) -> Batch:
    """The peers shuffle single blocks, and need not keep a question's blocks together."""
    return {
        "token_ids": columns["token_ids"],
        "input_mask": ops.take(masks(512), columns["token_ids_length"]),
        "block_ids": np.arange(1, 129, dtype=np.int32),
        **{name: columns[name] for name in BLOCK_NUMBERS},
        **{name: columns["annotations"][:, 32 * n : 32 * n + 32] for n, name in enumerate(ANNOTATIONS)},
    }


def candidates(ops: Ops, columns: Batch) -> Batch:
    """`mentioned` is, for each word of the context, the number of its candidate from 1, or else 0."""
    batch, numbers, right = {}, np.arange(1, 11, dtype=np.int32), columns["label"][:, None] + 1
    for name, width in (("context", 1000), ("ques", 100)):
        batch[f"{name}_idxs"] = columns[f"{name}_idxs"]
        batch[f"{name}_mask"] = ops.take(masks(width), columns[f"{name}_idxs_length"])
        batch[f"{name}_char_idxs"] = ops.take(ops.characters, columns[f"{name}_spelt"])
    return batch | {
        "cans": ops.int32(columns["mentioned"][:, None] == numbers[:, None]),
        "ans": ops.int32(columns["mentioned"] == right),
        "y_true": ops.int32(right == numbers),
        "cans_mask": ops.take(masks(10), columns["cans_idxs_length"]),
        "cans_idxs": columns["cans_idxs"][:, :, None],
    }


class Shape(NamedTuple):
    batch_size: int
    options: dict[str, Any]  # of textshards.load
    subset: int  # how many of the split's examples the peers load, which can only help them
    expand: Callable[[Ops, Batch], Batch]
    widths: dict[str, int | None]  # None: not padded, but joined end to end
    numbers: tuple[str, ...] = ("label",)


SHAPES = {
    "pairs": Shape(256, {"max_length": 32}, 50_000, sequences, {"sentence1": 32, "sentence2": 32}),
    "texts": Shape(128, {"max_length": 512}, 25_000, sequences, {"text": 512}),
    "bags": Shape(128, {"bag_of_words": True}, 25_000, bags, {"text": None}),
    "segments": Shape(
        32, {}, 10_000, segments, {"input_ids": 16 * 256, "segment_lengths": 16}, ("label", "query_length")
    ),
    "spans": Shape(128, {}, 20_000, spans, {"token_ids": 512, "annotations": 6 * 32}, BLOCK_NUMBERS),
    "candidates": Shape(
        32,
        {},
        6400,
        candidates,
        dict.fromkeys(("context_idxs", "context_spelt", "mentioned"), 1000)
        | {"ques_idxs": 100, "ques_spelt": 100, "cans_idxs": 10},
    ),
}


def stored_dtype(column: str) -> np.dtype:
    return np.dtype("int32" if column.endswith("_spelt") else "uint16")
