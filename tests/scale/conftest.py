from itertools import product

import numpy as np
import pytest

import mdpkit as mk
from tests.scale import inventory

STATES = list(product(*inventory.RANGES.values()))


@pytest.fixture(scope="session")
def table():
    return mk.MDP.from_table(
        (state, action, successor, probability, reward)
        for state in STATES
        for action in inventory.actions(state)
        for probability, successor, reward in inventory.outcomes(state, action)
    )


@pytest.fixture(scope="session")
def unstored():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mdpkit.scale.rules.building.CHUNK", 500)
        return mk.MDP.from_rule(
            inventory.actions, inventory.outcomes, ranges=inventory.RANGES, start=(0, 0, 0), store=False
        )


class Reference:
    """Dense arrays and plain iteration, sharing no code with mdpkit."""

    def __init__(self):
        self.moves, self.rewards = np.zeros((len(STATES), 5, len(STATES))), np.full((len(STATES), 5), np.nan)
        for at, state in enumerate(STATES):
            for action in inventory.actions(state):
                self.rewards[at, action] = 0
                for probability, successor, reward in inventory.outcomes(state, action):
                    self.moves[at, action, STATES.index(successor)] += probability
                    self.rewards[at, action] += probability * reward

    def values(self, steps, discount=1, best=np.nanmax):
        values = np.zeros(len(STATES))
        for _ in range(steps):
            values = best(self.rewards + discount * self.moves @ values, axis=1)
        return values

    def check(self, policy, lower, upper, discount=0.95):
        """The optimum and the policy's own value lie within bounds that are close."""
        every = np.arange(len(STATES))
        own = np.linalg.solve(np.eye(len(STATES)) - discount * self.moves[every, policy], self.rewards[every, policy])
        for values in own, self.values(800, discount):
            assert (lower - 1e-11 <= values).all()
            assert (values <= upper + 1e-11).all()
        assert (upper - lower <= 1e-8 + 1e-6 * np.abs(own)).all()


@pytest.fixture(scope="session")
def reference():
    return Reference()
