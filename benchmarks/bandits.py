"""Time simulations beside hand-written NumPy, and live agents beside river and MABWiser.

Run `python -m benchmarks.bandits [simulation] [live]`. Each figure is the best of a few repeats.
"""

import sys
from functools import partial

import numpy as np

from benchmarks.harness import best_time
from mdpkit import bandits

EPSILONS = [2.0**-power for power in range(1, 9)]


def numpy_epsilon_greedy(epsilon, *, arms=10, steps=1000, runs=2000, seed=0):
    """What a careful user would write: all runs advance together."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(runs, arms))
    best, offsets = means.argmax(1), np.arange(runs) * arms
    table = rng.random((runs, arms)) * 1e-12  # Breaks the first ties at random.
    estimates, counts, curves = table.ravel(), np.zeros(runs * arms), np.empty((2, steps))
    for t in range(steps):
        arm = table.argmax(1)
        exploring = np.flatnonzero(rng.random(runs) < epsilon)
        arm[exploring] = rng.integers(arms, size=len(exploring))
        at = offsets + arm
        reward = means.ravel()[at] + rng.standard_normal(runs)
        counts[at] = count = counts[at] + 1
        old = estimates[at]
        estimates[at] = old + (reward - old) / count
        curves[:, t] = reward.mean(), (arm == best).mean()
    return curves


def simulation() -> None:
    print(f"{'Million pulls a second':44}{'mdpkit':>8}{'NumPy':>8}{'ratio':>8}")
    for epsilons, arms, steps, runs in [
        ([0.1], 10, 1000, 2000),
        (EPSILONS, 10, 1000, 2000),
        ([0.1], 10, 200, 100),
        ([0.1], 10, 20_000, 200),
        ([0.1], 1000, 1000, 1000),
    ]:
        size = {"steps": steps, "runs": runs}
        strategies = [bandits.EpsilonGreedy(epsilon) for epsilon in epsilons]
        ours = best_time(partial(bandits.compare, strategies, bandits.Gaussian(arms), **size))[0]
        theirs = sum(best_time(partial(numpy_epsilon_greedy, each, arms=arms, **size), 2)[0] for each in epsilons)
        pulls = len(epsilons) * steps * runs / 1e6
        case = f"{len(epsilons)} ε, {arms} arms, {runs} runs of {steps} steps"
        print(f"{case:44}{pulls / ours:8.1f}{pulls / theirs:8.1f}{theirs / ours:8.1f}")

    print(f"\n{'Million pulls a second':44}{'10 arms':>8}{'1,000':>8}")
    for name, strategy, testbed in [
        ("Optimistic greedy", bandits.Greedy(initial_value=5, step_size=0.1), bandits.Gaussian),
        ("UCB", bandits.UCB(), bandits.Gaussian),
        ("Discounted UCB", bandits.DiscountedUCB(), bandits.Gaussian),
        ("Gradient", bandits.Gradient(), bandits.Gaussian),
        ("Thompson, Gaussian", bandits.ThompsonGaussian(), bandits.Gaussian),
        ("Thompson, Beta", bandits.ThompsonBeta(), bandits.Bernoulli),
        ("ε-greedy on drifting arms", bandits.EpsilonGreedy(step_size=0.1), partial(bandits.Gaussian, drift=0.01)),
    ]:
        play = partial(bandits.compare, strategy)
        rates = [
            steps * runs / 1e6 / best_time(partial(play, testbed(arms), steps=steps, runs=runs), 1)[0]
            for arms, steps, runs in [(10, 1000, 1000), (1000, 2000, 32)]
        ]
        print(f"{name:44}{rates[0]:8.1f}{rates[1]:8.2f}")


def live() -> None:
    from mabwiser.mab import MAB, LearningPolicy
    from river import bandit, proba

    def play_ours(strategy, arms, table):
        agent = bandits.Agent(strategy, arms, seed=0)
        for rewards in table:
            decision = agent.choose()
            agent.update(decision, rewards[decision.arm])

    def play_river(policy, arms, table):
        policy = policy.clone()
        for rewards in table:
            arm = policy.pull(arms)
            policy.update(arm, rewards[arm])

    def play_mabwiser(policy, arms, table):
        agent = MAB(arms, policy)
        agent.fit(arms, table[0])
        for rewards in table:
            arm = agent.predict()
            agent.partial_fit([arm], [rewards[arm]])

    cases = {
        "ε-greedy": (bandits.EpsilonGreedy(0.1), bandit.EpsilonGreedy(0.1), LearningPolicy.EpsilonGreedy(0.1)),
        "UCB": (bandits.UCB(2**0.5), bandit.UCB(1), LearningPolicy.UCB1(1)),
        "Thompson": (bandits.ThompsonBeta(), bandit.ThompsonSampling(proba.Beta()), LearningPolicy.ThompsonSampling()),
    }
    print(f"{'µs for a choice and an update':32}{'mdpkit':>8}{'river':>8}{'ratio':>8}{'MABWiser':>10}{'ratio':>8}")
    for count, steps in [(2, 5000), (10, 5000), (100, 1000)]:
        rng, arms = np.random.default_rng(0), list(range(count))
        table = (rng.random((steps, count)) < rng.random(count)).astype(float).tolist()
        for name, (strategy, river_policy, mabwiser_policy) in cases.items():
            ours = best_time(partial(play_ours, strategy, arms, table))[0] / steps * 1e6
            river = best_time(partial(play_river, river_policy, arms, table))[0] / steps * 1e6
            wiser = best_time(partial(play_mabwiser, mabwiser_policy, arms, table[:100]))[0] / 100 * 1e6
            case = f"{name}, {count} arms"
            print(f"{case:32}{ours:8.2f}{river:8.2f}{river / ours:8.1f}{wiser:10.0f}{wiser / ours:8.0f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["simulation", "live"]:
        {"simulation": simulation, "live": live}[part]()
