"""The loop that plays a fixed policy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdpkit.learning.samplers.alias import AliasTable, sample
from mdpkit.learning.samplers.sampler import Sampler
from mdpkit.model.policies.policy import Policy
from mdpkit.support.arrays import Flags, Floats, offsets
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory

Steps = tuple[Any, ...]
"""The pair, reward, duration and next state of each of some steps."""


class PolicyTable(NamedTuple):
    """A policy to sample. `alias` has a distribution for each state, and again for each step if those differ.

    Its entries stand for `pairs`, with `weights`. Each step's distributions begin `stride` after those of the last.
    """

    alias: AliasTable
    pairs: Any
    weights: Floats
    stride: int

    @classmethod
    def of(cls, policy: Policy, sampler: Sampler, steps: int = 1) -> "PolicyTable":
        """The table of the first `steps` of `policy`, which keeps to the masks that `sampler` reveals."""
        choices, n_states, steps = sampler.choices, len(sampler.ends), max(1, steps if policy.steps else 1)
        require_memory(40 * n_states * steps, "A policy for every step")
        counts, pairs, weights = [], [], []
        for step in range(steps):
            by_pair = policy.weights(choices, step)
            counts.append(np.diff(offsets(by_pair > 0)[choices.first_pair]))
            pairs.append(np.flatnonzero(by_pair))
            weights.append(by_pair[pairs[-1]])
        all_pairs, all_weights = np.concatenate(pairs), np.concatenate(weights)
        alias = AliasTable(*map(sampler.hold, AliasTable.of(all_weights, offsets(np.concatenate(counts)))))

        def obey(state: int, allowed: Flags) -> None:
            for distribution in range(state, n_states * steps, n_states):
                actions = choices.action[all_pairs[alias.first[distribution] : alias.first[distribution + 1]]]
                if not alias.restrict(distribution, allowed[actions]):
                    choice = f"{choices.action_labels[actions[0]]!r} in state {choices.states[state]!r}"
                    raise ModelError(f"The policy takes {choice}, which the environment's action mask forbids.")

        if sampler.masks:
            sampler.masks.obey = obey
        return cls(alias, sampler.hold(all_pairs), all_weights, n_states if steps > 1 else 0)


class Terms(NamedTuple):
    """An episode's return has the `discount`. It stops after `limit` steps, or once the future weighs `negligible`."""

    discount: float
    limit: int
    negligible: float


class Scores(NamedTuple):
    """For each episode: its return, its steps, the time that they took, and its last state."""

    returns: Any
    lengths: Any
    times: Any
    last_states: Any


def _loop(reset: Any, step: Any, elapsed: Any) -> Callable[..., Any]:
    def play(
        parts: Any, policy: PolicyTable, ends: Any, terms: Terms, scores: Scores, log: Steps, place: Any, rng: Any
    ) -> Any:
        """Go on from `place` until the `log` is full or all the episodes have their `scores`."""
        episode, state, length, time, weight, earned = place
        pairs, rewards, durations, afters = log
        logged = 0
        while episode < len(scores.returns) and logged < len(pairs):
            over = False
            if not length:
                state, time, weight, earned = reset(parts, rng), 0.0, 1.0, 0.0
                over = ends[state] or not terms.limit
            if not over:
                pair = policy.pairs[sample(policy.alias, length * policy.stride + state, rng)]
                state, reward, over = step(parts, pair, rng)
                worth, duration = elapsed(parts, reward)
                pairs[logged], rewards[logged], durations[logged], afters[logged] = pair, reward, duration, state
                logged, length, time = logged + 1, length + 1, time + duration
                earned, weight = earned + weight * worth, weight * terms.discount**duration
            if over or length == terms.limit or weight < terms.negligible:
                scores.returns[episode], scores.lengths[episode] = earned, length
                scores.times[episode], scores.last_states[episode] = time, state
                episode, length = episode + 1, 0
        return logged, episode, state, length, time, weight, earned

    return play


def roll_out(
    sampler: Sampler,
    policy: PolicyTable,
    terms: Terms,
    seed: int,
    episodes: int,
    kept: list[Steps] | None,
    progress: Callable[[int], object] | None = None,
) -> Scores:
    """Play `policy` on `sampler` from `seed`, for so many `episodes`.

    The steps are added to `kept`, if it is given. `progress` is told how many episodes are done.
    """
    scores = Scores(*(sampler.hold(np.zeros(episodes, kind)) for kind in (float, np.int64, float, np.int64)))
    place: tuple[Any, ...] = 0, 0, 0, 0.0, 1.0, 0.0
    ends, rng, done = sampler.hold(sampler.ends), sampler.generator(seed), 0
    kinds = np.int64, float, float, np.int64
    while place[0] < episodes:
        size = min(max(1000, done), 2**15, sampler.stride)
        log = tuple(sampler.hold(np.empty(size, kind)) for kind in kinds)
        loop = sampler.bind(_loop, sampler.elapsed, steps=max(done, episodes))
        logged, episode, state, *rest = loop(sampler.parts, policy, ends, terms, scores, log, place, rng)
        place, done = (episode, int(state), *rest), done + logged
        if kept is not None:
            kept.append(tuple(np.array(column[:logged], kind) for column, kind in zip(log, kinds, strict=True)))
        if progress:
            progress(episode)
    return Scores(*map(np.asarray, scores))
