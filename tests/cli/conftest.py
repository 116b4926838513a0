from typing import NamedTuple

import pytest

from mdpkit.cli import main


class Ending(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def mdpkit(capsys):
    """Run a command line in this process."""
    return lambda *arguments: Ending(main(list(map(str, arguments))), *capsys.readouterr())
