"""Where a policy spends its time, against exact fractions and closed forms."""

from fractions import Fraction
from itertools import pairwise
from math import inf
from random import Random

import numpy as np
import pytest

import mdpkit as mk
from benchmarks.families import garnet
from mdpkit.analysis import stationary
from tests.planning import exact
from tests.planning.test_interface import ROWS


@pytest.fixture
def model():
    return mk.MDP.from_table(ROWS)


def test_expected_steps(model):
    assert mk.expected_steps(model, {"new": "run", "worn": "run"}).values == pytest.approx([3, 1, 0])
    assert mk.expected_steps(model, {"new": "run", "worn": "mend"}).values.tolist() == [inf, inf, 0]
    assert mk.expected_steps(model, {"new": "run"}, until="worn").value("new") == pytest.approx(2)


def test_long_run_distribution(model):
    mending = {"new": "run", "worn": "mend"}
    assert mk.long_run_distribution(model, mending, start="new") == pytest.approx([2 / 3, 1 / 3, 0])
    assert mk.long_run_distribution(model, {"new": "run", "worn": "run"}) == pytest.approx([0, 0, 1])
    with pytest.raises(mk.ModelError, match="Give start="):
        mk.long_run_distribution(model, mending)
    fork = mk.MDP.from_table(
        [(0, 0, 1, 0.2, 0), (0, 0, 3, 0.6, 0), (0, 0, 0, 0.2, 0), (1, 0, 2, 1, 0), (2, 0, 1, 1, 0)]
    )
    assert mk.long_run_distribution(fork, [0, 0, 0, None], start=0) == pytest.approx([0, 1 / 8, 1 / 8, 3 / 4])


def test_long_run_distribution_of_large_chains():
    n = 5000
    queue = mk.MDP.from_table(
        [(i, 0, min(max(i + step, 0), n - 1), p, 0) for i in range(n) for step, p in ((1, 0.25), (-1, 0.75))]
    )
    assert mk.long_run_distribution(queue, [0] * n)[:50] == pytest.approx(2 / 3 * 3.0 ** -np.arange(50))
    model = garnet(0.2)
    shares = mk.long_run_distribution(mk.MDP.from_pairs(*model[:4]), np.zeros(20_000, int))
    assert shares @ model.transitions[::8] == pytest.approx(shares, rel=1e-6, abs=1e-12)
    assert shares.sum() == pytest.approx(1)


def shares_of(rates, start=0):
    """The model's shares, where `rates` are the chances of moving, and a state stays put otherwise."""
    model = {s: {0: [*((p, t, 0) for t, p in row.items()), (1 - sum(row.values()), s, 0)]} for s, row in rates.items()}
    return model, mk.long_run_distribution(exact.build(model), "uniform", start=start)


def assert_relatively_close(shares, expected):
    assert shares.tolist() == pytest.approx([float(share) for share in expected], rel=1e-9, abs=1e-305)


def assert_in_detailed_balance(rates, line):
    model, shares = shares_of(rates)
    chain, weights = exact.chain_of(model, dict.fromkeys(model, 0)), {line[0]: Fraction(1)}
    for s, t in pairwise(line):
        weights[t] = weights[s] * chain[s][0][t] / chain[t][0][s]
    total = sum(weights.values())
    assert_relatively_close(shares, [weights[s] / total for s in sorted(weights)])


@pytest.mark.parametrize("seed", range(20))
def test_birth_and_death_with_rates_down_to_1e_12(seed, either_way):
    rng = Random(seed)
    line = list(range(rng.randint(2, 60)))
    if seed % 2:
        rng.shuffle(line)
    neighbours = {s: line[max(at - 1, 0) : at] + line[at + 1 : at + 2] for at, s in enumerate(line)}
    assert_in_detailed_balance({s: {t: 0.45 * 10 ** rng.uniform(-12, 0) for t in neighbours[s]} for s in line}, line)


@pytest.mark.parametrize(("n", "against"), [(20, 0.01), (120, 1e-12)])
def test_two_wells_whose_barrier_may_be_beyond_any_float(n, against):
    up = [against if 2 * s < n else 0.9 for s in range(n)]
    rates = {s: {t: p for t, p in ((s + 1, up[s]), (s - 1, up[n - 1 - s])) if 0 <= t < n} for s in range(n)}
    assert_in_detailed_balance(rates, list(range(n)))


@pytest.mark.parametrize("seed", range(12))
def test_nearly_decomposable_chains_with_several_endings(seed):
    rng, rates = Random(seed), {}
    for s in range(12):
        rates[s] = {s // 3 * 3 + (s + step) % 3: rng.uniform(0.1, 0.4) for step in (1, 2)}
        others = [t for t in range(12 if seed % 2 or s < 6 else 0) if t // 3 != s // 3]
        rates[s] |= {t: 10 ** rng.uniform(-12, -6) for t in rng.sample(others, min(3, len(others)))}
    model, shares = shares_of(rates)
    visiting = ({s: {0: [(p, t, s == state) for p, t, _ in model[s][0]]} for s in model} for state in model)
    expected = [exact.policy_values(each, dict.fromkeys(model, 0), mk.Average())[0] for each in visiting]
    assert_relatively_close(shares, expected)


def test_iteration_is_refused_where_it_cannot_be_trusted(monkeypatch):
    monkeypatch.setattr(stationary, "_QUICK", 0)
    monkeypatch.setattr(stationary, "_DEAREST", 0)
    assert_relatively_close(shares_of({0: {1: 0.1}, 1: {0: 0.3}})[1], [0.75, 0.25])
    with pytest.raises(mk.NotCertified, match="mixes too slowly"):
        shares_of({0: {1: 0.5}, 1: {0: 0.5, 2: 1e-14}, 2: {3: 0.5}, 3: {2: 0.5, 0: 3e-14}})


def test_a_grid_whose_far_corner_underflows():
    """Two independent queues, of which one moves in each step."""
    side, moves = 70, [(1, 0, 1e-4), (-1, 0, 0.4), (0, 1, 1e-3), (0, -1, 0.4)]
    cells = [(x, y) for x in range(side) for y in range(side)]
    rates = {
        x * side + y: {(x + i) * side + y + j: p for i, j, p in moves if 0 <= x + i < side and 0 <= y + j < side}
        for x, y in cells
    }
    expected = np.array([(1e-4 / 0.4) ** x * (1e-3 / 0.4) ** y for x, y in cells])
    assert shares_of(rates)[1] == pytest.approx(expected / expected.sum(), rel=1e-9, abs=1e-250)
