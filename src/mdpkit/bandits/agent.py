"""Run a strategy for real."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import msgspec
import numpy as np
from numpy.random import PCG64, Generator

from mdpkit.bandits import catalogue, state
from mdpkit.bandits.named_arms import NamedArms, listed
from mdpkit.bandits.state import Name, Pending
from mdpkit.bandits.strategy import A_STRATEGY, Arms, Strategy
from mdpkit.support.checks import ANY, interval, number, require, whole
from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike, replacing
from mdpkit.support.wording import counted, html_table

SAMPLES, MOST_SAMPLES = 10_000, 10**7
"""How many choices are simulated to estimate a probability that has no formula."""


class Decision(msgspec.Struct, frozen=True, gc=False):
    """A chosen `arm`, and the `id` under which the agent awaits its reward."""

    id: int
    arm: Any
    _probability: float
    _basis: Any
    """Where the probability has no formula, what is needed to estimate it later."""

    @property
    def probability(self) -> float:
        """The chance that this arm had. For Thompson sampling it is an estimate, made when it is asked for."""
        if self._basis is None:
            return self._probability
        strategy, position, draw, fields = self._basis
        arms = Arms(*map(list, fields))
        rng = np.random.default_rng(int(draw * 2**53))
        share = strategy.probabilities(arms, SAMPLES, rng)[position]
        return float(share * SAMPLES + 1) / (SAMPLES + 1)  # The real choice is a sample too, so this is never 0.

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        probability = "" if self._basis else f", probability={self._probability:.4g}"
        return f"Decision(id={self.id}, arm={self.arm!r}{probability})"


class Agent:
    """Chooses among named arms, and learns from rewards that may come late and in any order.

    Threads may share an agent. A call that is refused changes nothing.

    Args:
        strategy: The rule for choosing, such as `UCB()`.
        arms: Their names, which are strings or integers.
        seed: The same seed gives the same decisions for the same rewards.
        reward_range: Rewards outside these limits are refused.
    """

    def __init__(
        self, strategy: Strategy, arms: Iterable[Name], *, seed: int | None = None, reward_range: Sequence[float] = ANY
    ) -> None:
        require(isinstance(strategy, Strategy), strategy, A_STRATEGY)
        self.strategy = strategy
        lows, highs = zip(interval("reward_range", reward_range), strategy.reward_range, ANY, strict=True)
        self.reward_range = max(lows), min(highs)
        if max(lows) > min(highs):
            raise ModelError(f"The reward range {tuple(reward_range)} holds no reward that the strategy can take.")
        self._rng = Generator(PCG64(None if seed is None else whole("seed", seed, 0)))
        self._draws: list[float] = []  # NumPy makes 32 nearly as fast as one.
        self._named = NamedArms()
        self._decisions = 0
        self._pending: dict[int, Pending] = {}
        self._overtaken = 0  # The pending decisions up to this id are known to be overtaken.
        self._lock, self._saving = Lock(), Lock()
        for name in listed(arms):
            self._named.add(name, strategy.initial_value)

    def choose(self, available: Iterable[Name] | None = None) -> Decision:
        """Decide among all arms, or among those `available` now."""
        offered = None if available is None else listed(available)
        with self._lock:
            named = self._named
            arms, names = (named.arms, named.names) if offered is None and named.names else named.among(offered)
            if not self._draws:
                self._draws = self._rng.random(32).tolist()
            draw = self._draws.pop()
            position, probability = self.strategy.choose(arms, draw, self._rng)
            name, basis = names[position], None
            if not probability >= 0.0:
                basis = self.strategy, position, draw, [field[:] for field in arms]
            named.arms.pulls[named.positions[name]] += 1.0
            self._decisions = key = self._decisions + 1
            self._pending[key] = Pending(key, name, offered and names)
        return Decision(key, name, probability, basis)

    def update(self, decision: Decision | int, reward: float) -> None:
        """Report the `reward` of a `decision`, given by itself or by its id. If nothing was earned, report 0."""
        low, high = self.reward_range
        if type(reward) is not float or not low <= reward <= high:
            reward = number("The reward", reward, self.reward_range)
        with self._lock:
            pending = self._close(decision)
            if pending.arm is None:
                return
            if self._pending:
                self._overtake()
            arms, position, places = self._arms_of(pending)
            if not pending.overtaken:
                self.strategy.forget(arms, position)
            arms.counts[position] += 1.0
            self.strategy.learn(arms, position, reward)
            if places:
                self._named.arms.put(places, arms)
            if pending.overtaken or self._pending:
                self.strategy.reconcile(self._named.arms)

    def cancel(self, decision: Decision | int) -> None:
        """Withdraw a `decision` that was never carried out. One that earned nothing needs `update` with 0 instead."""
        with self._lock:
            if (name := self._close(decision).arm) is not None:
                self._named.arms.pulls[self._named.positions[name]] -= 1.0

    def warm_start(self, log: Any) -> None:
        """Learn from a `log`: earlier pairs of arm and reward, oldest first, or what `read_log` returns."""
        pairs = zip(log.arms, log.rewards, strict=True) if hasattr(log, "rewards") else log
        require(not isinstance(pairs, Mapping), pairs, "a list of pairs of arm and reward")
        rows = [(name, number(f"The reward of {name!r}", reward, self.reward_range)) for name, reward in pairs]
        with self._lock:
            arms, located = self._named.arms, [(self._named.position(name), reward) for name, reward in rows]
            for position, reward in located:
                arms.counts[position] += 1.0
                arms.pulls[position] += 1.0
                self.strategy.forget(arms, position)
                self.strategy.learn(arms, position, reward)
            self.strategy.reconcile(arms)

    def add_arm(self, name: Name) -> None:
        """Add an arm called `name`, of which nothing is known."""
        with self._lock:
            self._named.add(name, self.strategy.initial_value)

    def retire_arm(self, name: Name) -> None:
        """Forget the arm `name`. Rewards that are still on their way to it will be accepted, and dropped."""
        with self._lock:
            self._named.remove(name)
            for pending in self._pending.values():
                if pending.arm == name:
                    pending.arm = None

    def probabilities(self, available: Iterable[Name] | None = None, *, samples: int = SAMPLES) -> dict[Name, float]:
        """Each arm's chance of being chosen next, which is exact unless it has no formula.

        Args:
            available: The arms to choose among. By default, all.
            samples: How many choices to simulate where there is no formula, as for Thompson sampling.
        """
        offered = None if available is None else listed(available)
        with self._lock:
            arms, names = self._named.among(offered)
        samples = whole("samples", samples, most=MOST_SAMPLES)
        chances = self.strategy.probabilities(arms, samples, np.random.default_rng(self._decisions))
        return dict(zip(names, map(float, chances), strict=True))

    @property
    def arms(self) -> list[Name]:
        """The names of the arms."""
        return list(self._named.names)

    @property
    def estimates(self) -> dict[Name, float]:
        """Each arm's estimated mean reward."""
        with self._lock:
            return dict(zip(self._named.names, self._named.arms.values, strict=True))

    @property
    def counts(self) -> dict[Name, int]:
        """How many rewards each arm has received."""
        with self._lock:
            return dict(zip(self._named.names, map(int, self._named.arms.counts), strict=True))

    @property
    def pending(self) -> dict[int, Name]:
        """The arm of each decision whose reward is awaited, by id."""
        with self._lock:
            return {key: pending.arm for key, pending in self._pending.items() if pending.arm is not None}

    def __repr__(self) -> str:
        return f"<Agent {self.strategy!r}: {counted(len(self.arms), 'arm')}, {counted(self._decisions, 'decision')}>"

    def _repr_html_(self) -> str:
        with self._lock:
            rows = list(zip(self._named.names, self._named.arms.values, self._named.arms.counts, strict=True))
        return html_table(repr(self), ["arm", "estimate", "count"], rows)

    def _close(self, decision: Decision | int) -> Pending:
        key = decision.id if type(decision) is Decision else whole("The decision (or its id)", decision)
        if (pending := self._pending.get(key)) is None:
            cause = "has not been made" if key > self._decisions else "already has its reward, or was cancelled"
            raise ModelError(f"Decision {key} {cause}.")
        if type(decision) is Decision and pending.arm != decision.arm and pending.arm is not None:
            raise ModelError(f"{decision!r} was made by another agent.")
        del self._pending[key]
        return pending

    def _overtake(self) -> None:
        """A reward has come in, so let the strategy forget for each decision that was made since the last one."""
        for key in min(range(self._overtaken + 1, self._decisions + 1), self._pending, key=len):
            if (other := self._pending.get(key)) and other.arm is not None and not other.overtaken:
                arms, position, places = self._arms_of(other)
                self.strategy.forget(arms, position)
                if places:
                    self._named.arms.put(places, arms)
                other.overtaken = True
        self._overtaken = self._decisions

    def _arms_of(self, pending: Any) -> tuple[Arms, int, list[int] | None]:
        """The arms that a decision chose from, and the position of its own. If they are a copy, also their places."""
        arms, positions = self._named.arms, self._named.positions
        if pending.available is None:
            return arms, positions[pending.arm], None
        places = [positions[name] for name in pending.available if name in positions]
        return arms.take(places), places.index(positions[pending.arm]), places

    def save(self, path: PathLike) -> None:
        """Write the whole state to `path` as JSON. If the process dies meanwhile, the file stays as it was."""
        with self._saving:  # Of two threads, the one with the later state must be the last to write.
            text = self.__getstate__()[0]
            with replacing(path) as file:
                file.write(text)

    @classmethod
    def load(cls, path: PathLike, *, custom: type[Strategy] | None = None) -> Agent:
        """Continue where the agent in `path` stopped. If its strategy is your own, give the class as `custom`."""
        agent = cls.__new__(cls)
        try:
            agent.__setstate__((Path(path).read_bytes(), custom))
        except (ValueError, TypeError) as error:  # A TypeError comes from a custom class with other settings.
            raise ModelError(f"{path} cannot be loaded as an agent. {error}") from None
        return agent

    @classmethod
    @contextmanager
    def editing(cls, path: PathLike, *, custom: type[Strategy] | None = None) -> Iterator[Agent]:
        """Load the agent in `path`, and save it if the block ends well. `custom` is as for `load`.

        Other processes that edit the file wait their turn.
        """
        Path(path).open().close()  # A mistyped name should leave no lock file behind.
        with state.locked(path):
            agent = cls.load(path, custom=custom)
            yield agent
            agent.save(path)

    def __getstate__(self) -> tuple[bytes, type[Strategy]]:
        kind = type(self.strategy)
        with self._lock:
            names, (values, counts, _, memory, _, _) = self._named.names, self._named.arms
            saved = state.State(
                state.FORMAT,
                3 if any(pending.overtaken for pending in self._pending.values()) else 1,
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
        for arm in saved.arms:
            estimate = number(f"The estimate of {arm.name!r}", arm.estimate, strategy.reward_range)
            memory = number(f"The memory of {arm.name!r}", arm.memory, strategy.memory_range)
            self._named.add(arm.name, estimate, arm.count, memory)
        for pending in saved.pending:
            self._pending[pending.id] = pending
            if pending.arm is not None:
                self._named.arms.pulls[self._named.positions[pending.arm]] += 1.0
        self._decisions, self._draws = saved.decisions, saved.generator.draws
        self._rng.bit_generator.state = saved.generator.numpy_state()
