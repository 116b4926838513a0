"""A source that generates its rows from the user's compiled functions."""

import threading
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from math import prod
from typing import Any, NoReturn

import numba
import numpy as np

from mdpkit.model.box import Box
from mdpkit.model.draft import LARGEST_REWARD
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.labels import Labels
from mdpkit.model.rows import average_rows, is_zero, normalise_rows, sum_is_near_one
from mdpkit.scale.blocks import CHUNK, Block
from mdpkit.scale.rules.loops import Room, coded, generate_loop, sweep_loop
from mdpkit.scale.rules.translation import translated
from mdpkit.support.arrays import NONE
from mdpkit.support.errors import ModelError

MOST_OUTCOMES = 64 * CHUNK
"""Of one state. A rule that yields more is taken to be endless."""

SPOT_CHECKED = 1000
"""The most outcomes of one state that are worked out again in plain Python."""

_UNSTEADY = (
    "the rule gives other outcomes when it is compiled than as plain Python. If it draws random numbers, yield every "
    "outcome with its probability instead. Compiled integers have 64 bits and 2 ** -1 is 0, so write 2.0 there."
)

Ranges = range | Mapping[str, range]

_scratch = threading.local()


class Rule:
    """The `actions` and `outcomes` that a user wrote, for the states in `ranges`."""

    def __init__(self, actions: Callable[..., Any], outcomes: Callable[..., Any], ranges: Ranges) -> None:
        self._ranges = _checked(ranges)
        self._is_single = isinstance(ranges, range)
        box = Box(self._ranges)
        self.states = Labels(ranges) if isinstance(ranges, range) else box
        self._actions, self._outcomes = _plain(actions), _plain(outcomes)
        translation = translated(self._actions, self._outcomes, None if self._is_single else len(box.ranges))
        self.coded, self.arrays = coded(translation, box, self._is_single), translation.arrays
        self._generate, self.sweep_loop = generate_loop(self.coded), sweep_loop(self.coded)

    def __getstate__(self) -> dict[str, Any]:
        """Numba pickles the functions that it wraps by value, so lambdas and local functions can go too."""
        return vars(self) | {"_actions": numba.njit(self._actions), "_outcomes": numba.njit(self._outcomes)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _actions=_plain(state["_actions"]), _outcomes=_plain(state["_outcomes"]))

    def drafts(self, states: range) -> Iterator[Block]:
        """Like `blocks`, but as the rule gives them: unchecked, and with a reward for each outcome."""
        size, current = 2 * CHUNK, np.array([states.start])
        while states:
            room = _room(size)
            try:
                done = self._generate(states.start, min(len(states), size), room, current)
            except Exception as error:
                self._refuse(int(current[0]), f"the rule raised {error!r}.")
            if done:
                pairs = int(room.first_pair[done])
                first_outcome, end = room.first_outcome[: pairs + 1], room.first_outcome[pairs]
                outcomes = first_outcome, room.successor[:end], room.probability[:end]
                dynamics = Dynamics(room.first_pair[: done + 1], np.arange(pairs, dtype=np.uint32), *outcomes)
                yield Block(states[:done], dynamics, room.reward[:end], room.action[:pairs])
            elif (size := 2 * size) > MOST_OUTCOMES:
                many = f"has over {MOST_OUTCOMES:,} outcomes. See that the rule's loops end."
                raise ModelError(f"State {self.states[states.start]!r} {many}")
            states = states[done:]

    def blocks(self, states: range) -> Iterator[Block]:
        """Checked and normalised rows that cover `states`."""
        return map(self.checked, self.drafts(states))

    def block(self, one_state: range) -> Block:
        """The rows of one state."""
        return next(self.blocks(one_state))

    def checked(self, draft: Block) -> Block:
        """Normalise the rows where they lie, and average the rewards, just as for a stored model."""
        first_pair, _, first_outcome, successor, probability, _ = draft.dynamics
        pairs, given = len(draft.action), draft.reward
        reward = np.empty(pairs)
        average_rows(0, pairs, first_outcome, probability, given, reward)
        rows = first_outcome, successor, probability, len(self.states), False
        faulty, _ = normalise_rows(0, pairs, *rows, successor, probability)
        if pairs and faulty == NONE and not -LARGEST_REWARD <= given.min() <= given.max() <= LARGEST_REWARD:
            faulty = int(np.searchsorted(first_outcome, (np.abs(given) <= LARGEST_REWARD).argmin(), "right")) - 1
        if faulty != NONE:
            state = draft.states[int(np.searchsorted(first_pair, faulty, "right")) - 1]
            self._refuse(state, _UNSTEADY)
        return draft._replace(reward=reward)

    def require_as_written(self) -> None:
        """Spot-check against plain Python. Sound rows may still be random, or come of arithmetic that differs."""
        for position in np.unique(np.linspace(0, len(self.states) - 1, 32).astype(int)).tolist():
            state, draft = self.states[position], next(self.drafts(range(position, position + 1)))
            listed = (
                o for action in self._actions(state) for o in self._outcomes(state, int(action)) if not is_zero(o[0])
            )
            try:
                with np.errstate(over="raise"):  # Compiled code widens NumPy's narrow integers.
                    plain = [(p, self._position(after), r) for p, after, r in islice(listed, SPOT_CHECKED)]
            except Exception:  # What runs only when compiled has no other meaning.
                continue
            parts = draft.dynamics.probability, draft.dynamics.successor, draft.reward
            compiled = np.column_stack([part[:SPOT_CHECKED] for part in parts])
            slack = 1e-4 * np.abs(compiled).max(axis=0, initial=0) * [1, 0, 1] + [0, 0, 1e-9]  # For single precision.
            if len(plain) != len(compiled) or not (np.abs(compiled - np.reshape(plain, (-1, 3))) <= slack).all():
                raise ModelError(f"state {state!r}: {_UNSTEADY}")

    def _position(self, state: Any) -> int:
        position = self.states.find(int(state) if self._is_single else tuple(map(int, state)))
        return NONE if position is None else position

    def _refuse(self, position: int, otherwise: str) -> NoReturn:
        """Go through a faulty state again as plain Python, to find what is wrong."""
        state = self.states[position]
        where, cause = f"state {state!r}", None
        try:
            for action in self._actions(state):
                where = f"state {state!r}, action {action}"
                if cause := self._fault([o for o in self._outcomes(state, int(action)) if not is_zero(o[0])]):
                    break
        except Exception as error:
            raise ModelError(f"{where}: the rule raised {type(error).__name__}: {error}") from error
        raise ModelError(f"{where}: {cause}" if cause else f"state {state!r}: {otherwise}")

    def _fault(self, outcomes: list[tuple[Any, Any, Any]]) -> str | None:
        for probability, successor, reward in outcomes:
            parts = tuple(map(int, [successor] if self._is_single else successor))
            shown = parts[0] if self._is_single else parts
            for part, (name, allowed) in zip(parts, self._ranges.items(), strict=True):
                if part not in allowed:
                    outside = f"{name} is {part}, outside {allowed}"
                    return f"the next state {shown} leaves the ranges: {outside}. Cap it, or widen the range."
            if not 0 <= probability < np.inf:
                return f"the probability of moving to {shown} is {probability}. It must be from 0 to 1."
            if not abs(reward) <= LARGEST_REWARD:
                return f"the reward is {reward}. It must be finite; to forbid an action, leave it out."
        if not sum_is_near_one(total := sum(float(outcome[0]) for outcome in outcomes), len(outcomes)):
            return f"the probabilities sum to {total:.12g}, not 1. Correct them, or add the missing outcome."
        return None


