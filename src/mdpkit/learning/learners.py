"""The learners as users choose them: settings, a rule, and the memory that the rule needs."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mdpkit.learning import rules
from mdpkit.learning.episodes import playbook
from mdpkit.learning.schedules import Decay, Schedule, curve
from mdpkit.learning.table import TRACE, Settings, Table, explore
from mdpkit.learning.tally import Tally
from mdpkit.learning.world import World
from mdpkit.model.policy import Policy
from mdpkit.model.policy_forms import policy_to_follow
from mdpkit.support.arrays import NONE, Floats
from mdpkit.support.checks import ANY, POSITIVE, as_call, number, whole
from mdpkit.support.errors import ModelError

LONGEST_TRAIL = 10_000
"""Monte Carlo treats a longer episode as several, each cut short."""


class Estimate(NamedTuple):
    """What a learner believes, in terms of maximising. NaN stands for no opinion."""

    policy: Policy
    values: Floats
    q: Floats


class Learner:
    """A way to learn. It holds settings only, so one learner can serve any number of runs."""

    _rules: ClassVar[tuple[Callable[..., int], Callable[..., int]]]
    """How to choose, and how to update."""
    rehearsals = 0
    """The updates from remembered steps that follow each real one."""

    def _settings(self, discount: float, horizon: float, caution: float) -> Settings:
        """`horizon` is how many steps ahead have so far mattered, given the discount and how often episodes end.

        `caution` is 1, until `watching` finds chance in the transitions. It then grows with the number of actions.
        """
        return Settings(discount, curve("epsilon", 0), curve("step_size", 0), 0.0)

    def _usual_step_size(self, horizon: float) -> Decay:
        """Early targets rest on poor estimates, and must be forgotten as fast as news crosses the horizon."""
        return Decay(1, 0, half_life=4 + horizon)

    def _initial_value(self, sign: float) -> float:
        return 0.0

    def _memory(self, world: World, table: Table) -> Any:
        """What the rule keeps beside the table."""
        return 0

    def _ready(self, world: World, table: Table, own: Any, settings: Settings, steps: int) -> tuple[Any, int]:
        """The memory with which to go on, and how many of the `steps` to take before asking again."""
        return own, steps

    def _forbid(self, own: Any, pair: int) -> None:
        """Note in the memory that a pair is masked."""

    def _interrupt(self, own: Any) -> None:
        """Forget whatever awaits the end of an episode that will now never end."""

    def _estimate(self, world: World, table: Table, own: Any, settings: Settings) -> Estimate:
        greedy = np.where(world.layout.acting, table.leader, NONE).astype(np.uint32)
        return Estimate(Policy.from_pairs(world.layout.choices, greedy), np.asarray(table.value), np.asarray(table.q))


@dataclass(frozen=True, kw_only=True)
class Control(Learner):
    """Learns a value for each action, without a model. The defaults do not depend on the units of the rewards.

    Args:
        epsilon: The chance of a random action: a number, `Decay` or `Linear`.
        step_size: How far an estimate moves towards each target: a number, `Decay` or `Linear`.
        initial_value: What an untried action is thought to be worth. A hopeful value makes the learner try everything.
        ucb: Choose by the largest q + ucb · sqrt(ln visits / tries), in place of ε-greedy.
    """

    epsilon: Schedule | None = None
    step_size: Schedule | None = None
    initial_value: float | None = None
    ucb: float | None = None

    __repr__ = as_call
    _usual_epsilon: ClassVar[Decay] = Decay(1, 0.2, half_life=500)

    def __post_init__(self) -> None:
        if self.ucb is not None and self.epsilon is not None:
            raise ModelError("Choose one way to explore: epsilon or ucb.")
        self._settings(0.0, 1.0, 1.0)
        self._initial_value(1.0)

    def _settings(self, discount: float, horizon: float, caution: float) -> Settings:
        epsilon = 0.0 if self.ucb else self._usual_epsilon if self.epsilon is None else self.epsilon
        ucb = 0.0 if self.ucb is None else number("ucb", self.ucb, POSITIVE)
        step_size = self._usual_step_size(horizon) if self.step_size is None else self.step_size
        return Settings(discount, curve("epsilon", epsilon), curve("step_size", step_size), ucb)

    def _initial_value(self, sign: float) -> float:
        return TRACE if self.initial_value is None else sign * number("initial_value", self.initial_value, ANY)


class OffPolicy(Control):
    """Learns the values of the best policy, and so is free to explore in any way."""

    def _settings(self, discount: float, horizon: float, caution: float) -> Settings:
        """Without a discount, an overestimate from a lucky sample never fades, so chance calls for smaller steps."""
        settings = super()._settings(discount, horizon, caution)
        if self.step_size is None and self.ucb is None and discount == rules.LARGEST_DISCOUNT:
            careful = Decay(1 / caution, 0, caution * self._usual_step_size(horizon).half_life)
            settings = settings._replace(step_size=curve("step_size", careful), watching=caution == 1)
        return settings._replace(streaks=self.epsilon is None and self.ucb is None)


class QLearning(OffPolicy):
    """The target is r + γ · max q(s', ·)."""

    _rules = explore, rules.q_learning


class DoubleQLearning(OffPolicy):
    """Q-learning without its bias towards noisy actions, at the price of splitting the samples between two tables."""

    _rules = explore, rules.double_q_learning

    def _memory(self, world: World, table: Table) -> rules.Twins:
        return rules.Twins(world.hold(np.tile(table.q, 2)), world.hold(np.zeros(2 * len(table.q))))

    def _forbid(self, own: Any, pair: int) -> None:
        own.q[pair] = own.q[pair + len(own.q) // 2] = -np.inf


class OnPolicy(Control):
    """Learns the values of its own behaviour, so exploring must fade for those to become the best values."""

    _usual_epsilon = Decay(0.1, 0, half_life=10_000)


class Sarsa(OnPolicy):
    """The target is r + γ · q(s', a'), for the action a' that is taken next."""

    _rules = explore, rules.sarsa


class ExpectedSarsa(OnPolicy):
    """The target is r + γ times the mean q of an ε-greedy choice in s'. With `ucb`, it is that of Q-learning."""

    _rules = explore, rules.expected_sarsa


class MonteCarlo(Control):
    """First-visit Monte Carlo control: the target is the return that followed, completed by q if it was cut short."""

    _rules = explore, rules.monte_carlo
    _usual_epsilon = Decay(0.3, 0.05, half_life=1000)

    def _usual_step_size(self, horizon: float) -> Decay:
        """Returns are noisy and want averaging, but those of long-abandoned policies must be forgotten."""
        return Decay(1, 0.002, half_life=3)

    def _memory(self, world: World, table: Table) -> rules.Firsts:
        return rules.Firsts(_trail(world), world.hold(np.zeros(len(table.q), np.int64)))

    def _interrupt(self, own: Any) -> None:
        own.trail.length[0] = 0


def _trail(world: World) -> rules.Trail:
    places = np.zeros((2, LONGEST_TRAIL), np.uint32)
    return rules.Trail(*map(world.hold, (np.zeros(1, np.int64), *places, np.zeros(LONGEST_TRAIL))))


@dataclass(frozen=True, kw_only=True)
class DynaQ(OffPolicy):
    """Q-learning that follows each real step with `rehearsals` updates from remembered ones."""

    rehearsals: int = 10

    __repr__ = as_call
    _rules = explore, rules.dyna_q

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("rehearsals", self.rehearsals, 0, 10**6)

    def _memory(self, world: World, table: Table) -> rules.Replay:
        return rules.Replay(Tally.open(world), int(self.rehearsals))

    def _ready(self, world: World, table: Table, own: Any, settings: Settings, steps: int) -> tuple[Any, int]:
        steps = min(steps, 1 + world.stride // (10 + self.rehearsals))
        return own._replace(tally=own.tally.with_room(world, steps)), steps


@dataclass(frozen=True)
class Prediction(Learner):
    """Learns the values of a fixed `policy`: anything that `evaluate` takes, a function of the state, or "uniform"."""

    policy: Any = field(repr=False)
    _: KW_ONLY
    step_size: Schedule | None = None

    def __post_init__(self) -> None:
        self._settings(0.0, 1.0, 1.0)

    def _settings(self, discount: float, horizon: float, caution: float) -> Settings:
        step_size = self._usual_step_size(horizon) if self.step_size is None else self.step_size
        return Settings(discount, curve("epsilon", 0), curve("step_size", step_size), 0.0)

    def _memory(self, world: World, table: Table) -> rules.Following:
        book = playbook(world, policy_to_follow(world.layout.choices, self.policy))
        return rules.Following(book, world.hold(np.zeros(len(world.ends))), _trail(world))

    def _estimate(self, world: World, table: Table, own: Any, settings: Settings) -> Estimate:
        values = np.where((np.asarray(own.updates) == 0) & ~world.ends, np.nan, table.value)
        weights = np.zeros(len(table.q))
        weights[own.book.pairs] = own.book.weights
        return Estimate(Policy.from_weights(world.layout.choices, weights), values, np.full(len(weights), np.nan))


class TDPrediction(Prediction):
    """TD(0): the target is r + γ · v(s')."""

    _rules = rules.follow, rules.td_prediction


class MonteCarloPrediction(Prediction):
    """The mean of the returns that followed every visit, each completed by v if it was cut short."""

    _rules = rules.follow, rules.monte_carlo_prediction

    def _usual_step_size(self, horizon: float) -> Decay:
        return Decay(1, 0, half_life=1)

    def _interrupt(self, own: Any) -> None:
        own.trail.length[0] = 0
