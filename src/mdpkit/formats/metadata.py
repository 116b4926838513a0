"""The JSON that goes with a Parquet or DRN file, and holds what its rows cannot. See docs/formats.md."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mdpkit.model.labels import Labels
from mdpkit.support.arrays import NONE, Indices
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory

VERSION = 2
"""The newest that can be read. A file is written in the oldest that holds its model."""

MOST_UNUSED = 10_000_000
"""A bare count may claim this many labels that no row could use."""


def dumps(**contents: Any) -> str:
    """The JSON of `contents`, whose version is 1 unless they give another."""
    return json.dumps({"version": 1, **contents}, separators=(",", ":"), allow_nan=False)


@contextmanager
def opened(text: str | bytes, name: str) -> Iterator[dict[str, Any]]:
    """The contents of `text`, from the file `name`. Whatever goes wrong while they are used is put down to damage."""
    try:
        contents = json.loads(text)
        if contents["version"] > VERSION:
            versions = f"has format version {contents['version']}, and this mdpkit reads up to {VERSION}"
            raise ModelError(f"{name} {versions}. Upgrade mdpkit.")
        yield contents
    except ModelError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ModelError(
            f"{name} does not fit the description that mdpkit stored in it ({str(error)[:100]}). Write it again."
        ) from None


def positions(given: Any, count: int) -> Indices:
    """The `given` list as an array. Raises `ValueError` unless all are below `count`."""
    array = np.array(given, np.int64)
    if array.ndim != 1 or ((array < 0) | (array >= count)).any():
        raise ValueError("a position is out of range")
    return array.astype(np.uint32)


def encode_labels(labels: Labels, rows: int = 0) -> Any:
    """`labels` for the JSON of a file of so many `rows`. Raises `TypeError` if one's type cannot be stored."""
    encoded = list(map(encode_label, labels))
    counted = all(type(label) is int for label in encoded) and encoded == list(range(len(encoded)))
    return {"count": len(labels)} if counted and len(labels) <= 2 * rows + MOST_UNUSED else encoded


def decode_labels(given: Any, rows: int = NONE) -> Labels:
    """The labels that `encode_labels` made `given` from, for a file of so many `rows`."""
    if isinstance(given, dict):
        if given["count"] > 2 * rows + MOST_UNUSED:
            raise ValueError(f"it claims {given['count']:,} states or actions, and has {rows:,} rows")
        require_memory(256 * given["count"], f"A model of {given['count']:,} states or actions")
        return Labels(range(min(given["count"], NONE)))
    labels = list(map(_decode, given))
    if len(set(labels)) < len(labels):
        raise ValueError("a label is repeated")
    return Labels(labels)


def encode_label(label: Any) -> Any:
    """One `label` for JSON."""
    label = label.item() if isinstance(label, np.generic) else label
    if label is None or type(label) in (str, int, bool):
        return label
    if type(label) is float:
        return label if math.isfinite(label) else {"float": repr(label)}
    if type(label) is tuple:
        return list(map(encode_label, label))
    if type(label) is frozenset:
        return {"frozenset": sorted(map(encode_label, label), key=repr)}
    if type(label) is bytes:
        return {"bytes": label.hex()}
    raise TypeError(type(label).__name__)


def _decode(given: Any) -> Any:
    if isinstance(given, list):
        return tuple(map(_decode, given))
    if isinstance(given, dict):
        ((kind, contents),) = given.items()
        if kind == "frozenset":
            return frozenset(map(_decode, contents))
        return bytes.fromhex(contents) if kind == "bytes" else float(given["float"])
    return given
