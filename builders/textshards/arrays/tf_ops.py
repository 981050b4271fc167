"""The primitives as TensorFlow graph operations. Runs stay byte strings until they are padded."""

import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from textshards.arrays import Array, Ragged


class TensorflowOps:
    """Implements `Ops`."""

    minimum = staticmethod(tf.minimum)
    maximum = staticmethod(tf.maximum)
    where = staticmethod(tf.where)
    sort = staticmethod(tf.sort)
    bitcast = staticmethod(tf.bitcast)
    reshape = staticmethod(tf.reshape)

    def constant(self, values: np.ndarray) -> Array:
        return tf.constant(values)

    def run(self, ids: Sequence[int], dtype: np.dtype) -> Ragged:
        data = tf.constant(np.array(ids, dtype).tobytes())
        return Ragged(self, data, tf.constant(0, tf.int64), tf.constant(len(ids)), dtype)

    def pad(self, parts: Sequence[Ragged], width: int, fill: int = 0) -> tuple[Array, Array]:
        dtype = parts[0].dtype
        pieces = [_strings(part) for part in parts]
        if len(pieces) > 1:
            shape = functools.reduce(tf.broadcast_dynamic_shape, map(tf.shape, pieces))
            pieces = [piece if piece.shape.rank == 0 else tf.broadcast_to(piece, shape) for piece in pieces]
        if fill:
            pieces.append(np.full(width, fill, dtype).tobytes())
        rows = tf.strings.join(pieces) if len(pieces) > 1 else pieces[0]
        values = tf.io.decode_raw(rows, dtype, fixed_length=width * dtype.itemsize)
        total = _spread(sum((part.lengths for part in parts[1:]), parts[0].lengths), rows)
        return tf.cast(values, tf.int32), self.mask(total, width)

    def flatten(self, runs: Ragged) -> tuple[Array, Array]:
        items = tf.io.decode_raw(tf.strings.reduce_join(_strings(runs)), runs.dtype)
        splits = tf.concat([[0], tf.cumsum(runs.lengths)], 0)
        # tf.repeat goes through a dense mask. A ragged range steps by 1, so its start is taken off again.
        rows = tf.range(tf.size(runs.lengths))
        shifted = tf.ragged.range(splits[:-1] + rows, splits[1:] + rows).flat_values
        return shifted - tf.range(splits[-1]), tf.cast(items, tf.int32)

    def scatter(self, positions: Array, values: Array, size: Array, dtype: str) -> Array:
        # One row of a ragged bincount is a plain loop, ten times as fast as scatter_nd.
        weights = tf.broadcast_to(tf.cast(values, dtype), tf.shape(positions))
        splits = tf.stack([0, tf.size(positions, tf.int64)])
        sums = tf.raw_ops.RaggedBincount(splits=splits, values=positions, size=size, weights=weights)
        return tf.reshape(sums, [-1])

    def mask(self, lengths: Array, width: int) -> Array:
        if width <= 512:  # one copy per row, where the table is small enough to embed
            return tf.gather(np.tri(width + 1, width, -1, np.int32), lengths)
        ones = tf.strings.substr(np.ones(width, np.int32).tobytes(), tf.zeros_like(lengths), lengths * 4)
        return tf.io.decode_raw(ones, tf.int32, fixed_length=width * 4)

    def take(self, table: Array, positions: Array) -> Array:
        return tf.gather(table, positions)

    def arange(self, count: Array) -> Array:
        return tf.range(tf.cast(count, tf.int32))

    def size(self, values: Array) -> Array:
        return tf.shape(values)[0]

    def cast(self, values: Array, dtype: str) -> Array:
        return tf.cast(values, dtype)

    def unstack(self, table: Array) -> Sequence[Array]:
        return tf.unstack(table, axis=1)

    def cumsum(self, values: Array) -> Array:
        return tf.cumsum(values, axis=-1)

    def xorshift(self, values: Array, bits: int) -> Array:
        return tf.bitwise.bitwise_xor(values, tf.bitwise.right_shift(values, tf.constant(bits, tf.uint64)))


TENSORFLOW = TensorflowOps()


def _strings(runs: Ragged) -> Array:
    starts = _spread(runs.starts, runs.lengths)
    sizes = _spread(tf.cast(runs.lengths, tf.int64) * runs.dtype.itemsize, starts)
    return tf.strings.substr(runs.data, starts, sizes)


def _spread(values: Array, other: Array) -> Array:
    """`values`, broadcast with `other`; no operation where their static shapes already agree."""
    values, other = tf.convert_to_tensor(values), tf.convert_to_tensor(other)
    if values.shape.as_list() == other.shape.as_list():
        return values
    return tf.broadcast_to(values, tf.broadcast_dynamic_shape(tf.shape(values), tf.shape(other)))
