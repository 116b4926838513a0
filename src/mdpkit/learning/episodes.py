"""The loop that plays a fixed policy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdpkit.learning.dice import Dice, roll
from mdpkit.learning.live import Live
from mdpkit.learning.world import World
from mdpkit.model.policy import Policy
from mdpkit.support.arrays import Flags, Floats, Integers, offsets
from mdpkit.support.errors import ModelError
from mdpkit.support.memory import require_memory

Steps = tuple[Any, Any, Any]
"""The pair, reward and next state of each of some steps."""


class Playbook(NamedTuple):
    dice: Dice
    """A die for each state, and then again for each further step if the policy depends on the step."""
    pairs: Any
    weights: Any
    """Both by face."""
    stride: int
    """The number of dice to a step, or 0 if all steps share them."""
    stops: Any
    discount: float
    limit: int


def playbook(world: World, followed: Policy, discount: float = 1.0, limit: int = 1) -> Playbook:
    layout, stops = world.layout, world.ends
    varies = limit > 1 and followed.steps is not None
    require_memory(40 * len(stops) * limit * varies, "A policy for every step")
    counts, pairs, chances = [], [], []
    for step in range(limit if varies else 1):
        chance = followed.weights(layout.choices, step)
        counts.append(np.diff(offsets(chance > 0)[layout.dynamics.first_pair]))
        pairs.append(np.flatnonzero(chance))
        chances.append(chance[pairs[-1]])
    dice = Dice(*map(world.hold, Dice.weighted(offsets(np.concatenate(counts)), np.concatenate(chances))))
    book = Playbook(
        dice,
        world.hold(np.concatenate(pairs)),
        np.concatenate(chances),
        len(stops) * varies,
        world.hold(stops),
        discount,
        limit,
    )

    def obey(state: int, allowed: Flags) -> None:
        for die in range(state, len(dice.first) - 1, len(stops)):
            codes = layout.choices.action[book.pairs[dice.first[die] : dice.first[die + 1]]]
            if not dice.restrict(die, allowed[codes]):
                choice = f"{layout.action_labels[codes[0]]!r} in state {layout.states[state]!r}"
                raise ModelError(f"The policy takes {choice}, which the environment's action mask forbids.")

    if isinstance(world, Live):
        world.on_mask = obey
    return book


def _loop(reset: Any, step: Any) -> Callable[..., Any]:
    def play(world: Any, book: Playbook, scores: Any, log: Steps, place: Any, rng: Any) -> tuple[Any, ...]:
        """Go on from `place` until the `log` is full or all the episodes have their `scores`."""
        episode, state, length, weight, earned = place
        returns, lengths, ends = scores
        pairs, rewards, afters = log
        logged = 0
        while episode < len(returns) and logged < len(pairs):
            over = False
            if not length:
                state, weight, earned = reset(world, rng), 1.0, 0.0
                over = book.stops[state] or not book.limit
            if not over:
                pair = book.pairs[roll(book.dice, length * book.stride + state, rng)]
                state, reward, over = step(world, pair, rng)
                pairs[logged], rewards[logged], afters[logged] = pair, reward, state
                logged, length, earned, weight = (
                    logged + 1,
                    length + 1,
                    earned + weight * reward,
                    weight * book.discount,
                )
            if over or length == book.limit:
                returns[episode], lengths[episode], ends[episode] = earned, length, state
                episode, length = episode + 1, 0
        return logged, episode, state, length, weight, earned

    return play


def play(
    world: World, book: Playbook, episodes: int, seed: Any, kept: list[Steps] | None, progress: Any
) -> tuple[Floats, Integers, Integers]:
    """Each episode's discounted reward, length and last state. The steps are added to `kept`, if it is given."""
    scores = tuple(world.hold(np.zeros(episodes, kind)) for kind in (float, np.int64, np.int64))
    place: tuple[Any, ...] = 0, 0, 0, 1.0, 0.0
    rng, done = world.generator(seed), 0
    while place[0] < episodes:
        size = min(max(1000, done), 2**15, world.stride)
        log = tuple(world.hold(np.empty(size, kind)) for kind in (np.int64, float, np.int64))
        loop = world.bind(_loop, steps=max(done, episodes))
        logged, episode, state, *rest = loop(world.parts, book, scores, log, place, rng)
        place, done = (episode, int(state), *rest), done + logged
        if kept is not None:
            pairs, rewards, afters = (column[:logged] for column in log)
            kept.append((np.array(pairs, np.int64), np.array(rewards, float), np.array(afters, np.int64)))
        if progress:
            progress(episode)
    returns, lengths, ends = map(np.asarray, scores)
    return returns, lengths, ends
