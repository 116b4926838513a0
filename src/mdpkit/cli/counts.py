"""Options that count, and may be written as 1e6."""

from typing import Any

from typer import BadParameter, Option


def count_option(help: str) -> Any:
    """An option that counts, with this `help`."""
    return Option(metavar="N", help=help, parser=_count)


def _count(text: str) -> int:
    try:
        if (count := float(text)).is_integer() and 1 <= count <= 1e15:
            return int(count)
    except ValueError:
        pass
    raise BadParameter(f"{text} is not a whole number from 1 to 1e15.")
