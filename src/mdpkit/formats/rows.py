"""Split lines into cells, with a copy of Python's CSV parser: raising `csv.field_size_limit` would affect everyone."""

import _csv
from collections.abc import Iterable
from importlib.util import module_from_spec
from typing import Any

LONGEST_ROW = 1 << 26

_spec: Any = _csv.__spec__
_parser = module_from_spec(_spec)
_spec.loader.exec_module(_parser)
_parser.field_size_limit(LONGEST_ROW)

SplitError: type[Exception] = _parser.Error


def split_rows(lines: Iterable[str], separator: str) -> Any:
    """As `csv.reader`."""
    return _parser.reader(lines, delimiter=separator, skipinitialspace=True)
