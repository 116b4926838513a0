"""Following a policy in a model that has no table."""

import pickle

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.cli import main
from tests.scale import inventory


def refill(stock):
    return min(max(6 - sum(stock), 0), 4)


def dither(stock):
    return {0: 0.25, refill(stock): 0.75} if refill(stock) else 0


def forms(model):
    return {
        "function": refill,
        "dict": {state: refill(state) for state in model.states},
        "list": [refill(state) for state in model.states],
        "random": dither,
        "uniform": "uniform",
        "solution": mk.solve(model, mk.Discounted(0.9)),
    }


@pytest.mark.parametrize("form", ["function", "dict", "list", "random", "uniform", "solution"])
def test_every_form_of_policy_is_evaluated(unstored, table, reference, form):
    policy = forms(table)[form]
    weights = np.array(
        [[mk.as_policy(table, policy).probabilities(s).get(a, 0) for a in range(5)] for s in table.states]
    )
    moves, rewards = np.einsum("sa,sat->st", weights, reference.moves), np.nansum(weights * reference.rewards, axis=1)
    exact = np.linalg.solve(np.eye(125) - 0.95 * moves, rewards)

    found = mk.evaluate(unstored, policy, mk.Discounted(0.95))
    assert found.model is unstored
    assert ((found.lower - 1e-11 <= exact) & (exact <= found.upper + 1e-11)).all()
    q = reference.rewards[7] + 0.95 * reference.moves[7] @ exact
    assert found.q(table.states[7]) == pytest.approx(dict(enumerate(q)), rel=1e-5)
    assert q.argmax() in found.best_actions(table.states[7])
    shares = mk.long_run_distribution(unstored, policy)
    assert shares @ moves == pytest.approx(shares, abs=1e-12)
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "objective",
    [
        mk.Average(),
        mk.Horizon(0, terminal_values={(1, 1, 1): 5}),
        mk.Horizon(7, terminal_values={(1, 1, 1): 5}),
        mk.Total(until=(4, 0, 0)),
        mk.Reach((4, 0, 0), avoid=(1, 1, 0)),
        mk.Reach((4, 0, 0), within=4),
    ],
    ids=repr,
)
def test_every_objective_can_be_evaluated(unstored, table, objective):
    ours, theirs = (mk.evaluate(model, dither, objective) for model in (unstored, table))
    assert ours.values == pytest.approx(theirs.values, rel=1e-5)
    assert ours.q((1, 2, 0)) == pytest.approx(theirs.q((1, 2, 0)), rel=1e-5, abs=1e-4)
    assert ours.best_actions((1, 2, 0)) == theirs.best_actions((1, 2, 0))


def test_a_policy_by_step(unstored, reference):
    best = mk.solve(unstored, mk.Horizon(6))
    own = pickle.loads(pickle.dumps(mk.evaluate(unstored, best, best.objective)))
    assert own.values == pytest.approx(reference.values(6), rel=1e-12)
    assert own.q((0, 0, 0), 2) == pytest.approx(best.q((0, 0, 0), 2))


def test_expected_steps(unstored, table):
    ours, theirs = (mk.expected_steps(model, dither, until=(4, 0, 0)) for model in (unstored, table))
    assert ours.values == pytest.approx(theirs.values, rel=1e-5)
    assert ours.q((1, 2, 0)) == pytest.approx(theirs.q((1, 2, 0)), rel=1e-5)
    with pytest.raises(mk.ModelError, match="only for a given policy"):
        mk.solve(ours.model, mk.Discounted(0.5))


def test_simulated_steps_are_those_of_the_rule(unstored, table):
    played = mk.simulate(unstored, dither, mk.Horizon(20), episodes=2000)
    assert abs(played.mean - mk.evaluate(table, dither, mk.Horizon(20)).value((0, 0, 0))) < 4 * played.standard_error
    by_name = {str(state): state for state in table.states}
    for state, action, reward, after in played.to_frame(5)["state", "action", "reward", "next_state"].rows():
        assert (by_name[after], reward) in [outcome[1:] for outcome in inventory.outcomes(by_name[state], action)]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([4] * 125, r"State \(1, 4, 4\) has no action 4. Its actions are \[0, 1, 2, 3\]"),
        ([9] * 125, r"State \(0, 0, 0\) has no action 9"),
        (lambda _: {0: 0.5, 4: 0.5}, r"State \(1, 4, 4\) has no action 4"),
        ({(0, 0, 0): 1}, r"no action for state \(0, 0, 1\)"),
    ],
)
def test_faulty_policies_are_refused(unstored, policy, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.evaluate(unstored, policy, mk.Discounted(0.5))


def test_a_policy_that_needs_all_pairs_is_refused_if_they_do_not_fit(unstored, monkeypatch):
    monkeypatch.setattr("mdpkit.scale.rules.storing.NONE", 1000)
    with pytest.raises(mk.ModelError, match="The uniform policy takes every action"):
        mk.evaluate(unstored, "uniform", mk.Discounted(0.5))
    assert mk.evaluate(unstored, refill, mk.Discounted(0.5)).start_value < 0


def test_the_commands(save, capsys, unstored, table, monkeypatch):
    monkeypatch.setattr(inventory, "model", unstored, raising=False)
    model = str(save("from tests.scale.inventory import model", "model.py"))
    policy = str(save(mk.as_policy(table, dither).to_frame().write_csv(), "policy.csv"))
    assert main(["evaluate", model, policy, "--discount", "0.5"]) == 0
    assert f"{mk.evaluate(table, dither, mk.Discounted(0.5)).value((0, 0, 0)):.6g}"[:-1] in capsys.readouterr().err
    for given in [policy], [], ["uniform"]:
        assert main(["simulate", model, *given, "--discount", "0.5", "--episodes", "20"]) == 0
        assert "mean,-" in capsys.readouterr().out
    faulty = str(save("fresh,middle,old,action\n4,4,4,3", "faulty.csv"))
    assert main(["evaluate", model, faulty, "--discount", "0.5"]) == 2
    assert "line 2: state (4, 4, 4) has no action '3'" in capsys.readouterr().err
