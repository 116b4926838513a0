"""The kernel that reads regular rows of CSV, and the hash table that gives each distinct label a number."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from mdpkit.arrays import NONE, Floats, Indices, Integers, signed
from mdpkit.compiler import Kernel, inlined, kernel
from mdpkit.formats.digits import NEWLINE, QUOTE, RETURN, SPACE, ZERO, Bytes, read_float, read_index

IGNORED, INTEGER, TEXT, NUMBER = range(4)


class Vocabulary(NamedTuple):
    """Word w is `text[starts[w]:starts[w + 1] - 1]`, and a line feed follows it. `slots` holds words, or NONE."""

    size: Integers
    slots: Indices
    starts: Integers
    text: Bytes

    @classmethod
    def empty(cls) -> Vocabulary:
        return cls(np.zeros(1, np.int64), np.full(2, NONE, np.uint32), np.zeros(1, np.int64), np.zeros(0, np.uint8))

    def with_room(self, words: int, characters: int) -> Vocabulary:
        """This or a larger copy, with room for so much more."""
        size, slots, starts, text = self
        if (needed := int(starts[size[0]] + characters + words + 1)) > len(text):
            text = np.pad(text, (0, 2 * needed - len(text)))
        if (needed := int(size[0] + words + 1)) > len(starts):
            slots = np.full(1 << (needed * 3 // 2).bit_length(), NONE, np.uint32)  # A larger table leaves the cache.
            starts = np.pad(starts, (0, len(slots) * 2 // 3 + 1 - len(starts)))
            _index_words(size[0], slots, starts, text)
        return Vocabulary(size, slots, starts, text)

    def words(self) -> pl.Series | None:
        """None if any is blank, or is not UTF-8."""
        try:
            words = self.text[: self.starts[self.size[0]]].tobytes().decode().split("\n")[:-1]
        except UnicodeDecodeError:
            return None
        return pl.Series(words, dtype=pl.String) if all(map(str.strip, words)) else None


@inlined
def _hash(data: Bytes, start: int, stop: int) -> int:
    key = np.int64(0)
    for at in range(start, stop):
        key = (key ^ np.int64(data[np.uint64(at)])) * 0x100000001B3
    return (key * 0x2545F4914F6CDD1D) >> 32  # type: ignore[return-value]


@kernel
def _index_words(size: int, slots: Indices, starts: Integers, text: Bytes) -> None:
    for word in range(size):
        slot = _hash(text, starts[word], starts[word + 1] - 1)
        while slots[slot & (len(slots) - 1)] != NONE:
            slot += 1
        slots[slot & (len(slots) - 1)] = word


@inlined
def _is_word(data: Bytes, start: int, stop: int, word: int, vocabulary: Vocabulary) -> bool:
    first = vocabulary.starts[word]
    if vocabulary.starts[word + 1] - 1 - first != stop - start:
        return False
    k = 0
    while start + k < stop and data[np.uint64(start + k)] == vocabulary.text[np.uint64(first + k)]:
        k += 1
    return start + k == stop


@inlined
def _word_of(data: Bytes, start: int, stop: int, vocabulary: Vocabulary) -> int:
    """The number of `data[start:stop]`, which is added if it is new."""
    size, slots, starts, text = vocabulary
    slot = _hash(data, start, stop) & (len(slots) - 1)
    while slots[slot] != NONE:
        if _is_word(data, start, stop, signed(slots[slot]), vocabulary):
            return signed(slots[slot])
        slot = (slot + 1) & (len(slots) - 1)
    word, first = size[0], starts[size[0]]
    for k in range(stop - start):
        text[first + k] = data[start + k]
    text[first + stop - start] = NEWLINE
    slots[slot], starts[word + 1], size[0] = word, first + stop - start + 1, word + 1
    return int(word)


@partial(Kernel, _nrt=False)  # It allocates nothing, and counting references to its arrays takes a sixth of its time.
def read_rows(
    data: Bytes,
    first: int,
    last: int,
    separator: int,
    mark: int,
    kinds: Integers,
    slots: Integers,
    powers: Floats,
    vocabulary: Vocabulary,
    labels: Indices,
    numbers: Floats,
) -> bool:
    """Fill the rows `first:last` of `labels` and `numbers`, and say whether all of `data` was regular."""
    at = 0
    for row in range(first, last):
        if at >= len(data):
            return False
        for column in range(len(kinds)):
            while data[np.uint64(at)] == SPACE:
                at += 1
            kind, quoted = kinds[column], data[at] == QUOTE
            at += int(quoted)
            start = at
            if kind == INTEGER:
                label, at = read_index(data, at)
                if label == NONE or (data[start] == ZERO and at > start + 1):
                    return False
                labels[slots[column], row] = label
            elif kind == NUMBER:
                number, at = read_float(data, at, powers, mark)
                if number != number:
                    return False
                numbers[slots[column], row] = number
            else:
                end = QUOTE if quoted else separator
                while data[np.uint64(at)] != end and data[np.uint64(at)] > RETURN and data[np.uint64(at)] != QUOTE:
                    at += 1
                if kind == TEXT:
                    word = signed(labels[slots[column], max(row - 1, first)])  # Most rows repeat the one above.
                    if row == first or not _is_word(data, start, at, word, vocabulary):
                        word = _word_of(data, start, at, vocabulary)
                    labels[slots[column], row] = word
            if quoted and data[at] != QUOTE:
                return False
            at += int(quoted)
            while data[np.uint64(at)] == SPACE and not quoted:
                at += 1
            if column == len(kinds) - 1:
                at += int(data[at] == RETURN)
            if data[at] != (separator if column < len(kinds) - 1 else NEWLINE):
                return False
            at += 1
    return at >= len(data) - 1
