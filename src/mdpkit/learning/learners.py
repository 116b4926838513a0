"""The learners as users choose them: settings, a rule, and the memory that the rule needs."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mdpkit.learning import rules
from mdpkit.learning.outcome_counts import OutcomeCounts
from mdpkit.learning.q_table import FAINT_HOPE, QTable, Settings, explore
from mdpkit.learning.rollouts import PolicyTable
from mdpkit.learning.samplers.sampler import Sampler
from mdpkit.learning.schedules import Decay, Schedule, curve
from mdpkit.model.policies.forms import policy_to_follow
from mdpkit.model.policies.policy import Policy
from mdpkit.support.arrays import NONE, Floats
from mdpkit.support.checks import ANY, POSITIVE, as_call, number, whole
from mdpkit.support.errors import ModelError

MOST_REHEARSALS = 10**6
LONGEST_TRAJECTORY = 10_000
"""Monte Carlo treats a longer episode as several, each cut short."""


class Beliefs(NamedTuple):
    """What a learner believes, in terms of maximising. NaN stands for no opinion."""

    policy: Policy
    values: Floats
    q: Floats


class Learner:
    """A way to learn. It holds settings only, so one learner can serve any number of runs."""

    _rules: ClassVar[tuple[Callable[..., int], Callable[..., int]]]
    """How to choose, and how to update."""
    predicts: ClassVar[bool] = False
    """Whether it learns the values of a given policy, and not a policy."""
    rehearsals = 0
    """The updates from remembered steps that follow each real one."""
    epsilon: Schedule | None = None
    step_size: Schedule | None = None
    ucb: float | None = None
    _usual_epsilon: ClassVar[Schedule] = 0.0
    _largest_discount: ClassVar[float] = rules.LARGEST_DISCOUNT
    __repr__ = as_call

    def __post_init__(self) -> None:
        if self.ucb is not None and self.epsilon is not None:
            raise ModelError("Choose one way to explore: epsilon or ucb.")
        self._settings(0.0, 1.0, 1.0)
        self._initial_value(1.0)

    def _settings(self, discount: float, horizon: float, caution: float) -> Settings:
        """`horizon` is how many steps ahead have so far mattered, given the discount and how often episodes end.

        `caution` is 1, until `watching` finds chance in the transitions. It then grows with the number of actions.
        """
        epsilon = self._usual_epsilon if self.epsilon is None else self.epsilon
        ucb = 0.0 if self.ucb is None else number("ucb", self.ucb, POSITIVE)
        step_size = self._usual_step_size(horizon) if self.step_size is None else self.step_size
        curves = curve("epsilon", 0 if ucb else epsilon), curve("step_size", step_size)
        return Settings(discount, *curves, ucb, whole("rehearsals", self.rehearsals, 0, MOST_REHEARSALS))

    def _usual_step_size(self, horizon: float) -> Decay:
        """Early targets rest on poor estimates, and must be forgotten as fast as news crosses the horizon."""
        return Decay(1, 0, half_life=4 + horizon)

    def _initial_value(self, sign: float) -> float:
        return 0.0

    def _memory(self, sampler: Sampler, table: QTable) -> Any:
        """What the rule keeps beside the table."""
        return 0

    def _ready(self, sampler: Sampler, table: QTable, memory: Any, settings: Settings, steps: int) -> tuple[Any, int]:
        """The memory with which to go on, and how many of the `steps` to take before asking again."""
        return memory, steps

    def _forbid(self, memory: Any, pair: int) -> None:
        """Note in the memory that a pair is masked."""

    def _beliefs(self, sampler: Sampler, table: QTable, memory: Any, settings: Settings) -> Beliefs:
        greedy = np.where(sampler.choices.acting, table.leader, NONE).astype(np.uint32)
        return Beliefs(Policy.from_pairs(sampler.choices, greedy), np.asarray(table.value), np.asarray(table.q))


@dataclass(frozen=True, kw_only=True, repr=False)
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

    _usual_epsilon = Decay(1, 0.2, half_life=500)

    def _initial_value(self, sign: float) -> float:
        return FAINT_HOPE if self.initial_value is None else sign * number("initial_value", self.initial_value, ANY)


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
    """The target is r + γ · max q(s', ·).

    Args:
        epsilon: The chance of a random action: a number, `Decay` or `Linear`.
        step_size: How far an estimate moves towards each target: a number, `Decay` or `Linear`.
        initial_value: What an untried action is thought to be worth.
        ucb: Explore by UCB with this constant, in place of `epsilon`.
    """

    _rules = explore, rules.q_learning


class DoubleQLearning(OffPolicy):
    """Q-learning without its bias towards noisy actions, at the price of splitting the samples between two tables.

    Args:
        epsilon: The chance of a random action: a number, `Decay` or `Linear`.
        step_size: How far an estimate moves towards each target: a number, `Decay` or `Linear`.
        initial_value: What an untried action is thought to be worth.
        ucb: Explore by UCB with this constant, in place of `epsilon`.
    """

    _rules = explore, rules.double_q_learning

    def _memory(self, sampler: Sampler, table: QTable) -> rules.DoubleQ:
        return rules.DoubleQ(sampler.hold(np.tile(table.q, 2)), sampler.hold(np.zeros(2 * len(table.q))))

    def _forbid(self, memory: Any, pair: int) -> None:
        memory.q[pair] = memory.q[pair + len(memory.q) // 2] = -np.inf


class OnPolicy(Control):
    """Learns the values of its own behaviour, so exploring must fade for those to become the best values."""

    _usual_epsilon = Decay(0.1, 0, half_life=10_000)


class Sarsa(OnPolicy):
    """The target is r + γ · q(s', a'), for the action a' that is taken next.

    Args:
        epsilon: The chance of a random action: a number, `Decay` or `Linear`.
        step_size: How far an estimate moves towards each target: a number, `Decay` or `Linear`.
        initial_value: What an untried action is thought to be worth.
        ucb: Explore by UCB with this constant, in place of `epsilon`.
    """

    _rules = explore, rules.sarsa


class ExpectedSarsa(OnPolicy):
    """The target is r + γ times the mean q of an ε-greedy choice in s'. With `ucb`, it is that of Q-learning.

    Args:
        epsilon: The chance of a random action: a number, `Decay` or `Linear`.
        step_size: How far an estimate moves towards each target: a number, `Decay` or `Linear`.
        initial_value: What an untried action is thought to be worth.
        ucb: Explore by UCB with this constant, in place of `epsilon`.
    """

    _rules = explore, rules.expected_sarsa


class MonteCarlo(Control):
    """First-visit Monte Carlo control: the target is the return that followed, completed by q if it was cut short.

    Args:
        epsilon: The chance of a random action: a number, `Decay` or `Linear`.
        step_size: How far an estimate moves towards each target: a number, `Decay` or `Linear`.
        initial_value: What an untried action is thought to be worth.
        ucb: Explore by UCB with this constant, in place of `epsilon`.
    """

    _rules = explore, rules.monte_carlo
    _usual_epsilon = Decay(0.3, 0.05, half_life=1000)

    def _usual_step_size(self, horizon: float) -> Decay:
        """Returns are noisy and want averaging, but those of long-abandoned policies must be forgotten."""
        return Decay(1, 0.002, half_life=3)

    def _memory(self, sampler: Sampler, table: QTable) -> rules.Trajectory:
        return _trajectory(sampler, len(table.q))


def _trajectory(sampler: Sampler, n_pairs: int = 0) -> rules.Trajectory:
    steps = *np.zeros((2, LONGEST_TRAJECTORY), np.uint32), np.zeros(LONGEST_TRAJECTORY)
    return rules.Trajectory(*map(sampler.hold, (*steps, np.zeros(n_pairs, np.int64))))


@dataclass(frozen=True, kw_only=True, repr=False)
class DynaQ(OffPolicy):
    """Q-learning that also learns from remembered steps.

    Args:
        epsilon: The chance of a random action: a number, `Decay` or `Linear`.
        step_size: How far an estimate moves towards each target: a number, `Decay` or `Linear`.
        initial_value: What an untried action is thought to be worth.
        ucb: Explore by UCB with this constant, in place of `epsilon`.
        rehearsals: How many remembered steps follow each real one.
    """

    rehearsals: int = 10

    _rules = explore, rules.dyna_q

    def _memory(self, sampler: Sampler, table: QTable) -> OutcomeCounts:
        return OutcomeCounts.empty(sampler)

    def _ready(self, sampler: Sampler, table: QTable, memory: Any, settings: Settings, steps: int) -> tuple[Any, int]:
        steps = min(steps, 1 + sampler.stride // (10 + settings.rehearsals))
        return memory.with_room(sampler, steps), steps


@dataclass(frozen=True)
class Prediction(Learner):
    """Learns the values of a fixed policy.

    Args:
        policy: In any form that `mdpkit.as_policy` takes.
        step_size: How far an estimate moves towards each target: a number, `Decay` or `Linear`.
    """

    policy: Any = field(repr=False)
    _: KW_ONLY
    step_size: Schedule | None = None

    predicts = True

    def _memory(self, sampler: Sampler, table: QTable) -> rules.Following:
        policy = PolicyTable.of(policy_to_follow(sampler.choices, self.policy), sampler)
        return rules.Following(policy, sampler.hold(np.zeros(len(sampler.ends))), _trajectory(sampler))

    def _beliefs(self, sampler: Sampler, table: QTable, memory: Any, settings: Settings) -> Beliefs:
        values = np.where((np.asarray(memory.updates) == 0) & ~sampler.ends, np.nan, table.value)
        weights = np.zeros(len(table.q))
        weights[memory.policy.pairs] = memory.policy.weights
        return Beliefs(Policy.from_weights(sampler.choices, weights), values, np.full(len(weights), np.nan))


class TDPrediction(Prediction):
    """TD(0): the target is r + γ · v(s').

    Args:
        policy: The policy to follow, in any form that `mdpkit.as_policy` takes.
        step_size: How far an estimate moves towards each target: a number, `Decay` or `Linear`.
    """

    _rules = rules.follow, rules.td_prediction


class MonteCarloPrediction(Prediction):
    """The mean of the returns that followed every visit, each completed by v if it was cut short.

    Args:
        policy: The policy to follow, in any form that `mdpkit.as_policy` takes.
        step_size: How far an estimate moves towards each target: a number, `Decay` or `Linear`.
    """

    _rules = rules.follow, rules.monte_carlo_prediction

    def _usual_step_size(self, horizon: float) -> Decay:
        return Decay(1, 0, half_life=1)


def names_of(learners: list[Learner]) -> list[str]:
    """The kinds of `learners`, with their settings if two of a kind differ."""
    in_full = [repr(each) for each in learners]
    return [type(each).__name__ for each in learners] if len({*map(type, learners)}) == len({*in_full}) else in_full
