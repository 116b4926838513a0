"""Solutions and policies are values, which say what they mean and survive being passed on."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from random import Random

import numpy as np
import pandas as pd
import pytest

import mdpkit as mk
from tests.planning import exact

MACHINE = mk.read(mk.example("machine"))
EVEN = mk.MDP.from_arrays(np.full((3, 2, 3), 1 / 3), [[0, 2]] * 3, layout="state,action,next")


def one_a_step(states, store):
    return mk.MDP.from_rule(lambda s: range(1), lambda s, a: ((1.0, s, 1.0),), ranges=range(states), store=store)


@pytest.mark.parametrize("store", [True, False])
def test_a_horizon_can_be_copied_and_read_by_threads(store, tmp_path):
    solution = mk.solve(one_a_step(20_000, store), mk.Horizon(30), checkpoint=tmp_path / "saved")
    steps = [7 * turn % 30 for turn in range(90)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda step: solution.value(0, step), steps)) == [30 - step for step in steps]
    for copied in pickle.loads(pickle.dumps(solution)), copy.deepcopy(solution), copy.copy(solution):
        assert [copied.value(5, step) for step in range(30)] == list(range(30, 0, -1))
        assert not copied.values.flags.writeable


def test_a_solve_leaves_nothing_for_the_garbage_collector():
    model = mk.Maze.random(31, 31).to_mdp(slip=0.2, step_reward=-0.01)
    gc.collect()
    gc.disable()
    try:
        for objective in mk.Discounted(0.99), mk.Total():
            mk.solve(model, objective)
        assert not any(type(each).__name__ == "Search" for each in gc.get_objects())
    finally:
        gc.enable()


def test_terminal_values_are_used_or_refused():
    model = mk.MDP.from_table([(0, "try", 1, 0.5, 0), (0, "try", 0, 0.5, 0)])
    for given in [0, 1], np.array([0, 1]), {1: 1}, 1, pd.Series([1, 0], [1, 0]):
        with pytest.raises(mk.ModelError, match="State 1 is terminal"):
            mk.solve(model, mk.Horizon(3, terminal_values=given))
    assert mk.solve(model, mk.Horizon(3, terminal_values=pd.Series([0, 8], [1, 0]))).value(0) == 1
    with pytest.raises(mk.ModelError, match="or 2 numbers"):
        mk.solve(model, mk.Horizon(3, terminal_values=[8]))


def test_ties_under_the_average_go_by_relative_values_too():
    assert mk.solve(MACHINE, mk.Average()).best_actions("worn") == ["service"]
    rows = [("good", "stay", "good", 1, 1), ("good", "same", "good", 1, 1), ("bad", "stay", "bad", 1, 0)]
    leaking = mk.MDP.from_table([*rows, ("good", "leak", "good", 1 - 1e-13, 1), ("good", "leak", "bad", 1e-13, 1)])
    assert mk.solve(leaking, mk.Average()).best_actions("good") == ["stay", "same"]


def test_every_policy_of_tied_actions_earns_the_gain():
    for seed in range(150):
        rng = Random(seed)
        model = exact.random_model(rng, lambda rng: rng.choice([0, 0, 1, 2, -1]))
        objective = mk.Average(minimize=bool(seed % 2))
        solution, best = mk.solve(exact.build(model), objective), exact.optimal_values(model, objective)
        for actions in product(*(solution.best_actions(state) or [None] for state in model)):
            own = exact.policy_values(model, dict(zip(model, actions, strict=True)), objective)
            assert all(abs(own[state] - best[state]) < 1e-5 for state in model), seed


def test_a_solution_says_what_it_is():
    most, least = (mk.solve(MACHINE, mk.Discounted(0.9, minimize=minimize)) for minimize in (False, True))
    assert (most.minimize, least.minimize) == (False, True)
    assert ("maximised" in repr(most), "minimised" in repr(least)) == (True, True)
    assert "of a given policy" in repr(mk.evaluate(MACHINE, most, mk.Average()))
    with pytest.raises(mk.ModelError, match="minimize is 'False'"):
        mk.Total(minimize="False")
    with pytest.raises(TypeError, match="progress must be a function"):
        mk.solve(MACHINE, mk.Average(), progress=True)


@pytest.mark.parametrize(
    "policy",
    [
        "uniform",
        np.full((3, 2), 0.5),
        [[0.5, 0.5]] * 3,
        [{0: 0.5, 1: 0.5}] * 3,
        lambda state: {0: 0.5, 1: 0.5},
        {state: {0: 0.5, 1: 0.5} for state in range(3)},
    ],
)
def test_every_form_of_a_random_policy(policy):
    assert mk.evaluate(EVEN, policy, mk.Discounted(0.5)).values == pytest.approx([2, 2, 2])
    assert mk.evaluate(EVEN, policy, mk.Horizon(3)).values == pytest.approx([3, 3, 3])
    assert mk.long_run_distribution(EVEN, policy) == pytest.approx([1 / 3] * 3)
    assert mk.as_policy(EVEN, policy) == {state: {0: 0.5, 1: 0.5} for state in range(3)}


def test_a_matrix_is_never_taken_for_steps_or_the_other_way_round():
    square = mk.MDP.from_arrays(np.full((2, 2, 2), 0.5), [[0, 1], [0, 10]], layout="state,action,next")
    assert mk.evaluate(square, [[0, 1], [0, 1]], mk.Horizon(2)).values == pytest.approx([5, 15])
    assert mk.evaluate(square, [[0, 1], [0, 1]], mk.Horizon(1)).values == pytest.approx([1, 10])
    matrix = np.array([[0.0, 1.0], [0.0, 1.0]])
    with pytest.raises(mk.ModelError, match="each state's probabilities, or each step's actions"):
        mk.evaluate(square, matrix, mk.Horizon(2))
    assert mk.evaluate(square, mk.as_policy(square, matrix), mk.Horizon(2)).values == pytest.approx([6.5, 15.5])
    with pytest.raises(mk.ModelError, match=r"state 0 sum to 0\.9"):
        mk.evaluate(square, [[0.4, 0.5], [0, 1]], mk.Total())
    with pytest.raises(mk.ModelError, match="State 'new' has no action"):
        mk.evaluate(MACHINE, np.full((4, len(MACHINE.action_labels)), 1 / len(MACHINE.action_labels)), mk.Average())
    with pytest.raises(mk.ModelError, match="a probability for each of"):
        mk.evaluate(MACHINE, np.full((4, 2), 0.5), mk.Average())


@pytest.mark.parametrize("objective", [mk.Average(), mk.Horizon(3)], ids=str)
def test_a_random_policy_survives_its_table(objective):
    policy = {"new": "run", "used": {"run": 0.6, "service": 0.4}, "worn": "service", "broken": "replace"}
    solution = mk.evaluate(MACHINE, policy, objective)
    again = mk.read_policy(solution.to_frame(), MACHINE)
    assert again.probabilities("used", 2) == solution.probabilities("used") == policy["used"]
    assert mk.evaluate(MACHINE, again, objective).values.tolist() == solution.values.tolist()


def test_a_policy_is_looked_up_by_state():
    plan = mk.solve(MACHINE, mk.Horizon(10)).to_policy()
    assert (plan.steps, plan.action("worn", 9), plan["worn"][0], plan["worn"][9]) == (10, "run", "service", "run")
    assert pickle.loads(pickle.dumps(plan)) == plan
    assert "old" not in plan
