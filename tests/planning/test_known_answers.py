"""Exact and published answers: the tiny cases, public models, and Gymnasium's environments."""

import csv
from functools import cache
from math import inf
from pathlib import Path

import numpy as np
import pytest

import mdpkit as mk

CASES = Path(__file__).parents[1] / "cases"


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def objective_of(options):
    words = options.split()
    minimize = "--minimize" in words
    after = dict(zip(words, [*words[1:], None], strict=True))
    match words[0]:
        case "--discount":
            return mk.Discounted(float(after["--discount"]), minimize=minimize)
        case "--total":
            return mk.Total(after.get("--until"), minimize=minimize)
        case "--reach":
            return mk.Reach(after["--reach"], minimize=minimize)
    return mk.Average(minimize=minimize)


def assert_bounded(solution, state, expected, slack):
    place = solution.model.states.index(state)
    slack = 0 if abs(expected) == inf else slack * abs(expected)
    assert solution.lower[place] - slack <= expected <= solution.upper[place] + slack
    assert solution.value(state) == pytest.approx(expected, rel=2e-6, abs=1e-8)


@pytest.mark.parametrize(
    "row", rows_of(CASES / "expected.csv"), ids=lambda row: "{file} {options} {state}".format(**row)
)
def test_tiny_case(row):
    model, objective = mk.read(CASES / row["file"]), objective_of(row["options"])
    if row["value"] == "error":
        with pytest.raises(mk.ModelError, match=r"loop through state '(a|up|down)'"):
            mk.solve(model, objective)
        return
    solution = mk.solve(model, objective)
    assert solution.action(row["state"]) in row["optimal_actions"].split()
    assert set(row["optimal_actions"].split()) <= set(solution.best_actions(row["state"]))
    for result in solution, mk.evaluate(model, solution, objective):
        assert_bounded(result, row["state"], float(row["value"]), 1e-8)


@pytest.mark.parametrize(
    ("action", "values", "left", "right"),
    [
        ("left", [0, 12, 6, 3, 1.5, 0], [0, 12, 6, 3, 1.5, 0], [0, 3, 1.5, 0.75, 2, 0]),
        ("right", [0, 0.25, 0.5, 1, 2, 0], [0, 12, 0.125, 0.25, 0.5, 0], [0, 0.25, 0.5, 1, 2, 0]),
    ],
)
def test_given_policy_on_the_chain(action, values, left, right):
    states = [f"s{i}" for i in range(1, 7)]
    result = mk.evaluate(mk.read(CASES / "chain.csv"), dict.fromkeys(states, action), mk.Discounted(0.5))
    assert [result.value(s) for s in states] == pytest.approx(values)
    assert [result.q(s)["left"] for s in states] == pytest.approx(left)
    assert [result.q(s)["right"] for s in states] == pytest.approx(right)


@pytest.mark.parametrize(("left", "value"), [(0.5, 0), (0.9, 0.8)])
def test_stochastic_policy_at_the_gate(left, value):
    result = mk.evaluate(mk.read(CASES / "gate_or_pit.csv"), {"tile": {"left": left, "right": 1 - left}}, mk.Total())
    assert result.value("tile") == pytest.approx(value)


def public_objective(row, goal):
    minimize = row["sense"] == "min"
    if row["criterion"] == "discounted":
        return mk.Discounted(float(row["discount"]), minimize=minimize)
    return mk.Reach(goal, minimize=minimize) if row["criterion"] == "reach" else mk.Total(goal, minimize=minimize)


def test_public_tables(shared_data):
    wanted = ("petrik/", "tables/queue/", "icu-sepsis/admissible")
    rows = [row for row in rows_of(shared_data / "expected.csv") if row["file"].startswith(wanted)]
    assert len(rows) > 60
    read = cache(lambda file, rewards: mk.read(shared_data / file, rewards=rewards and shared_data / rewards))
    for row in rows:
        model = read(row["file"], row["reward_file"] or None)
        objective = public_objective(row, int(row["goal_label"]) if row["goal_label"] else None)
        solution = mk.solve(model, objective)
        for result in solution, mk.evaluate(model, solution, objective):
            # The queue's expected values take its rows as written, without rescaling them.
            assert_bounded(result, int(row["state"]), float(row["value"]), 1e-6 if "queue" in row["file"] else 1e-10)


def test_icu_sepsis_as_a_dense_table(shared_data):
    import polars as pl

    folder = shared_data / "icu-sepsis"
    moves, prize, start, clinicians = (
        pl.read_csv(folder / name, has_header=False, infer_schema=False).cast(pl.Float64).to_numpy()
        for name in (
            "transitionFunction.csv.gz",
            "rewardFunction.csv",
            "initialStateDistribution.csv",
            "expertPolicy.csv",
        )
    )
    model = mk.MDP.from_pairs(moves, moves @ prize[0], *np.divmod(np.arange(len(moves)), 25))
    for row in rows_of(shared_data / "expected.csv"):
        if row["file"].endswith("transitionFunction.csv.gz"):
            values = mk.solve(model, public_objective(row, None)).values
            value = values @ start[0] if row["state"] == "initial" else values[int(row["state"])]
            assert value == pytest.approx(float(row["value"]), abs=5e-3 if "decimals" in row["origin"] else 1e-9)
    policy = {s: dict(enumerate(weights)) if weights.any() else 0 for s, weights in enumerate(clinicians)}
    assert mk.evaluate(model, policy, mk.Total()).values @ start[0] == pytest.approx(0.7818448903, abs=1e-9)


def test_verification_benchmarks(shared_data):
    rows = [row for row in rows_of(shared_data / "expected.csv") if row["file"].startswith("qvbs/")]
    questions = [
        (row["file"], row["reward_model"], public_objective(row, row["goal_label"]), row["value"]) for row in rows
    ]
    for row in rows_of(shared_data / "qvbs" / "properties.csv"):
        if row["avoid_label"]:
            objective = mk.Reach(row["goal_label"], row["avoid_label"], minimize=row["sense"] == "min")
            questions.append((f"qvbs/{row['file']}", "", objective, row["published"]))
    assert len(questions) > 60
    for file, rewards, objective, published in questions:
        model = mk.read(shared_data / file, reward_model=rewards or None)
        solution = mk.solve(model, objective)
        for result in solution, mk.evaluate(model, solution, objective):
            assert_bounded(result, model.states[model.start.argmax()], float(published), 1e-10)


@pytest.mark.parametrize(
    ("name", "objective", "value"),
    [
        ("FrozenLake-v1", mk.Discounted(0.99), 0.542026),
        ("CliffWalking", mk.Discounted(0.99), -12.247898),
        ("Taxi", mk.Discounted(0.99), 6.327464),
        ("FrozenLake-v1", mk.Total(), 0.823529),
        ("CliffWalking", mk.Total(), -13),
        ("Taxi", mk.Total(), 7.93),
        ("FrozenLake-v1", mk.Horizon(100), 0.744190),
    ],
)
@pytest.mark.filterwarnings("ignore:.*latest versioned environment")
def test_gymnasium(name, objective, value):
    model = mk.MDP.from_gymnasium(pytest.importorskip("gymnasium").make(name))
    solution = mk.solve(model, objective)
    for result in solution, mk.evaluate(model, solution, objective):
        assert result.start_value == pytest.approx(value, abs=1e-6, rel=1e-6)
