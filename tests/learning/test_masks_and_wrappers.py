"""What an environment says besides its observations and rewards."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

import mdpkit as mk

CONTROL = [mk.QLearning, mk.DoubleQLearning, mk.Sarsa, mk.ExpectedSarsa, mk.MonteCarlo, mk.DynaQ, mk.Planner]
LEARNERS = [kind() for kind in CONTROL] + [mk.QLearning(ucb=1), mk.DoubleQLearning(initial_value=9)]
MASKS = [[0, 1, 1], [0, 0, 1], [1, 0, 1], [0, 1, 0]]


class Toll(gym.Env):
    """Three steps, at which action a costs 1 + a. At best that is 2 + 3 + 1. Observation 3 never occurs."""

    observation_space, action_space = Discrete(4), Discrete(3)

    def __init__(self, masks=MASKS):
        self.masks = masks

    def info(self):
        return {"action_mask": np.int8(self.masks[self.place])}

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, self.info()

    def step(self, action):
        assert self.masks[self.place][action], "a masked action was taken"
        self.place += 1
        return self.place, -1.0 - action, self.place == 3, False, self.info()


class AskedToll(Toll):
    def info(self):
        return {}

    def action_masks(self):
        return list(map(bool, self.masks[self.place]))


class TabledToll(Toll):
    def __init__(self):
        super().__init__()
        self.P = {s: {a: [(1.0, min(s + 1, 3), -1.0 - a, s >= 2)] for a in range(3)} for s in range(4)}
        self.initial_state_distrib = [1, 0, 0, 0]

    def action_mask(self, state):
        return MASKS[state]


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
@pytest.mark.parametrize("kind", [Toll, AskedToll])
def test_learners_obey_masks(kind, learner):
    learned = mk.learn(kind(), learner, mk.Total(), steps=300 if isinstance(learner, mk.Planner) else 6000)
    assert [learned.policy[state] for state in range(3)] == [1, 2, 0]
    assert (list(learned.q(0)), list(learned.tries(1))) == ([1, 2], [2])
    assert learned.value(0) == pytest.approx(-6, abs=0.35)
    assert set(mk.simulate(kind(), learned, mk.Total(), episodes=5).returns) == {-6}


def test_a_policy_is_safe_in_states_that_were_never_seen():
    learned = mk.learn(Toll(), mk.QLearning(), mk.Total(), steps=1)
    assert set(mk.simulate(Toll(), learned.policy, mk.Total(), episodes=50).returns) <= {-6, -7, -8, -9}
    assert mk.learn(TabledToll(), mk.QLearning(), mk.Total(), steps=1).policy[3] == 1


def test_a_random_policy_shares_its_weight_among_the_allowed_actions():
    expected = -(2 * 0.75 + 3 * 0.25) - 3 - (1 * 6 / 7 + 3 / 7)
    chances = dict.fromkeys(range(4), {0: 0.6, 1: 0.3, 2: 0.1})  # noqa: RUF024
    for policy, objective in (chances, mk.Total()), ([chances] * 3, mk.Horizon(3)):
        played = mk.simulate(Toll(), policy, objective, episodes=3000)
        assert abs(played.mean - expected) < 4 * played.standard_error
    model = mk.MDP.from_gymnasium(TabledToll())
    predicted = mk.learn(Toll(), mk.MonteCarloPrediction(chances), mk.Total(), steps=9000, model=model)
    assert (predicted.exact_value, predicted.gap) == (pytest.approx(expected), pytest.approx(0, abs=0.06))


def test_a_policy_that_insists_on_a_masked_action_is_refused():
    with pytest.raises(mk.ModelError, match=r"takes 1 in state 1, .* mask forbids"):
        mk.simulate(Toll(), lambda state: 1, mk.Total())


def test_each_part_of_an_action_has_its_own_mask():
    class Dials(gym.Env):
        observation_space, action_space = Discrete(1), MultiDiscrete([2, 3])

        def reset(self, *, seed=None, options=None):
            return 0, {"action_mask": (np.int8([1, 0]), np.int8([0, 1, 1]))}

        def step(self, action):
            return 0, float(sum(action)), True, False, {}

    assert mk.learn(Dials(), mk.QLearning(), mk.Total(), steps=50).q(0) == {(0, 1): 1, (0, 2): 2}


@pytest.mark.parametrize(("mask", "message"), [([0, 0, 0], "allows nothing"), ([1, 1], "needs 3 entries")])
def test_senseless_masks_are_named(mask, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.learn(Toll([mask]), mk.QLearning(), mk.Total(), steps=10)


def test_a_mask_that_the_observation_does_not_decide_is_refused():
    blind = gym.wrappers.TransformObservation(Toll(), lambda place: 0, Discrete(1))
    with pytest.raises(mk.ModelError, match="differs between visits"):
        mk.learn(blind, mk.QLearning(), mk.Total(), steps=10)


def test_a_table_leaves_out_masked_actions():
    assert mk.solve(mk.MDP.from_gymnasium(TabledToll()), mk.Total()).start_value == pytest.approx(-6)


class Stubborn(gym.Wrapper):
    def step(self, action):
        return self.env.step(0)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: gym.wrappers.TransformReward(env, lambda reward: 100 * reward),
        lambda env: gym.wrappers.TransformAction(env, lambda action: 3 - action, env.action_space),
        lambda env: gym.wrappers.TransformObservation(env, lambda cell: cell // 4, Discrete(4)),
        gym.wrappers.Autoreset,
        Stubborn,
    ],
)
def test_a_wrapper_that_changes_the_table_is_refused_by_name(wrap):
    env = wrap(gym.make("FrozenLake-v1"))
    with pytest.raises(mk.ModelError, match=f"wrapper {type(env).__name__}"):
        mk.MDP.from_gymnasium(gym.wrappers.RecordEpisodeStatistics(env))


def test_wrappers_that_only_watch_are_passed_over_and_the_others_apply_live():
    lake = gym.wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1", is_slippery=False))
    best = mk.solve(mk.MDP.from_gymnasium(gym.Wrapper(lake)), mk.Discounted(0.5))
    scaled = gym.wrappers.TransformReward(lake, lambda reward: 100 * reward)
    assert mk.simulate(scaled, best, mk.Discounted(0.5), episodes=2).mean == 100 * 0.5**5
