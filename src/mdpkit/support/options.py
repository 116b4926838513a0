"""How a message names an option: as a Python keyword, unless another interface has brought its own spelling."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Spelling = Callable[[str, object], str]
"""Takes an option's name in Python and a value for it, or `...` for any value, and writes them as a user would."""


def _as_keyword(name: str, value: object) -> str:
    return f"{name}=" if value is ... else f"{name}={value!r}"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=_as_keyword)


def option(name: str, value: object = ...) -> str:
    """The option `name`, perhaps with a `value`, as the user would write it: `rescale=True`, or `--rescale`."""
    return _spelling.get()(name, value)


@contextmanager
def spelling_options(spelling: Spelling) -> Iterator[None]:
    """Within the block, messages name options by `spelling`."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)
