"""A hash table that numbers the distinct cells of a column of CSV, in order of first appearance."""

from functools import partial

import numpy as np

from mdpkit.formats.digits import NEWLINE, Bytes, bytes_before
from mdpkit.formats.plain_scan import MARGIN, Words, bounds
from mdpkit.formats.rows import split_rows
from mdpkit.support.arrays import Indices, signed, unsigned
from mdpkit.support.compiler import Kernel, inlined, kernel

_LONG = 255
"""The low byte of the key of a word that does not fit in it. That of any other is the length, plus 1."""


class Vocabulary:
    """The words are kept as the rows of a table with one column, so they can be read into another vocabulary."""

    def __init__(self) -> None:
        self._size = np.zeros(1, np.int64)
        self._slots = np.zeros((256, 2), np.int64)  # A key, which is never 0, and its word.
        self._text, self._ends = np.full(MARGIN, NEWLINE, np.uint8), np.full(129, MARGIN - 1, np.uint32)

    def read(self, data: Bytes, ends: Indices, column: int, width: int, codes: Indices) -> bool:
        """Fill `codes`. False if the words would be too much text, or two have one key."""
        if (needed := int(self._ends[self._size[0]]) + len(data) + len(codes)) >= 1 << 31:
            return False
        if needed > len(self._text):
            self._text, old = np.empty(2 * needed, np.uint8), self._text[: self._ends[self._size[0]] + 1]
            self._text[: len(old)] = old
        row = 0
        while True:
            state = self._size, self._slots, self._text, self._ends
            if (row := _read_words(data, ends, column, width, codes, row, *state)) == len(codes):
                return bool(_are_words(data, ends, column, width, codes, self._text, self._ends))
            full, self._slots = self._slots, np.zeros((2 * len(self._slots), 2), np.int64)
            self._ends = np.resize(self._ends, len(full) + 1)
            _move(full, self._slots)

    def absorb(self, other: "Vocabulary") -> Indices | None:
        """Add the words of `other`, and give their numbers here."""
        codes = np.empty(other._size[0], np.uint32)
        text = other._text[: other._ends[len(codes)] + 1]
        return codes if self.read(text, other._ends, 0, 1, codes) else None

    def words(self, separator: str) -> list[str]:
        """Raises UnicodeDecodeError unless they are UTF-8."""
        text = self._text[MARGIN : self._ends[self._size[0]] + 1].tobytes().decode()
        words = text.split("\n")[:-1]
        return ["".join(row) for row in split_rows(words, separator)] if '"' in text else words


@inlined
def _key(data: Bytes, start: int, stop: int) -> int:
    key = bytes_before(data, stop, stop - start)
    if stop - start < 8:
        return key | (stop - start + 1)
    key = key * 0x2545F4914F6CDD1D + stop - start
    while stop - start > 8:
        key = (key ^ (key >> 29 & 0x7FFFFFFFF)) * 0x2545F4914F6CDD1D + bytes_before(data, start + 8, 8)
        start += 8
    return (key ^ (key >> 29 & 0x7FFFFFFFF)) * 0x2545F4914F6CDD1D | _LONG


@inlined
def _home(key: int, slots: Words) -> int:
    """The high bits of a hash, so that `_move` writes in order."""
    return ((key ^ (key >> 32 & 0xFFFFFFFF)) * 0x2545F4914F6CDD1D >> 33 & 0x7FFFFFFF) * len(slots) >> 31


@partial(Kernel, _nrt=False)
def _are_words(
    data: Bytes, ends: Indices, column: int, width: int, codes: Indices, text: Bytes, word_ends: Indices
) -> bool:
    """Check the cells whose keys are hashes. In a loop of its own, many rows wait for memory at once."""
    difference = 0
    for row in range(len(codes)):
        start, stop = bounds(data, ends, row * width + column)
        if stop - start >= 8:
            first, last = signed(word_ends[codes[row]]) + 1, signed(word_ends[unsigned(codes[row] + 1)])
            difference |= (last - first) ^ (stop - start)
            difference |= bytes_before(data, stop, 8) ^ bytes_before(text, last, 8)
            while stop - start > 8:
                difference |= bytes_before(data, start + 8, 8) ^ bytes_before(text, min(first + 8, last), 8)
                start, first = start + 8, first + 8
    return difference == 0


@partial(Kernel, _nrt=False)
def _read_words(
    data: Bytes,
    ends: Indices,
    column: int,
    width: int,
    codes: Indices,
    first: int,
    size: Words,
    slots: Words,
    text: Bytes,
    word_ends: Indices,
) -> int:
    """Fill `codes` from the row `first` until the table is half full, and return the row that is next."""
    for row in range(first, len(codes)):
        start, stop = bounds(data, ends, row * width + column)
        key = _key(data, start, stop)
        slot = _home(key, slots)
        while slots[unsigned(slot), 0] != key and slots[unsigned(slot), 0]:
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[unsigned(slot), 0]:
            if 2 * size[0] == len(slots):
                return row
            at = signed(word_ends[size[0]]) + 1
            for k in range(stop - start):
                text[at + k] = data[start + k]
            text[at + stop - start], word_ends[size[0] + 1] = NEWLINE, at + stop - start
            slots[slot, 0], slots[slot, 1] = key, size[0]
            size[0] += 1
        codes[unsigned(row)] = slots[unsigned(slot), 1]
    return len(codes)


@kernel
def _move(old: Words, slots: Words) -> None:
    for entry in range(len(old)):
        if old[entry, 0]:
            slot = _home(old[entry, 0], slots)
            while slots[slot, 0]:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot, 0], slots[slot, 1] = old[entry, 0], old[entry, 1]
