import numpy as np
import pytest

from mdpkit import bandits

LOG = {"arms": ["a", "b", "a", "b"], "rewards": [1, 0, 3, 2], "propensities": [0.5, 0.5, 0.25, 0.8]}


def test_a_log_small_enough_to_check_by_hand():
    value = bandits.estimate_value({"a": 0.5, "b": 0.5}, **LOG)  # The weights are 1, 1, 2 and 0.625.
    assert value.inverse_propensity.value == pytest.approx(8.25 / 4)
    assert value.self_normalised.value == pytest.approx(8.25 / 4.625)
    assert value.effective_sample_size == pytest.approx(4.625**2 / (6 + 0.625**2))
    assert bandits.estimate_value([0.5] * 4, **LOG) == value


def test_an_interval_needs_more_than_one_row():
    value = bandits.estimate_value({"a": 1}, arms=["a", "b"], rewards=[1, 0], propensities=[0.5, 0.5])
    assert value.self_normalised == (1, -np.inf, np.inf)


def test_intervals_cover_the_truth():
    rng, chances, means, covered = np.random.default_rng(0), np.array([0.8, 0.15, 0.05]), np.array([1, 2, 3]), []
    for _ in range(500):
        arms = rng.choice(3, 1000, p=chances)
        value = bandits.estimate_value(
            {1: 0.5, 2: 0.5}, arms=arms, rewards=rng.normal(means[arms]), propensities=chances[arms]
        )
        covered.append([each.lower < 2.5 < each.upper for each in value[:2]])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("strategy", [bandits.Greedy(), bandits.Greedy(initial_value=5), bandits.UCB()])
def test_the_log_of_a_strategy_that_never_explores_at_random_is_refused(strategy):
    agent, decisions = bandits.Agent(strategy, ["a", "b"], seed=0), []
    for _ in range(200):
        decisions.append(agent.choose())
        agent.update(decisions[-1], 1)
    log = {"arms": [each.arm for each in decisions], "propensities": [each.probability for each in decisions]}
    with pytest.raises(ValueError, match="cannot support"):
        bandits.estimate_value({"a": 0.5, "b": 0.5}, rewards=[1] * 200, **log)


def test_an_arm_that_was_absent_for_half_the_log_is_refused():
    with pytest.raises(ValueError, match=r"average 0\.5,"):
        bandits.estimate_value(
            {"c": 1}, arms=list("ab" * 500 + "ac" * 500), rewards=[1] * 2000, propensities=[0.5] * 2000
        )


@pytest.mark.parametrize(
    ("policy", "change", "cause"),
    [
        ({"a": 0.5}, {}, "add up to 0.5"),
        ({"z": 1}, {}, "never chose 'z'"),
        ([0, 0, 0, 0], {}, "cannot support"),
        ({"a": 1}, {"propensities": [0.5, 0, 0.5, 0.5]}, "propensity in row 2"),
        ({"a": 1}, {"rewards": [1, 1, np.nan, 1]}, "reward in row 3"),
        ({"a": 1}, {"rewards": [1]}, "4 rows"),
        ({"a": 1}, {"arms": []}, "empty"),
    ],
)
def test_bad_input_is_named(policy, change, cause):
    with pytest.raises(ValueError, match=cause):
        bandits.estimate_value(policy, **LOG | change)


def test_the_open_bandit_dataset(shared_data):
    log = bandits.read_log(shared_data / "open-bandit" / "bts-men.csv")
    columns = {"arms": log.arms, "rewards": log.rewards, "propensities": log.propensities}
    value = bandits.estimate_value(dict.fromkeys(range(34), 1 / 34), **columns)
    assert value.inverse_propensity.value == pytest.approx(0.003008626327256482, rel=1e-12)
    assert value.self_normalised.value == pytest.approx(0.003189423162277403, rel=1e-12)
    assert (value.mean_weight, value.largest_weight) == pytest.approx((0.9433136257, 178.2531194), rel=1e-9)
    assert bandits.estimate_value(log.propensities, **columns).inverse_propensity.value == pytest.approx(0.0069)
