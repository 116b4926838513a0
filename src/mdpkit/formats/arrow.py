"""Between Arrow's arrays and ours.

Arrow reads all large tables: it is as quick as polars, and unlike polars it still works in a forked process. Its own
`array` and `to_numpy` import pandas wherever that is installed, which takes longer than reading most files.
"""

import os
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mdpkit.formats.columns import Column, from_objects
from mdpkit.formats.source import Source
from mdpkit.model.coding import Coded
from mdpkit.support.arrays import Flags


def open_source(source: Source) -> pa.NativeFile:
    """The bytes of `source`, which Arrow's threads can read without Python."""
    return pa.OSFile(os.fsencode(source.path)) if source.held is None else pa.BufferReader(source.held)


def to_arrow(array: NDArray[Any], present: Flags | None = None) -> pa.Array:
    """A view of an `array` of numbers, with nulls where they are not `present`."""
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(array))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), buffers)


def to_numpy(cells: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """The integers, doubles or flags in `cells`. A null is NaN, and only doubles may have any."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_boolean(cells.type):
        return to_numpy(cells.cast(pa.uint8())).view(bool)
    array = np.frombuffer(cells.buffers()[1] or b"", str(cells.type), len(cells), cells.offset * cells.type.byte_width)
    return np.where(to_numpy(cells.is_null()), np.nan, array) if cells.null_count else array


def encode(cells: pa.Array | pa.ChunkedArray) -> Coded:
    """`cells`, with their values numbered in order of first appearance. A null is None."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    codes = to_numpy(pa.chunked_array([chunk.indices for chunk in chunks], pa.int32()))
    return Coded(chunks[-1].dictionary.to_pylist() if chunks else [], codes.view(np.uint32))  # The chunks share it.


def from_arrow(cells: pa.ChunkedArray) -> Column:
    """A column of `cells` of any type."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        categories = cells.unify_dictionaries().combine_chunks()
        names, (used, codes) = categories.dictionary.to_pylist(), encode(categories.indices)
        return Coded([None if at is None else names[at] for at in used], codes)
    if pa.types.is_floating(kind):
        return to_numpy(cells.cast(pa.float64()))
    if pa.types.is_integer(kind) and kind != pa.uint64() and not cells.null_count:
        return to_numpy(cells if kind == pa.uint32() else cells.cast(pa.int64()))
    if pa.types.is_nested(kind) or pa.types.is_null(kind):
        return from_objects(cells.to_pylist())
    return encode(cells.cast(pa.large_string()) if pa.types.is_string_view(kind) else cells)
