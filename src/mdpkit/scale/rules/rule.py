"""A user's compiled functions, and the rows that they generate."""

import threading
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NoReturn

import numba
import numpy as np

from mdpkit.model.draft import LARGEST_REWARD
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.rows import average_rows, is_zero, normalise_rows, sum_is_near_one
from mdpkit.model.timing import time_of
from mdpkit.scale.blocks import CHUNK, Block
from mdpkit.scale.rules.loops import Room, Wanted, coded, generate_loop, sweep_loop
from mdpkit.scale.rules.space import Ranges, Space
from mdpkit.scale.rules.translation import Translator
from mdpkit.scale.survey import Survey, survey_block
from mdpkit.support.arrays import NONE
from mdpkit.support.errors import ModelError

MOST_OUTCOMES = 64 * CHUNK
"""Of one state. A rule that yields more is taken to be endless."""

SPOT_CHECKED = 1000
"""The most outcomes of one state that are worked out again in plain Python."""

UNSTEADY = (
    "the rule gives other outcomes when it is compiled than as plain Python. If it draws random numbers, yield every "
    "outcome with its probability instead. Compiled integers have 64 bits and 2 ** -1 is 0, so write 2.0 there."
)

_scratch = threading.local()


class Rule:
    """The `actions` and `outcomes` that a user wrote. The `reward` of its blocks has a line for each of `headings`.

    Args:
        actions: As for `MDP.from_rule`.
        outcomes: Likewise.
        ranges: Those of the states.
        headings: The names of an outcome's amounts.
        rates: Whether outcomes have rates in place of probabilities.
        target: Where the outcomes lead, if not to those same states.
    """

    place = "state {state!r}, action {action}"
    leaving = "the next state {successor} leaves the ranges: {excess}. Cap it, or widen the range."

    def __init__(
        self,
        actions: Callable[..., Any],
        outcomes: Callable[..., Any],
        ranges: Ranges | Space,
        headings: tuple[str, ...] = ("reward",),
        *,
        rates: bool = False,
        target: Space | None = None,
    ) -> None:
        self.space = ranges if isinstance(ranges, Space) else Space(ranges)
        self.states, self.target = self.space.labels, target or self.space
        self.headings, self.time = headings, time_of(headings, rates=rates)
        self._actions, self._outcomes = _plain(actions), _plain(outcomes)
        translator = Translator(
            self.space.variables, self.target.variables, headings, "rate" if rates else "probability"
        )
        compiled_actions, self.lists_ranges = translator.actions(self._actions)
        self.coded = coded(compiled_actions, self._compiled_outcomes(translator), self.space, self.target)
        self.arrays = translator.arrays
        self._generate = generate_loop(self.coded, len(headings), keeps_zeros=rates)
        self.sweep_loop = sweep_loop(self.coded, len(headings))

    def __getstate__(self) -> dict[str, Any]:
        """Numba pickles the functions that it wraps by value, so lambdas and local functions can go too."""
        return vars(self) | {"_actions": numba.njit(self._actions), "_outcomes": numba.njit(self._outcomes)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _actions=_plain(state["_actions"]), _outcomes=_plain(state["_outcomes"]))

    def drafts(self, states: range, wanted: Wanted | None = None) -> Iterator[Block]:
        """Like `blocks`, but as the rule gives them: unchecked, and with amounts for each outcome."""
        size, current = 2 * CHUNK, np.array([states.start])
        while states:
            room = _room(size, len(self.headings))
            try:
                done = self._generate(states.start, min(len(states), size), room, current, wanted)
            except Exception as error:
                self.refuse(int(current[0]), f"the rule raised {error!r}.")
            if done:
                pairs = int(room.first_pair[done])
                first_outcome, end = room.first_outcome[: pairs + 1], room.first_outcome[pairs]
                outcomes = first_outcome, room.successor[:end], room.probability[:end]
                dynamics = Dynamics(room.first_pair[: done + 1], np.arange(pairs, dtype=np.uint32), *outcomes)
                yield Block(states[:done], dynamics, room.reward[: len(self.headings), :end], room.action[:pairs])
            elif (size := 2 * size) > MOST_OUTCOMES:
                many = f"has over {MOST_OUTCOMES:,} outcomes. See that the rule's loops end."
                raise ModelError(f"State {self.states[states.start]!r} {many}")
            states = states[done:]

    def blocks(self, states: range, wanted: Wanted | None = None) -> Iterator[Block]:
        """Checked and normalised rows that cover `states`: all, or those of the `wanted` pairs."""
        return map(self.checked, self.drafts(states, wanted))

    def inspect(self, states: range, wanted: Wanted | None = None) -> Iterator[tuple[Block, Survey]]:
        """Those blocks, each with its survey."""
        for draft in self.drafts(states, wanted):
            block = self.checked(draft)
            changes = draft.reward[:, 1:] != draft.reward[:, :-1]
            changes[:, draft.dynamics.first_outcome[1:-1] - 1] = False
            yield block, survey_block(block, self.states, changes.any(axis=1))

    def checked(self, draft: Block) -> Block:
        """Normalise the rows where they lie, and average the amounts, just as for a stored model."""
        _, _, first_outcome, successor, probability, _ = draft.dynamics
        pairs, n_states = len(draft.action), len(self.target.labels)
        means = np.empty((len(self.headings), pairs))
        for given, mean in zip(draft.reward, means, strict=True):
            average_rows(0, pairs, first_outcome, probability, given, mean)
        if self.time == "rates":  # The rates themselves are checked as they are stored.
            are_sound = bool(successor.max(initial=0) < n_states and np.diff(first_outcome).all())
        else:
            rows = first_outcome, successor, probability, n_states, False
            are_sound = normalise_rows(0, pairs, *rows, successor, probability)[0] == NONE
        if not (
            are_sound
            and -LARGEST_REWARD <= draft.reward.min(initial=0) <= draft.reward.max(initial=0) <= LARGEST_REWARD
        ):
            self.refuse_block(draft)
        return draft._replace(reward=means)

    def require_as_written(self, positions: Any = None) -> None:
        """Spot-check against plain Python. Sound rows may still be random, or come of arithmetic that differs."""
        positions = range(len(self.states)) if positions is None else positions
        for at in np.unique(np.linspace(0, len(positions) - 1, 32).astype(int)).tolist():
            position = int(positions[at])
            state, draft = self.states[position], next(self.drafts(range(position, position + 1)))
            listed = (outcome for action in self._actions(state) for outcome in self._kept(state, int(action)))
            try:
                with np.errstate(over="raise"):  # Compiled code widens NumPy's narrow integers.
                    plain = [(p, self.target.position(to), *r) for p, to, r in islice(listed, SPOT_CHECKED)]
            except Exception:  # What runs only when compiled has no other meaning.
                continue
            parts: list[Any] = [draft.dynamics.probability, draft.dynamics.successor, *draft.reward]
            compiled = np.column_stack([part[:SPOT_CHECKED] for part in parts])
            slack = 1e-4 * np.abs(compiled).max(axis=0, initial=0)  # For single precision.
            slack[1], slack[2:] = 0, slack[2:] + 1e-9
            if len(plain) != len(compiled) or not (np.abs(compiled - np.reshape(plain, compiled.shape)) <= slack).all():
                raise ModelError(f"{self._where(state)}: {UNSTEADY}")

    def refuse_block(self, draft: Block) -> NoReturn:
        """Find the first faulty state of a `draft` that has failed a check, and say what is wrong with it."""
        first_pair, _, first_outcome, successor, probability, _ = draft.dynamics
        unsound = (successor >= len(self.target.labels)) | ~(np.abs(draft.reward) <= LARGEST_REWARD).all(axis=0)
        pairs = [*np.searchsorted(first_outcome, np.flatnonzero(unsound)[:1], "right") - 1]
        pairs.extend(np.flatnonzero(np.diff(first_outcome) == 0)[:1])
        if self.time != "rates":
            rows = first_outcome, successor, probability, len(self.target.labels), False
            pairs.append(normalise_rows(0, len(draft.action), *rows, successor, probability)[0])
        self.refuse(draft.states[int(np.searchsorted(first_pair, min(pairs), "right")) - 1], UNSTEADY)

    def refuse(self, position: int, otherwise: str) -> NoReturn:
        """Go through a faulty state again as plain Python, to find what is wrong."""
        state = self.states[position]
        where, cause = self._where(state), None
        try:
            for action in self._actions(state):
                where = self.place.format(state=state, action=action)
                if cause := self._fault(list(self._kept(state, int(action)))):
                    break
        except Exception as error:
            raise ModelError(f"{where}: the rule raised {type(error).__name__}: {error}") from error
        raise ModelError(f"{where}: {cause}" if cause else f"{self._where(state)}: {otherwise}")

    def _compiled_outcomes(self, translator: Translator) -> Any:
        return translator.outcomes(self._outcomes)

    def _listed(self, state: Any, action: int) -> Any:
        return self._outcomes(state, action)

    def _where(self, state: Any) -> str:
        return self.place.partition(",")[0].format(state=state)

    def _kept(self, state: Any, action: int) -> Iterator[tuple[Any, Any, Any]]:
        """As plain Python, the outcomes that a draft has, each with a tuple of amounts."""
        for weight, successor, reward in self._listed(state, action):
            if not is_zero(weight) or self.time == "rates":
                yield weight, state if is_zero(weight) else successor, reward if len(self.headings) > 1 else (reward,)

    def _fault(self, outcomes: list[tuple[Any, Any, Any]]) -> str | None:
        for probability, successor, amounts in outcomes:
            shown = self.target.plain(successor)
            if excess := self.target.excess(successor):
                return self.leaving.format(successor=shown, excess=excess)
            if self.time != "rates" and not 0 <= probability < np.inf:
                return f"the probability of moving to {shown} is {probability}. It must be from 0 to 1."
            for heading, amount in zip(self.headings, amounts, strict=True):
                if not abs(amount) <= LARGEST_REWARD:
                    return f"the {heading} is {amount}. It must be finite; to forbid an action, leave it out."
        if self.time == "rates":
            return None if outcomes else "there are no outcomes. Give it some, or omit it."
        if not sum_is_near_one(total := sum(float(outcome[0]) for outcome in outcomes), len(outcomes)):
            return f"the probabilities sum to {total:.12g}, not 1. Correct them, or add the missing outcome."
        return None


def _plain(function: Any) -> Any:
    return getattr(function, "py_func", function)


def _room(size: int, amounts: int) -> Room:
    """This thread's arrays for a block, which are kept because fresh memory is slow."""
    room: Room | None = getattr(_scratch, "room", None)
    if room is None or len(room.action) != size or len(room.reward) < amounts:
        first_pair, first_outcome = np.zeros((2, size + 1), np.uint32)
        outcomes = np.empty(size, np.uint32), np.empty(size), np.empty((amounts, size))
        room = _scratch.room = Room(first_pair, np.empty(size, np.int64), first_outcome, *outcomes)
    return room
