"""Where bytes come from and go to: a file, a gzipped file, a pipe or standard input."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO, cast

import webencodings

from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike, replacing
from mdpkit.support.memory import require_memory
from mdpkit.support.options import option

CHUNK = 1 << 20

FREE_SIZE, MOST_EXPANSION = 5_000_000, 200
"""A packed file may unpack to this many bytes, and this many times its own size on top."""


def suffix_of(path: PathLike) -> str:
    """The extension of `path` in lower case, ignoring a final .gz."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


class Source:
    """An input that can be read more than once.

    Args:
        path: A file, which may be gzipped, or "-" for standard input.
        encoding: The encoding of its text, by default UTF-8. A byte-order mark overrides it.
    """

    def __init__(self, path: PathLike, encoding: str | None = None) -> None:
        self.path = os.fspath(path)
        self.name = "standard input" if self.path == "-" else self.path
        self.suffix = suffix_of(path)
        self.encoding = "utf-8" if encoding is None else encoding
        try:
            "a".encode(self.encoding)  # Unlike a look-up, this refuses codecs that are not for text, such as rot13.
        except (LookupError, TypeError, ValueError):
            raise ModelError(f"The encoding {encoding!r} is unknown. Try utf-8 or cp1252.") from None

    def open(self) -> IO[bytes]:
        """The unpacked bytes, as a file."""
        return open(self.path, "rb") if self.held is None else io.BytesIO(self.held)

    def read(self) -> bytes:
        """All the unpacked bytes."""
        with self.open() as file:
            require_memory(4 * file.seek(0, os.SEEK_END), self.name)
            file.seek(0)
            return file.read()

    def text(self) -> Iterator[str]:
        """The text in pieces, with a line feed for every kind of line end. Sets `encoding` to the one in use."""
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        named = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
        with self.open() as file:
            try:
                pieces, used = webencodings.iter_decode(iter(partial(file.read, CHUNK), b""), named, "strict")
                self.encoding = used.codec_info.name
                yield from map(newlines.decode, pieces)
            except UnicodeError:
                raise ModelError(
                    f"{self.name} is not {self.encoding} text. Save it as UTF-8, or name its encoding. For Excel's "
                    f"plain CSV in western Europe and the Americas, that is {option('encoding', 'cp1252')}."
                ) from None
        yield newlines.decode("", final=True)

    @cached_property
    def held(self) -> bytes | None:
        """The unpacked bytes if they are piped or packed, and None if the file serves as it is."""
        if os.path.isfile(self.path) and self.path != "-":
            with open(self.path, "rb") as file:
                if not _is_gzip(file.read(2)):
                    return None
        data = sys.stdin.buffer.read() if self.path == "-" else Path(self.path).read_bytes()
        return self._unpacked(data) if _is_gzip(data) else data

    def _unpacked(self, data: bytes) -> bytes:
        packed, unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)), io.BytesIO()
        try:
            while unpacked.write(packed.read(CHUNK)):
                require_room(unpacked.tell(), len(data), self.name)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ModelError(f"{self.name} is a damaged gzip file ({error}). Make it again.") from None
        return unpacked.getvalue()


def require_room(unpacked: int, packed: int, name: str) -> None:
    """Raise `ModelError` if the file `name`, of `packed` bytes, is too large at its `unpacked` size."""
    if unpacked > FREE_SIZE + MOST_EXPANSION * packed:
        raise ModelError(
            f"{name} unpacks to over {MOST_EXPANSION} times its size, so it is mostly blanks or repeats. If that is "
            "as it should be, unpack it or save it as plain CSV."
        )
    require_memory(4 * unpacked, name)


def _is_gzip(start: bytes) -> bool:
    return start.startswith(b"\x1f\x8b")


@contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that replaces `path` once it is complete. It is compressed if the name ends in .gz."""
    with replacing(path) as file:
        if os.fspath(path).lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
                yield cast("IO[bytes]", zipped)
        else:
            yield file
