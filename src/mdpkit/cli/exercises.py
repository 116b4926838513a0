"""Small tasks that between them run nearly every kernel, so that those can be compiled ahead of time."""

from collections.abc import Callable

import numpy as np

import mdpkit as mk
from mdpkit.support.compiler import running


def _walk(states: int, actions: int, outcomes: int, leak: float = 1.0) -> mk.MDP:
    """Each pair stays among four states or, by chances that are scaled by `leak`, moves anywhere."""
    from scipy import sparse

    rng, (state, action) = np.random.default_rng(0), np.divmod(np.arange(states * actions), actions)
    successors = rng.integers(states, size=(len(state), outcomes))
    successors[:, 0] = state // 4 * 4 + rng.integers(4, size=len(state))
    chances = np.c_[np.ones(len(state)), leak * rng.random((len(state), outcomes - 1))]
    rows = (chances / chances.sum(1, keepdims=True)).ravel(), successors.ravel(), np.arange(len(state) + 1) * outcomes
    return mk.MDP.from_pairs(sparse.csr_array(rows, (len(state), states)), rng.random(len(state)), state, action)


def _discounted() -> None:
    for outcomes in *range(1, 9), 40:  # Sweeps are compiled for each short length of row.
        mk.solve(_walk(600, 16, outcomes), mk.Discounted(0.9))
    for model in _walk(8, 2, 2), mk.gallery.inventory(), mk.gallery.car_rental():
        mk.solve(model, mk.Horizon(20))
        mk.evaluate(model, "uniform", mk.Discounted(0.99))
        mk.solve(model, mk.Discounted(0.99))
        mk.solve(model, mk.Discounted(0.99, temperature=1))
        mk.solve(model.replace(rewards={"duration": lambda state, action: 2}), mk.Average())
    mk.solve(
        mk.MDP.from_arrays(np.full((2, 200, 200), 0.005), np.ones((200, 2)), layout="action,state,next"), mk.Horizon(2)
    )


def _undiscounted() -> None:
    for slip in 0, 0.2:
        model = mk.Maze.random(61, 61).to_mdp(slip=slip, step_reward=-1)
        for objective in mk.Total(), mk.Total(until="gate"), mk.Reach("gate"), mk.Reach("gate", minimize=True):
            mk.solve(model, objective)
        mk.solve(model, mk.Discounted(0.999))
    clusters = _walk(2000, 3, 3, leak=1e-4)
    mk.long_run_distribution(clusters, mk.solve(clusters, mk.Average()), start=0)


def _sampling() -> None:
    model, objective = mk.gallery.machine_replacement(), mk.Discounted(0.9)
    mk.simulate(model, "uniform", objective)
    for learner in mk.QLearning(), mk.Sarsa():
        mk.learn(model, learner, objective, steps=1000)


EXERCISES = _undiscounted, _discounted, _sampling


def run(exercise: Callable[[], None]) -> None:
    """Do one of the `EXERCISES`, with every kernel compiled."""
    with running(compiled=True):
        exercise()
