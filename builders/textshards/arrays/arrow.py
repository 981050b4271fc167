"""NumPy arrays as Arrow arrays and back, without a copy.

These go through buffers, because `pa.array` and `to_numpy` import pandas where it is installed.
"""

import numpy as np
import pyarrow as pa


def to_arrow(numbers: np.ndarray) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def from_arrow(numbers: pa.Array, dtype: type) -> np.ndarray:
    return np.frombuffer(numbers.buffers()[1] or b"", dtype, numbers.offset + len(numbers))[numbers.offset :]


def binary(values: np.ndarray | bytes, bounds: np.ndarray) -> pa.Array:
    """The rows of `values`, given by bounds in bytes."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(bounds, np.int64)), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)


def from_binary(rows: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of large strings as uint8, and their bounds from 0."""
    _, offsets, data = rows.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(rows) + 1, 8 * rows.offset)
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def joined(*parts: pa.Array | pa.Scalar) -> pa.Array:
    """Row by row, the large binary parts end to end."""
    import pyarrow.compute as pc  # slow to import

    return pc.binary_join_element_wise(*parts, binary(b"", np.zeros(2))[0])
