"""Arrow columns made from buffers, because `pa.array` and Python scalars make pyarrow import pandas."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from textshards.arrays.arrow import to_arrow


def strings(values: Sequence[str]) -> pa.Array:
    """A string array. Raises TypeError if a value is not a string."""
    joined = "".join(values)
    if joined.isascii():
        return _strings(joined.encode(), values)
    return utf8_strings(list(map(str.encode, values)))


def utf8_strings(values: Sequence[bytes]) -> pa.Array:
    """A string array of encoded values, which are not checked."""
    return _strings(b"".join(values), values)


def _strings(data: bytes, values: Sequence[str] | Sequence[bytes]) -> pa.Array:
    offsets = np.zeros(len(values) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, values), np.int32, len(values)), out=offsets[1:])
    return pa.Array.from_buffers(pa.string(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def scalar(value: str) -> pa.Scalar:
    return strings([value])[0]


def integers(values: Sequence[int] | np.ndarray) -> pa.Array:
    if isinstance(values, range):
        values = np.arange(values.start, values.stop, values.step)
    return to_arrow(np.asarray(values, np.int64))


def placed(
    columns: Mapping[str, pa.Array], file: str | Sequence[str], lines: Sequence[int] | np.ndarray
) -> pa.Table:
    """A table of `columns` with the place of each row: `file` (one for all, or one each) and `line`."""
    if isinstance(file, str):
        indices, names = np.zeros(len(lines), np.int64), strings([file.encode(errors="replace").decode()])
    else:
        indices, names = np.arange(len(lines)), utf8_strings([name.encode(errors="replace") for name in file])
    files = pa.DictionaryArray.from_arrays(integers(indices).cast(pa.int32()), names)
    return pa.Table.from_arrays([*columns.values(), files, integers(lines)], [*columns, "file", "line"])
