"""Without a discount: where ties abound, where the best policy dawdles, and where clusters are weakly coupled."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import mdpkit as mk
from benchmarks import hard, rates
from tests.planning.reference import build


def chain_under(model, policy):
    """The rows and rewards of `policy`. Every state of these models has the same actions."""
    n = model.transitions.shape[1]
    chosen = np.arange(n) * (len(model.states) // n) + np.asarray(policy, int)
    return sparse.csr_array(model.transitions)[chosen], model.rewards[chosen]


def chances_of_arriving(model, policy, hopeful):
    """By sparse LU, for the last state, from the states that are `hopeful`."""
    moves, _ = chain_under(model, policy)
    inner, chances = np.flatnonzero(hopeful[:-1]), np.zeros(len(hopeful))
    system = sparse.eye_array(len(inner)) - moves[inner][:, inner]
    chances[inner], chances[-1] = spsolve(system.tocsc(), moves[inner][:, [-1]].toarray().ravel()), 1
    return chances


def gain_and_bias(model, policy):
    """By sparse LU, for a policy with one closed class. The gain takes the place of the first state's bias."""
    moves, rewards = chain_under(model, policy)
    system = sparse.hstack([np.ones((len(rewards), 1)), (sparse.eye_array(len(rewards)) - moves).tocsc()[:, 1:]])
    found = spsolve(system.tocsc(), rewards)
    return found[0], np.r_[0, found[1:]]


@pytest.mark.parametrize(
    "make",
    [
        *(lambda seed=seed: hard.lake(70, seed=seed) for seed in range(3)),
        lambda: hard.open_grid(14),
        lambda: hard.open_grid(60, 2, 0.1),
        lambda: hard.open_grid(7, 4),
    ],
)
def test_reaching_among_ties(make):
    model = make()
    solution = mk.solve(build(model), mk.Reach(model.transitions.shape[1] - 1))
    own = chances_of_arriving(model, [action or 0 for action in solution.policy], solution.upper > 0)
    assert ((solution.lower - 1e-8 <= own) & (own <= solution.upper + 1e-8)).all()
    assert (model.transitions @ own <= solution.upper[model.states] + 1e-8).all()


@pytest.mark.parametrize(("side", "slip"), [(120, 0.05), (250, 0.02)])
def test_values_that_overshoot_do_not_trap_the_search(side, slip):
    model = hard.open_grid(side, 2, slip)
    solution = mk.solve(build(model), mk.Reach(side * side - 1))
    own = chances_of_arriving(model, [action or 0 for action in solution.policy], solution.upper > 0)
    assert ((solution.lower - 1e-8 <= own) & (own <= solution.upper + 1e-8)).all()
    assert sum(effort.work for effort in solution.statistics.values()) < 3000 * model.transitions.nnz


@pytest.mark.parametrize(
    "make",
    [
        lambda: hard.tandem(50),
        lambda: hard.clusters(),
        lambda: hard.clusters(600, 1e-7, 2),
        lambda: hard.clusters(1200, 1e-8),
    ],
)
def test_gains_of_chains_that_mix_slowly(make):
    model = make()
    solution = mk.solve(build(model), mk.Average())
    gain, _ = gain_and_bias(model, solution.policy)
    assert solution.lower[0] - 1e-7 <= gain <= solution.upper[0] + 1e-7
    relative = solution.relative_values
    at_most = (model.rewards + model.transitions @ relative - relative[model.states]).max()
    assert at_most == pytest.approx(gain, rel=2e-6)


@pytest.mark.parametrize("states", [21, 201, 2001])
def test_a_chain_with_two_deep_wells_earns_its_middle(states):
    solution = mk.solve(build(hard.two_wells(states)), mk.Average())
    assert (solution.lower <= (states - 1) / 2).all()
    assert (solution.upper >= (states - 1) / 2).all()


def test_a_long_river_takes_few_rounds():
    """The chain of the best policy rises seven times as often as it falls, so it is at the top 6/7 of the time."""
    solution = mk.solve(build(hard.river(100_000)), mk.Average())
    assert solution.lower[0] <= 6 / 7 <= solution.upper[0]
    assert solution.policy.min() == 1
    assert solution.statistics["policy improvement"].runs < 60


def test_a_ruin_too_unlikely_to_square():
    """A walk that is pulled to its middle. By the gambler's-ruin formula, each end is as likely from there."""
    wells = hard.two_wells(201, against=0.5, towards=0.005)
    solution = mk.solve(build(wells), mk.Reach(200, avoid=0))
    assert solution.lower[100] <= 0.5 <= solution.upper[100]


def test_a_queue_that_drifts_away_is_turned_round_at_once():
    """Beyond 500 jobs a longer queue costs no more, so the slowest server looks best there until news comes."""
    _, (_, _, (model, objective)) = rates.twins(*rates.service(20_000))
    solution = mk.solve(model, objective)
    speeds = 1.0 + solution.policy[1:400]
    shares = np.append(1, np.cumprod(3 / speeds))
    cost = np.arange(400) + solution.policy[:400] ** 2
    assert solution.value(0) == pytest.approx(shares @ cost / shares.sum(), rel=2e-6)
    assert solution.statistics["policy improvement"].runs < 120
