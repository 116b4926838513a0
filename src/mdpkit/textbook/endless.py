"""Without a discount, sweeps can run for ever or settle on wrong values. The graph tells which, and where."""

from functools import cached_property

import numpy as np

from mdpkit.model.policies.policy import Policy
from mdpkit.planning.graph.end_components import EndComponents, Graph
from mdpkit.planning.problem import Problem
from mdpkit.solving import solve
from mdpkit.support.arrays import NONE, Flags, Floats, Indices
from mdpkit.support.errors import ModelError
from mdpkit.textbook.exercise import Exercise
from mdpkit.textbook.greedy import ROUNDING, first_of, greedy


def idle_states(exercise: Exercise, chain: Problem, name: str = "The policy") -> Flags:
    """The states of `exercise` that a policy's `chain` circles for ever at no reward: they are worth 0.

    Any other loop is an error, which calls the policy by `name`.
    """
    if exercise.discount < 1:
        return np.zeros(chain.dynamics.n_states, bool)
    graph = Graph(chain.dynamics)
    loops = graph.end_components(graph.every_pair)
    if (earning := loops.inside & (chain.reward != 0)).any():
        state = chain.owner[earning.argmax()]
        cause = (
            f"{name} never ends from state {exercise.model.states[state]!r}, so the sum of its rewards never settles."
        )
        raise ModelError(f"{cause} Use a discount below 1, or a policy that ends.")
    return np.not_equal(loops.component, NONE)


class FiniteTotals:
    """Refuses a search for the best policy of `exercise` that has no answer, and keeps any other finite."""

    def __init__(self, exercise: Exercise) -> None:
        exercise.objective.require_sense(exercise.model)
        self._exercise = exercise
        self._safe_pairs = self._check_finite() if exercise.discount == 1 else None

    def starting_policy(self, values: Floats) -> Policy:
        """The greedy policy for `values` or, without a discount, one whose values are sure to be finite."""
        if self._safe_pairs is None:
            return greedy(self._exercise, self._exercise.q_of(values))
        return Policy.from_pairs(self._exercise.model.choices, self._safe_pairs)

    def check_settled(self, values: Floats) -> None:
        """Give up if no policy earns `values`, as can happen since a free loop holds on to any value."""
        if self._exercise.discount < 1 or not self._free.number:
            return
        exercise, free, member = self._exercise, self._free, self._free.component != NONE
        theta, leaving = exercise.theta, member.take(exercise.problem.owner) & ~free.inside
        held, earned = np.full(free.number, -np.inf), np.zeros(free.number)
        np.maximum.at(held, free.component[member], values[member])
        np.maximum.at(earned, free.component[exercise.problem.owner[leaving]], exercise.q_of(values)[leaving])
        if (unearned := (held < -theta) | (held > earned * (1 + ROUNDING) + theta)).any():
            loop = unearned.argmax()
            state = int(np.where(free.component == loop, values, -np.inf).argmax())
            found, true = exercise.signed(np.array([held[loop], earned[loop]]))
            exercise.give_up(
                f"The sweeps settled on {found:.7g} for state {exercise.model.states[state]!r}, only because a loop "
                f"with no rewards holds on to any value: staying in it or leaving it is worth {true:.7g} at best. "
                "Use a discount below 1, or solve the model.",
            )

    @cached_property
    def _free(self) -> EndComponents:
        return self._exercise.graph.end_components(self._exercise.problem.reward == 0)

    def _check_finite(self) -> Indices:
        """Returns pairs that rest in the free loops, and elsewhere are sure to come to one or to the end."""
        exercise, graph = self._exercise, self._exercise.graph
        resting = exercise.problem.terminal | (self._free.component != NONE)
        distance, safe = graph.sure_routes(resting)
        self._refuse(distance == NONE, "No policy is sure to end from state {!r}")
        if (exercise.problem.reward[graph.endless_pairs(graph.every_pair)] > 0).any():
            infinite = np.isinf(solve(exercise.model, exercise.objective, rtol=0.5).values)
            self._refuse(infinite, "From state {!r}, a policy that never ends gains without limit")
        pairs = first_of(exercise, self._free.inside)
        graph.routes(resting, safe, pairs)
        return pairs

    def _refuse(self, states: Flags, cause: str) -> None:
        if states.any():
            cause = cause.format(self._exercise.model.states[states.argmax()])
            raise ModelError(f"{cause}, so the sweeps would never settle. Use a discount below 1, or solve the model.")
