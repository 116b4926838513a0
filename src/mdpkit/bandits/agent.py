"""Run a strategy for real."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import PCG64, Generator

from mdpkit.bandits import catalogue, state
from mdpkit.bandits.decision import MOST_SAMPLES, SAMPLES, Decision
from mdpkit.bandits.roster import Roster, listed
from mdpkit.bandits.state import Name, Pending
from mdpkit.bandits.strategy import A_STRATEGY, Strategy
from mdpkit.support.checks import ANY, interval, number, require, whole
from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike, replacing
from mdpkit.support.wording import counted, html_table

if TYPE_CHECKING:
    from mdpkit.bandits.logs import Log


class Agent:
    """Chooses among named arms, and learns from rewards that may come late and in any order.

    Names are strings or integers. Threads may share an agent. A call that is refused changes nothing.
    """

    def __init__(
        self,
        strategy: Strategy,
        arms: Iterable[Name],
        *,
        seed: int | None = None,
        reward_range: tuple[float, float] = ANY,
    ) -> None:
        require(isinstance(strategy, Strategy), strategy, A_STRATEGY)
        self.strategy = strategy
        lows, highs = zip(interval("reward_range", reward_range), strategy.reward_range, ANY, strict=True)
        self.reward_range = float(max(lows)), float(min(highs))
        if not max(lows) <= min(highs):
            raise ModelError(f"The reward range {tuple(reward_range)} holds no reward that the strategy can take.")
        self._rng = Generator(PCG64(None if seed is None else whole("seed", seed, 0)))
        self._draws: list[float] = []  # NumPy makes 32 nearly as fast as one.
        self._roster = Roster()
        self._decisions = 0
        self._pending: dict[int, Pending] = {}
        self._recent: dict[int, Pending] = {}  # Those of the pending decisions that no reward has overtaken.
        self._lock, self._saving = Lock(), Lock()
        for name in listed(arms):
            self._roster.add(name, strategy.initial_value)

    def choose(self, available: Iterable[Name] | None = None) -> Decision:
        """Decide among all arms, or among those `available` now."""
        offered = None if available is None else listed(available)
        self._lock.acquire()  # Here and in `update`, `with` would add a tenth to the time.
        try:
            roster = self._roster
            arms, names = (roster.arms, roster.names) if offered is None and roster.names else roster.among(offered)
            if not self._draws:
                self._draws = self._rng.random(32).tolist()
            draw = self._draws.pop()
            position, probability = self.strategy.choose(arms, draw, self._rng)
            name = names[position]
            basis = None
            if not probability >= 0.0:
                basis = self.strategy, position, draw, arms[0][:], arms[1][:], arms[2][:], arms[3][:]
            roster.arms.pulls[roster.positions[name]] += 1.0
            self._decisions = key = self._decisions + 1
            self._pending[key] = self._recent[key] = Pending(key, name, offered and names)
        finally:
            self._lock.release()
        return Decision(key, name, probability, basis)

    def update(self, decision: Decision | int, reward: float) -> None:
        """Report the reward of a decision, given by itself or by its id."""
        low, high = self.reward_range
        if type(reward) is not float or not low <= reward <= high:
            reward = number("The reward", reward, self.reward_range)
        self._lock.acquire()
        try:
            pending = self._close(decision)
            if pending.arm is None:
                return
            for other in self._recent.values():
                self._teach(self.strategy.forget, other)
                other.overtaken = True
            self._recent.clear()
            if not pending.overtaken:
                self._teach(self.strategy.forget, pending)
            self._roster.arms.counts[self._roster.positions[pending.arm]] += 1.0
            self._teach(self.strategy.learn, pending, reward)
            if pending.overtaken or self._pending:
                self.strategy.reconcile(self._roster.arms)
        finally:
            self._lock.release()

    def cancel(self, decision: Decision | int) -> None:
        """Withdraw a decision that was never carried out. One that earned nothing needs `update` with 0 instead."""
        with self._lock:
            if (name := self._close(decision).arm) is not None:
                self._roster.arms.pulls[self._roster.positions[name]] -= 1.0

    def warm_start(self, log: Iterable[tuple[Name, float]] | Log) -> None:
        """Learn from earlier pairs of arm and reward, oldest first, or from what `read_log` returns."""
        pairs: Any = (
            zip(log.arms, log.rewards, strict=True) if hasattr(log, "arms") and hasattr(log, "rewards") else log
        )
        require(not isinstance(pairs, Mapping), pairs, "a list of pairs of arm and reward")
        rows = [(name, number(f"The reward of {name!r}", reward, self.reward_range)) for name, reward in pairs]
        with self._lock:
            located = [(self._roster.position(name), reward) for name, reward in rows]
            arms = self._roster.arms
            for position, reward in located:
                arms.counts[position] += 1.0
                arms.pulls[position] += 1.0
                self.strategy.forget(arms, position)
                self.strategy.learn(arms, position, reward)
            self.strategy.reconcile(arms)

    def add_arm(self, name: Name) -> None:
        with self._lock:
            self._roster.add(name, self.strategy.initial_value)

    def retire_arm(self, name: Name) -> None:
        """Forget an arm. Rewards that are still on their way to it will be accepted, and dropped."""
        with self._lock:
            self._roster.remove(name)
            for pending in self._pending.values():
                if pending.arm == name:
                    pending.arm = None

    def probabilities(self, available: Iterable[Name] | None = None, *, samples: int = SAMPLES) -> dict[Name, float]:
        """Each arm's chance of being chosen next: exact, or for Thompson sampling its share of `samples` draws."""
        offered = None if available is None else listed(available)
        with self._lock:
            arms, names = self._roster.among(offered)
        chances = self.strategy.probabilities(
            arms, whole("samples", samples, most=MOST_SAMPLES), np.random.default_rng(self._decisions)
        )
        return dict(zip(names, map(float, chances), strict=True))

    @property
    def arms(self) -> list[Name]:
        return list(self._roster.names)

    @property
    def estimates(self) -> dict[Name, float]:
        """Each arm's estimated mean reward."""
        with self._lock:
            return dict(zip(self._roster.names, self._roster.arms.values, strict=True))

    @property
    def counts(self) -> dict[Name, int]:
        """How many rewards each arm has received."""
        with self._lock:
            return dict(zip(self._roster.names, map(int, self._roster.arms.counts), strict=True))

    @property
    def pending(self) -> dict[int, Name]:
        """The arm of each decision whose reward is awaited, by id."""
        with self._lock:
            return {key: pending.arm for key, pending in self._pending.items() if pending.arm is not None}

    def __repr__(self) -> str:
        return f"<Agent {self.strategy!r}: {counted(len(self.arms), 'arm')}, {counted(self._decisions, 'decision')}>"

    def _repr_html_(self) -> str:
        with self._lock:
            rows = list(zip(self._roster.names, *self._roster.arms[:2], strict=True))
        return html_table(repr(self), ["arm", "estimate", "count"], rows)

    def _close(self, decision: Decision | int) -> Pending:
        key = decision.id if type(decision) is Decision else whole("The decision (or its id)", decision)
        if (pending := self._pending.get(key)) is None:
            cause = "has not been made" if key > self._decisions else "already has its reward, or was cancelled"
            raise ModelError(f"Decision {key} {cause}.")
        if type(decision) is Decision and pending.arm != decision.arm and pending.arm is not None:
            raise ModelError(f"{decision!r} was made by another agent.")
        del self._pending[key]
        self._recent.pop(key, None)
        return pending

    def _teach(self, method: Callable[..., None], pending: Pending, *arguments: float) -> None:
        """Call a method of the strategy for a decision's arm, among the arms that were available to it."""
        if pending.arm is None:
            return
        arms, position = self._roster.arms, self._roster.positions[pending.arm]
        if pending.available is None:
            method(arms, position, *arguments)
        else:
            positions = self._roster.remaining(pending.available)
            method(part := arms.take(positions), positions.index(position), *arguments)
            arms.put(positions, part)

    def save(self, path: PathLike) -> None:
        """Write the whole state as JSON. If the process dies meanwhile, the file stays as it was."""
        with self._saving:  # Of two threads, the one with the later state must be the last to write.
            text = self.__getstate__()[0]
            with replacing(path) as file:
                file.write(text)

    @classmethod
    def load(cls, path: PathLike, *, custom: type[Strategy] | None = None) -> Agent:
        """Continue where a saved agent stopped. If its strategy is one of your own, give the class as `custom`."""
        agent = cls.__new__(cls)
        try:
            agent.__setstate__((Path(path).read_bytes(), custom))
        except (ValueError, TypeError) as error:  # A TypeError comes from a custom class with other settings.
            raise ModelError(f"{path} cannot be loaded as an agent. {error}") from None
        return agent

    @classmethod
    @contextmanager
    def editing(cls, path: PathLike, *, custom: type[Strategy] | None = None) -> Iterator[Agent]:
        """Load an agent, and save it if the block ends well. Other processes that edit the file wait their turn."""
        Path(path).open().close()  # A mistyped name should leave no lock file behind.
        with state.locked(path):
            agent = cls.load(path, custom=custom)
            yield agent
            agent.save(path)

    def __getstate__(self) -> tuple[bytes, type[Strategy]]:
        kind = type(self.strategy)
        with self._lock:
            names, (values, counts, _, memory, _, _) = self._roster.names, self._roster.arms
            saved = state.State(
                state.FORMAT,
                3 if len(self._recent) < len(self._pending) else 1,
                state.SavedStrategy(catalogue.name_of(kind), vars(self.strategy)),
                self.reward_range,
                list(map(state.SavedArm, names, map(float, values), map(int, counts), map(float, memory))),
                self._decisions,
                list(self._pending.values()),
                state.SavedGenerator.of(self._rng.bit_generator.state, self._draws),
            )
            return state.encode(saved), kind

    def __setstate__(self, pickled: tuple[bytes, type[Strategy] | None]) -> None:
        text, custom = pickled
        saved = state.decode(text)
        known: catalogue.Catalogue = {**catalogue.BUILT_IN, **({catalogue.name_of(custom): custom} if custom else {})}
        strategy = catalogue.build(saved.strategy.name, saved.strategy.settings, known)
        Agent.__init__(self, strategy, [], reward_range=saved.reward_range)
        self._roster.restore(saved.arms)
        _check_all("estimate", self._roster.names, self._roster.arms.values, strategy.reward_range)
        _check_all("memory", self._roster.names, self._roster.arms.memory, strategy.memory_range)
        for pending in saved.pending:
            self._pending[pending.id] = pending
            if not pending.overtaken:
                self._recent[pending.id] = pending
            if pending.arm is not None:
                self._roster.arms.pulls[self._roster.positions[pending.arm]] += 1.0
        self._decisions, self._draws = saved.decisions, saved.generator.draws
        self._rng.bit_generator.state = saved.generator.numpy_state()


def _check_all(what: str, names: list[Name], numbers: list[float], limits: tuple[float, float]) -> None:
    for extreme in (min(numbers), max(numbers)) if numbers else ():
        number(f"The {what} of {names[numbers.index(extreme)]!r}", extreme, limits)
