"""What is written reads back the same, and nothing is lost unasked."""

import csv
import json
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mdpkit as mk
from mdpkit.model.assemble import assemble
from mdpkit.model.builders.transitions import from_rows

PROPERTY = settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
AWKWARD = [
    *(
        "=1+1",
        "'=x",
        "-a",
        "-1",
        "+1",
        "@x",
        "\t=x",
        "'",
        '\'"a"',
        '"',
        " a",
        "a ",
        "",
        "a\nb",
        "a\r\nb",
        "a;b",
        'x, "y',
    ),
    *("low", "Low", "broken", "brokn", "1", "1.0", "007", "NA", "e\u0301", "é", "_x0041_", "<r>a</r>", "\0", "\ufeffa"),
    *("state", "TRUE", "#N/A", "\x1b[31m", "\x1b$B", "a\u2028b", "1e+02", "100"),
]
TEXT = st.sampled_from(AWKWARD) | st.text(max_size=4)
INTEGERS = st.integers(-3, 9) | st.integers(-(10**20), 10**20)
ANYTHING = st.recursive(
    TEXT | INTEGERS | st.none() | st.floats(allow_nan=False) | st.binary(max_size=2),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=2),
    max_leaves=3,
)


def model_of(rows, states=(), costs=False, **extras):
    return mk.MDP(
        assemble(from_rows(rows, states=states, names=["cost" if costs else "reward"]).draft(counts=True)), **extras
    )


@st.composite
def models(draw, kinds, *, by_outcome=True, extras=False):
    states, actions = (draw(st.lists(draw(st.sampled_from(kinds)), min_size=1, max_size=5, unique=True)) for _ in "sa")
    if TEXT in kinds:
        states, actions = ([*labels, "other"] if isinstance(labels[0], str) else labels for labels in (states, actions))
    rows, amounts = [], st.floats(-1e100, 1e100)
    for state in states:
        for action in draw(st.lists(st.sampled_from(actions), min_size=int(not rows), max_size=2, unique=True)):
            reward = draw(amounts)
            for successor in draw(st.lists(st.sampled_from(states), min_size=1, max_size=3, unique=not by_outcome)):
                rows.append(
                    (state, action, successor, draw(st.floats(1e-9, 1)), draw(amounts) if by_outcome else reward)
                )
    if isinstance(actions[0], str):
        rows.append((rows[0][0], "last", rows[0][0], 1, 0))
    if not extras:
        return model_of(rows, states, costs=draw(st.booleans()))
    some = st.lists(st.integers(0, len(states) - 1), min_size=1, unique=True).map(lambda s: np.array(sorted(s)))
    start = np.bincount(draw(some), minlength=len(states)) if draw(st.booleans()) else None
    sets = draw(st.dictionaries(st.sampled_from(["goal", "two words", "é", "deadlock"]), some))
    return model_of(rows, states, start=start if start is None else start / start.sum(), sets=sets)


def assert_same(model, copy):
    assert [(type(state), state) for state in copy.states] == [(type(state), state) for state in model.states]
    assert (copy.sets, copy.costs) == (model.sets, model.costs)
    assert copy.start is None if model.start is None else copy.start == pytest.approx(model.start, rel=1e-15)
    for state in model.states:
        assert copy.actions(state) == model.actions(state)
        for action in model.actions(state):
            a, b = (sorted((m.states.index(s), r, p) for p, s, r in m.outcomes(state, action)) for m in (model, copy))
            assert [outcome[:2] for outcome in a] == [outcome[:2] for outcome in b]
            assert [outcome[2] for outcome in a] == pytest.approx([outcome[2] for outcome in b], rel=1e-15, abs=0)


def copied(model, path, **options):
    mk.write(model, path, **options)
    return mk.read(path)


@pytest.mark.parametrize("name", ["m.csv", "m.tsv.gz", "m.xlsx"])
@PROPERTY
@given(models([TEXT, INTEGERS]))
def test_tables_read_back(tmp_path, name, model):
    assert_same(model, copied(model, tmp_path / name))


@pytest.mark.parametrize("name", ["m.csv", "m.tsv", "m.xlsx", "m.drn", "m.parquet"])
def test_every_awkward_label_reads_back(name, tmp_path):
    model = model_of([(label, label, label, 1, -0.1 - 0.2) for label in AWKWARD])
    assert_same(model, copied(model, tmp_path / name))


@PROPERTY
@given(models([ANYTHING], extras=True))
def test_parquet_keeps_everything(tmp_path, model):
    assert_same(model, copied(model, tmp_path / "m.parquet"))


