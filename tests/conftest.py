from pathlib import Path

import pytest

from mdpkit.support.compiler import running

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


@pytest.fixture
def save(tmp_path):
    """Write text or bytes, exactly as given, to a new file."""

    def save(content, name="model.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture(scope="session")
def contents():
    """All of a model's outcomes, as `{(state, action): [(probability, next_state, reward), ...]}`."""
    return lambda model: {(s, a): model.outcomes(s, a) for s in model.states for a in model.actions(s)}


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """Kernels are compiled, whatever ran before, unless a test asks for `interpreted` or `either_way`."""
    with running(compiled=True):
        yield


@pytest.fixture
def interpreted():
    with running(compiled=False):
        yield


@pytest.fixture(params=["compiled", "interpreted"])
def either_way(request):
    with running(compiled=request.param == "compiled"):
        yield
