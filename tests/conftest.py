from pathlib import Path

import pytest

TESTS = Path(__file__).parent


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public models and logs, which are other people's files and are not in this repository."""
    folder = TESTS.parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def cases():
    """The folder of tiny models whose exact answers are in its expected.csv."""
    return TESTS / "cases"