@PROPERTY
@given(models([ANYTHING, st.integers(0, 4)], by_outcome=False, extras=True))
def test_drn_reads_back(tmp_path, model):
    assert_same(model, copied(model, tmp_path / "m.drn"))


def test_storm_reads_our_drn(cases, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    rows = [("a", "bet", "won", 0.25, 3), ("a", "bet", "a", 0.25, 3), ("a", "bet", "a", 0.5, 3)]
    mk.write(model_of(rows), tmp_path / "m.drn")
    model = stormpy.build_model_from_drn(str(tmp_path / "m.drn"))
    result = stormpy.model_checking(model, stormpy.parse_properties('Rmax=? [F "deadlock"]')[0])
    assert result.get_value(0) == pytest.approx(12, rel=1e-5)


VERSION_1 = Path(__file__).with_name("version-1.parquet")


@pytest.mark.parametrize("name", ["version-1.parquet", "version-1-as-released.parquet"])
def test_parquet_version_1_still_opens(name, contents):
    """The files must never be written again: they stand for those that users have kept."""
    model = mk.read(VERSION_1.with_name(name))
    assert model.states == [(0, "a"), 1, "1", frozenset({2.5}), b"\xff", None, float("inf")]
    assert contents(model) == {
        ((0, "a"), 0): [(0.25, 1, 2), (0.75, 1, -1)],
        ((0, "a"), 1): [(1, "1", 0.1)],
        (1, 0): [(1, frozenset({2.5}), 3)],
    }
    assert model.start.tolist() == [0.125, 0.875, 0, 0, 0, 0, 0]
    assert model.sets == {"goal": ["1", None]}
    assert model.costs


def test_drn_with_a_label_line_of_version_1_still_opens(contents):
    """As those, this file must never be written again."""
    model = mk.read(VERSION_1.with_suffix(".drn"))
    new, worn, sold = ("new", 0), ("worn", 2), ("sold", 1)
    assert (model.states, model.terminal_states, model.start.tolist()) == ([new, worn, sold], [sold], [1, 0, 0])
    outcomes = {"keep": [(0.25, new, 0.1), (0.75, worn, 0.1)], "sell": [(1, sold, 5)]}
    assert contents(model) == {(state, action): outcomes[action] for state in (new, worn) for action in outcomes}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "format version 3.*Upgrade"),
        ({"states": {"count": 10**12}}, "claims 1,000,000,000,000 states"),
        ({"states": ["x"]}, "m.parquet"),
        ({"sets": {"goal": [99]}}, "does not fit the description"),
    ],
)
def test_parquet_that_is_newer_or_damaged(change, message, tmp_path):
    description = json.loads(pl.read_parquet_metadata(VERSION_1)["mdpkit"]) | change
    pl.read_parquet(VERSION_1).write_parquet(tmp_path / "m.parquet", metadata={"mdpkit": json.dumps(description)})
    with pytest.raises(mk.ModelError, match=message):
        mk.read(tmp_path / "m.parquet")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m.csv", r"start distribution, and the named sets \['goal'\], and the types of the labels of states"),
        ("m.drn", "rewards of single outcomes.*probabilities of the start"),
    ],
)
def test_losses_are_refused_by_name(name, message, save):
    rows = [((0, 0), "go", (0, 1), 0.5, 1), ((0, 0), "go", (0, 0), 0.5, 3)]
    model, path = model_of(rows, start=np.array([0.75, 0.25]), sets={"goal": np.array([1])}), save("old", name)
    with pytest.raises(mk.ModelError, match=message):
        mk.write(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
    copy = copied(model, path, lossy=True)
    assert list(map(str, copy.states)) == ["(0, 0)", "(0, 1)"]
    assert mk.solve(copy, mk.Total()).values[0] == pytest.approx(4)


def test_labels_that_print_alike_are_never_merged(tmp_path):
    with pytest.raises(mk.ModelError, match="print alike"):
        mk.write(model_of([(1, "go", "1", 1, 0)]), tmp_path / "m.csv", lossy=True)


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    model = model_of([(-1, label, -1, 1, -2.5) for label in ("=A1", "+x", "-x", "@x")])
    mk.write(model, tmp_path / "m.csv")
    rows = list(csv.reader((tmp_path / "m.csv").read_text().splitlines()))[1:]
    assert rows == [["-1", cell, "-1", "1.0", "-2.5"] for cell in ("'=A1", "'+x", "'-x", "'@x")]
    mk.write(model, tmp_path / "m.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "m.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        (-1, "n"),
        ("=A1", "s"),
        (-1, "n"),
        (1, "n"),
        (-2.5, "n"),
    ]
