"""The driver for blocks, fed from tables so that hard models need no compiling."""

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.scale.blocks import Block
from mdpkit.scale.operator import ShardOperator
from mdpkit.scale.partition import stored_partition
from mdpkit.scale.source import BlockRows
from mdpkit.support.communicator import ALONE


@pytest.fixture
def blockwise(monkeypatch):
    def blockwise(model, chunk=40):
        monkeypatch.setattr("mdpkit.scale.partition.CHUNK", chunk)
        states = range(len(model.states))
        share = stored_partition(
            Block(states, model.dynamics, model.rewards, model.choices.action), model.states, ALONE, [states]
        )
        return mk.MDP(BlockRows(share, model.states, model.action_labels, ShardOperator))

    return blockwise


@pytest.mark.parametrize("seed", range(12))
def test_random_models_keep_the_promise(blockwise, seed):
    rng, n, actions = np.random.default_rng(seed), 9, 3 if seed < 6 else 14
    moves = rng.dirichlet(np.full(n, 0.3), (n, actions))
    rewards = rng.normal(size=(n, actions)) * 10.0 ** rng.integers(-6, 7)
    acting, minimize = np.arange(n) >= seed % 3, bool(seed % 2)
    present = np.tile(acting[:, None], actions)
    model = mk.MDP.from_pairs(moves[present], rewards[present], *present.nonzero())
    solution = mk.solve(blockwise(model), mk.Discounted(0.9, minimize=minimize))

    best, own = np.zeros((2, n))
    policy = [action or 0 for action in solution.policy]
    for _ in range(400):
        best = (np.min if minimize else np.max)(rewards + 0.9 * moves @ best, axis=1) * acting
        own = (rewards + 0.9 * moves @ own)[np.arange(n), policy] * acting
    noise = 1e-14 * np.abs(best).max()
    for values in best, own:
        assert ((solution.lower - noise <= values) & (values <= solution.upper + noise)).all()
    assert (solution.upper - solution.lower <= 1e-6 * np.abs(best) + 1e-9 * np.median(np.abs(rewards[acting]))).all()
    assert [action is None for action in solution.policy] == list(~acting)


@pytest.mark.parametrize(
    ("rows", "gain"),
    [
        ([(s, 0, (s + 1) % 3, 1, s) for s in range(3)], 1),
        ([(0, "stay", 0, 1, 1), (0, "move", 1, 1, -500), (1, "stay", 1, 1, 2)], 2),
        ([(0, "go", 0, 0.5, 3), (0, "go", 1, 0.5, 3)], 0),
    ],
    ids=["periodic", "dear move", "ending"],
)
def test_single_gains(blockwise, rows, gain):
    solution = mk.solve(blockwise(mk.MDP.from_table(rows)), mk.Average())
    assert ((solution.lower <= gain) & (gain <= solution.upper)).all()
    assert solution.values == pytest.approx(gain, abs=1e-5)


def test_several_gains_are_soon_refused(blockwise):
    model, reports = blockwise(mk.MDP.from_table([(0, 0, 0, 1, 1), (1, 0, 1, 1, 2)])), []
    with pytest.raises(mk.NotCertified, match="gain may differ between states") as caught:
        mk.solve(model, mk.Average(minimize=True), progress=lambda *report: reports.append(report))
    assert caught.value.lower == pytest.approx([1, 1])
    assert caught.value.upper == pytest.approx([2, 2])
    assert len(reports) < 30


def test_slow_sweeps_give_way_to_a_stored_policy(blockwise):
    """Round a ring that pays 1 a lap, beside a terminal state that nothing leads to."""
    ring = [(s, step, (s + step) % 60, 1, float(s + step >= 60)) for s in range(60) for step in (1, 2)]
    solution = mk.solve(blockwise(mk.MDP.from_table([*ring, (60, 1, 61, 1, 0)])), mk.Discounted(0.99999))
    assert solution.lower[0] <= 0.99999**29 / (1 - 0.99999**30) <= solution.upper[0]
    assert set(solution.policy[:60:2]) == {2}
    assert solution.statistics["Jacobi sweeps"].runs < 2000


def test_hopelessly_slow_sweeps_end(blockwise, monkeypatch):
    monkeypatch.setattr("mdpkit.scale.operator.total_memory", lambda: 1000)
    monkeypatch.setattr("mdpkit.planning.methods.tuning.PATIENCE_WITHOUT_TABLE", 200)
    cycle = mk.MDP.from_table([(s, 0, (s + 1) % 60, 1, s**2) for s in range(60)])
    with pytest.raises(mk.NotCertified, match="mixes too slowly"):
        mk.solve(blockwise(cycle, 10**4), mk.Discounted(1 - 1e-9))


def corridor(toll, prize):
    moves = {"left": -1, "right": 1}
    rows = [(s, name, max(s + move, 0), 1, toll) for s in range(200) for name, move in moves.items()]
    return mk.MDP.from_table([*rows, (200, "left", 201, 1, prize)])


@pytest.mark.parametrize(("toll", "prize"), [(0, 5), (-1, 5), (-1, 1e14)])
def test_the_policy_heads_for_a_prize_that_is_too_far_to_measure(blockwise, toll, prize):
    solution = mk.solve(blockwise(corridor(toll, prize), 500), mk.Discounted(0.5))
    assert set(solution.policy[:200]) == {"right"}


def test_without_memory_to_steer_there_is_a_warning_and_the_bounds_hold(blockwise, monkeypatch):
    monkeypatch.setattr("mdpkit.scale.operator.total_memory", lambda: 1000)
    with pytest.warns(UserWarning, match="the policy may idle"):
        solution = mk.solve(blockwise(corridor(0, 5), 500), mk.Discounted(0.5))
    best = 5 * 0.5 ** np.arange(200, -1, -1)
    own = np.where(np.arange(201) > np.flatnonzero(solution.policy[:200] == "left").max(), best, 0)
    assert (solution.lower[:201] <= own).all()
    assert (best <= solution.upper[:201]).all()
