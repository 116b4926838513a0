"""The library in notebooks, threads and forked workers, and under a newcomer's mistakes."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mdpkit as mk
from mdpkit import bandits, plots

MAZE = mk.Maze.parse(["S.", "FG"])


def test_notebooks_show_labels_as_text():
    page = mk.MDP.from_table([("<b>", step, "end", 1, step) for step in range(50)])._repr_html_()
    assert (page.count("<td>&lt;b&gt;</td>"), "<b>" in page, "…" in page) == (20, False, True)
    assert "<td>&lt;i&gt;</td><td>0</td>" in bandits.Agent(bandits.UCB(), ["<i>"])._repr_html_()
    assert "<th>regret</th>" in bandits.compare(bandits.Greedy(), bandits.Gaussian(), steps=2, runs=2)._repr_html_()
    assert MAZE._repr_html_() == "<pre>S.\nFG</pre>"


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda: mk.MDP(np.eye(2), np.ones(2)), "MDP.from_arrays"),
        (lambda: mk.Maze("S.G"), "Maze.parse"),
        (lambda: mk.read({"state": []}), "MDP.from_table"),
        (lambda: mk.read("rooms.map"), "Maze.read"),
        (lambda: mk.write("model.csv", MAZE.to_mdp()), "a model and then a path"),
        (lambda: mk.MDP.from_gymnasium("Taxi-v4"), "gymnasium.make"),
        (lambda: mk.MDP.from_function(lambda s: "left", lambda s, a: [(1, 0, 0)], start=0), "list of actions"),
        (lambda: mk.MDP.from_function(lambda s: None, lambda s, a: [], start=0), "list of actions"),
        (lambda: mk.MDP.from_function(lambda s: [1], lambda s, a: None, start=0), "no outcomes"),
        (lambda: plots.maze(MAZE), r"from solve\(model, objective\)"),
        (lambda: plots.solution(MAZE.to_mdp()), r"from solve\(model, objective\)"),
    ],
)
def test_a_mistake_names_its_remedy(mistake, remedy):
    with pytest.raises((TypeError, mk.ModelError), match=remedy):
        mistake()


def annuity(reward):
    """Every state earns `reward` for ever, in a model large enough to be shared among threads."""
    moves = np.random.default_rng(reward).dirichlet(np.ones(400), (400, 3))
    model = mk.MDP.from_arrays(moves, np.tile([0, reward, -1], (400, 1)), layout="state,action,next")
    return mk.solve(model, mk.Discounted(0.9)).values


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_solving_in_threads_and_then_in_forked_workers():
    rewards = range(1, 9)
    expected = pytest.approx(np.outer(rewards, np.full(400, 10)), rel=1e-6)
    with ThreadPoolExecutor(4) as threads:
        assert np.array(list(threads.map(annuity, rewards))) == expected
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert np.array(workers.map_async(annuity, rewards).get(120)) == expected
