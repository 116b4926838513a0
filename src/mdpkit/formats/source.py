"""Where bytes come from: a file, a gzipped file, a pipe or standard input."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, filterfalse
from pathlib import Path
from typing import IO, Any, cast

from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike
from mdpkit.support.memory import require_memory

CHUNK = 1 << 22
SAMPLE = 1 << 20


def suffix_of(path: PathLike) -> str:
    """The extension in lower case, ignoring a final .gz."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def companions(path: PathLike, number: str = "") -> dict[str, str]:
    """The files that go with PRISM's .tra file, by extension."""
    if suffix_of(path) != ".tra":
        return {}
    stem = re.sub(r"(?i)\.tra(\.gz)?$", "", os.fspath(path)) + number
    names = [(kind, stem + end) for kind in (".lab", ".srew", ".trew") for end in (kind.upper(), f"{kind}.gz", kind)]
    return {kind: name for kind, name in names if os.path.isfile(name)}


class Source:
    """An input that can be read more than once. The path "-" is standard input."""

    def __init__(self, path: PathLike, encoding: str | None = None) -> None:
        self.path = os.fspath(path)
        self.name = "standard input" if self.path == "-" else self.path
        self.suffix = suffix_of(path)
        self.encoding = encoding

    @cached_property
    def _piped(self) -> bytes | None:
        if self.path == "-":
            return sys.stdin.buffer.read()
        return None if os.path.isfile(self.path) else Path(self.path).read_bytes()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with open(self.path, "rb") if self._piped is None else io.BytesIO(self._piped) as file:
            zipped = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            try:
                yield cast("IO[bytes]", gzip.GzipFile(fileobj=file)) if zipped else file
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise ModelError(f"{self.name} is a damaged gzip file ({error}). Make it again.") from None

    def read(self) -> bytes:
        with self.open() as file:
            if not isinstance(file, gzip.GzipFile):
                require_memory(4 * file.seek(0, os.SEEK_END), self.name)
                file.seek(0)
                return file.read()
            chunks = []
            while chunk := file.read(CHUNK):
                chunks.append(chunk)
                require_memory(4 * CHUNK * len(chunks), self.name)
        return b"".join(chunks)

    @cached_property
    def codec(self) -> Any:
        """The encoding that was named, or else the one that the start of the text suggests."""
        import chardetng_py
        import webencodings

        with self.open() as file:
            start = file.read(SAMPLE) + file.readline(SAMPLE)
        telling = [] if start.isascii() else list(filterfalse(bytes.isascii, start.splitlines(True)))
        sample = b"".join(telling[:: len(telling) // 200 + 1])  # The detector takes 0.2 s for a megabyte.
        name = self.encoding or chardetng_py.detect(sample, allow_utf8=True)
        try:
            return webencodings.lookup(name) or webencodings.Encoding(name, codecs.lookup(name))
        except LookupError:
            raise ModelError(f"The encoding {name!r} is unknown. Try utf-8 or cp1252.") from None

    def text(self) -> Iterator[str]:
        """The text in pieces, with every line ending in a line feed."""
        import webencodings

        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        with self.open() as file:
            chunks = chain([file.read(SAMPLE)], iter(lambda: file.read(CHUNK), b""))
            try:
                yield from map(newlines.decode, webencodings.iter_decode(chunks, self.codec, "strict")[0])
            except UnicodeDecodeError as error:
                cause = f"{self.name} is not {error.encoding} text, at {error.object[error.start : error.start + 20]!r}"
                raise ModelError(f"{cause}. Save it as UTF-8, or name its encoding (--encoding).") from None
        yield newlines.decode("", final=True)
