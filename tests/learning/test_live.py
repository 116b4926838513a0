"""Learning from, and playing on, Gymnasium environments."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple

import mdpkit as mk

CONTROL = [mk.QLearning, mk.DoubleQLearning, mk.Sarsa, mk.ExpectedSarsa, mk.MonteCarlo, mk.DynaQ, mk.Planner]


class Treadmill(gym.Env):
    """Action 4 earns 1 and action 3 nothing. Every step is the last, in the way that `ending` says."""

    action_space = Discrete(2, start=3)

    def __init__(self, ending, space=None, observation=-1, prize=1.0):
        self.ending, self.observation, self.prize = ending, observation, prize
        self.observation_space = Discrete(2, start=-1) if space is None else space

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, self.prize * (action - 3), self.ending == "terminated", self.ending == "truncated", {}


@pytest.mark.parametrize("kind", CONTROL)
@pytest.mark.parametrize(("ending", "value"), [("terminated", 1), ("truncated", 2)])
def test_truncation_is_not_termination(kind, ending, value):
    learned = mk.learn(Treadmill(ending), kind(), mk.Discounted(0.5), steps=300 if kind is mk.Planner else 5000)
    assert (learned.action(-1), learned.value(-1)) == (4, pytest.approx(value, abs=0.15))
    assert learned.episodes == learned.steps


@pytest.mark.parametrize(
    ("space", "observation"),
    [(Tuple([Discrete(2), Discrete(3)]), (True, np.int64(2))), (MultiDiscrete([2, 3]), np.array([1, 2]))],
)
def test_observations_with_several_parts_are_tuples(space, observation):
    learned = mk.learn(Treadmill("terminated", space, observation), mk.QLearning(), mk.Total(), steps=50)
    assert learned.q((1, 2)) == {3: 0, 4: 1}


def test_a_live_run_is_judged_by_its_model_and_repeats():
    env, aim = gym.make("CliffWalking"), mk.Discounted(0.99)
    learned = mk.learn(env, mk.DynaQ(), aim, steps=4000, model=mk.MDP.from_gymnasium(env)).learn(4000)
    assert learned.exact_value == pytest.approx(-(1 - 0.99**13) / 0.01)
    lake = gym.make("FrozenLake-v1")
    first, again, other = (mk.learn(lake, mk.Sarsa(), aim, steps=500, seed=seed).tries(0) for seed in (1, 1, 2))
    assert first == again != other


def test_blackjack():
    env = gym.make("Blackjack-v1")
    learned = mk.learn(env, mk.QLearning(), mk.Total(), steps=8000)
    assert [learned.action((20, dealer, 0)) for dealer in range(2, 11)] == [0] * 9
    with pytest.raises(mk.ModelError, match="need a model"):
        _ = learned.gap
    hitting = mk.simulate(env, lambda hand: 1, mk.Total(), episodes=50)
    assert (hitting.returns == -1).all()
    assert hitting.to_frame()["terminated"].sum() == 50


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Treadmill("terminated", Box(0, 1)), {}, "are a Box"),
        (Treadmill("terminated", observation=7), {}, "7 is outside"),
        (Treadmill("terminated", prize=np.nan), {}, "reward nan"),
        (Treadmill("terminated", MultiDiscrete([1000] * 6)), {}, "too large"),
        (Treadmill("terminated"), {"start": 0}, "its own start"),
        (Treadmill("terminated"), {"model": mk.MDP.from_table([(0, 0, 0, 1, 0)])}, "states and actions"),
    ],
)
def test_unsuitable_environments_are_named(env, options, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.learn(env, mk.QLearning(), mk.Total(), steps=10, **options)
