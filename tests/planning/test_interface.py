"""Solutions, policies and objectives as users handle them."""

import pickle
import subprocess
import sys
from math import inf

import pytest

import mdpkit as mk

ROWS = [
    ("new", "run", "new", 0.5, 2),
    ("new", "run", "worn", 0.5, 2),
    ("worn", "run", "scrap", 1, 1),
    ("worn", "mend", "new", 1, -1),
    ("worn", "patch", "new", 1, -1),
]


@pytest.fixture
def model():
    return mk.MDP.from_table(ROWS)


def test_solution_by_label(model):
    solution = mk.solve(model, mk.Discounted(0.5))  # v(worn) = 1, and v(new) = 2 + (v(new) + 1) / 4.
    assert solution.values == pytest.approx([3, 1, 0])
    assert solution.policy.tolist() == ["run", "run", None]
    assert solution.q("worn") == pytest.approx({"run": 1, "mend": 0.5, "patch": 0.5})
    assert (solution.q("scrap"), solution.best_actions("scrap"), solution.action("scrap")) == ({}, [], None)
    assert mk.solve(model, mk.Discounted(0.9)).best_actions("worn") == ["mend", "patch"]
    assert solution.to_frame().row(2) == ("scrap", None, 0, 0, 0)
    with pytest.raises(ValueError, match="read-only"):
        solution.values[0] = 1
    with pytest.raises(mk.ModelError, match="no start distribution"):
        _ = solution.start_value
    with pytest.raises(mk.ModelError, match="no state 'old'"):
        solution.value("old")


def test_discount_one_is_the_total(model):
    assert mk.solve(model, mk.Discounted(1)).values.tolist() == [inf, inf, 0]
    assert mk.solve(model, mk.Discounted(1, minimize=True)).values == pytest.approx([5, 1, 0])


def test_the_process_stops_at_the_goal(model):
    solution = mk.solve(model, mk.Reach("worn"))
    assert solution.values.tolist() == [1, 1, 0]
    assert (solution.action("worn"), solution.q("worn")) == (None, {})


def test_relative_values(model):
    solution = mk.solve(model, mk.Average())  # A cycle earns 2 + 2 - 1 in three steps.
    assert solution.values == pytest.approx([1, 1, 0])
    assert solution.relative_values == pytest.approx([0, -2, 0], abs=1e-5)
    assert solution.q("worn")["mend"] == pytest.approx(-2, abs=1e-5)


def test_horizon_policy_depends_on_the_step(model):
    solution = mk.solve(model, mk.Horizon(3))
    assert [solution.action("worn", step) for step in range(3)] == ["mend", "run", "run"]
    assert solution.q("worn", step=1) == {"run": 1, "mend": 1, "patch": 1}
    by_step = [{"new": "run", "worn": action} for action in ("mend", "run", "run")]
    assert mk.evaluate(model, by_step, mk.Horizon(3)).value("worn") == solution.value("worn") == 2.5
    assert mk.solve(model, mk.Horizon(0, terminal_values={"worn": 4})).values.tolist() == [0, 4, 0]
    for objective, message in (mk.Total(), "depends on the step"), (mk.Horizon(2), "has 3 steps"):
        with pytest.raises(mk.ModelError, match=message):
            mk.evaluate(model, solution, objective)
    with pytest.raises(mk.ModelError, match="0 to 2"):
        solution.action("worn", step=3)


@pytest.mark.parametrize("objective", [mk.Discounted(0.9), mk.Horizon(5), mk.Average()])
def test_solutions_can_be_pickled(model, objective):
    solution = mk.solve(model, objective)
    for result in solution, mk.evaluate(model, solution, objective), mk.evaluate(model, solution.policy, objective):
        assert pickle.loads(pickle.dumps(result)).to_frame().equals(result.to_frame())


def test_a_solution_serves_another_model_by_label(model):
    mixed = mk.evaluate(model, {"new": "run", "worn": {"run": 0.25, "mend": 0.75}}, mk.Discounted(0.9))
    other = mk.MDP.from_table(ROWS[::-1])
    assert mk.evaluate(other, mixed, mk.Discounted(0.9)).value("new") == pytest.approx(mixed.value("new"))
    assert mk.solve(other, mk.Discounted(0.5), warm_start=mixed).value("new") == pytest.approx(3)


def test_a_policy_made_for_another_model_goes_by_label(model, save):
    reordered = mk.MDP.from_table(ROWS[::-1])
    mending = mk.read_policy(save("state,action\nnew,run\nworn,mend\n"), reordered)
    assert mk.evaluate(model, mending, mk.Average()).value("new") == pytest.approx(2 * 2 / 3 - 1 / 3)
    # From new, 4 until worn; from there (1 - 2)/3, and with probability 2/3 all over again.
    uniform = mk.textbook.uniform_policy(reordered)
    assert mk.evaluate(model, uniform, mk.Total()).value("new") == pytest.approx((4 - 1 / 3) * 3)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"new": "run", "worn": "sell"}, "State 'worn' has no action 'sell'"),
        ({"new": "mend", "worn": "run"}, "State 'new' has no action 'mend'"),
        ({"new": "run"}, "no action for state 'worn'"),
        ({"new": "run", "old": "run"}, "no state 'old'"),
        ({"new": "run", "worn": {"run": 0.5, "mend": 0.4}}, "state 'worn' sum to 0.9"),
        ({"new": "run", "worn": {"run": 1.5, "mend": -0.5}}, "action 'mend' is -0.5"),
        (["run", "run"], "2 entries"),
        ("run", "no policy called"),
        (mk.textbook.uniform_policy(mk.MDP.from_table(ROWS[:2])), "no action for state 'worn'"),
    ],
)
def test_bad_policy(model, policy, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.evaluate(model, policy, mk.Discounted(0.9))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: mk.Discounted(1.05), "discount is 1.05"),
        (lambda _: mk.Discounted(float("nan")), "discount is nan"),
        (lambda _: mk.Horizon(-1e3), "horizon is -1000.0"),
        (lambda _: mk.Horizon(2.5), "horizon is 2.5"),
        (lambda model: mk.solve(model, mk.Total(), rtol=-1), "rtol is -1"),
        (lambda model: mk.solve(model, mk.Reach("home")), "no state or set 'home'"),
        (lambda model: mk.solve(model, mk.Horizon(2, terminal_values=[1, 2])), "3 numbers"),
        (lambda model: mk.solve(model, mk.Horizon(2, terminal_values={"scrap": 1})), "'scrap' is terminal"),
        (lambda model: mk.solve(model, mk.Horizon(10**9)), "the limit is 10,000,000"),
    ],
)
def test_bad_request(model, call, message):
    with pytest.raises(mk.ModelError, match=message):
        call(model)


def test_small_models_wait_for_no_compiler():
    script = f"""
import sys, mdpkit as mk
model = mk.MDP.from_table({ROWS})
for objective in mk.Discounted(0.9), mk.Total(minimize=True), mk.Reach("scrap"), mk.Horizon(10), mk.Average():
    print(mk.solve(model, objective).upper.tobytes().hex())
assert "numba" not in sys.modules
"""
    interpreted = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    model = mk.MDP.from_table(ROWS)
    objectives = mk.Discounted(0.9), mk.Total(minimize=True), mk.Reach("scrap"), mk.Horizon(10), mk.Average()
    assert interpreted.split() == [mk.solve(model, objective).upper.tobytes().hex() for objective in objectives]