def _plain(function: Any) -> Any:
    return getattr(function, "py_func", function)


def _checked(ranges: Any) -> dict[str, range]:
    named = {"the state": ranges} if isinstance(ranges, range) else ranges
    if not (isinstance(named, Mapping) and named):
        raise ModelError(f"ranges is {ranges!r}. Give a range, or one for each variable: {{'stock': range(10)}}.")
    for name, allowed in named.items():
        if not (isinstance(allowed, range) and allowed and allowed.step == 1):
            raise ModelError(f"The range of {name} is {allowed!r}. It must be a range with a step of 1, and not empty.")
    if (count := prod(allowed.stop - allowed.start for allowed in named.values())) >= NONE:
        raise ModelError(f"The ranges make {count:,} states; at most {NONE - 1:,} fit.")
    return dict(named)


def _room(size: int) -> Room:
    """This thread's arrays for a block, which are kept because fresh memory is slow."""
    room: Room | None = getattr(_scratch, "room", None)
    if room is None or len(room.action) != size:
        first_pair, first_outcome = np.zeros((2, size + 1), np.uint32)
        outcomes = np.empty(size, np.uint32), np.empty(size), np.empty(size)
        room = _scratch.room = Room(first_pair, np.empty(size, np.int64), first_outcome, *outcomes)
    return room
