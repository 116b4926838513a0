"""Without a discount, sweeps can run for ever or settle on wrong values. The graph tells which, and where."""

from functools import cached_property
from typing import NoReturn

import numpy as np

from mdpkit.model.policy import Policy
from mdpkit.planning.graph.end_components import EndComponents, Graph
from mdpkit.planning.operators.table import q_values
from mdpkit.planning.problem import Problem
from mdpkit.solving import solve
from mdpkit.support.arrays import NONE, Flags, Floats, Indices
from mdpkit.support.errors import ModelError, NotCertified
from mdpkit.textbook.choices import ROUNDING, first_of, greedy
from mdpkit.textbook.task import Task


def idle_states(task: Task, chain: Problem, name: str = "The policy") -> Flags:
    """The states that a policy's `chain` circles for ever at no reward: they are worth 0. Other loops are errors."""
    if task.discount < 1:
        return np.zeros(chain.dynamics.n_states, bool)
    graph = Graph(chain.dynamics)
    loops = graph.end_components(graph.every_pair)
    for state in chain.owner[loops.inside & (chain.reward != 0)][:1]:
        cause = f"{name} never ends from state {task.model.states[state]!r}, so the sum of its rewards never settles."
        raise ModelError(f"{cause} Use a discount below 1, or a policy that ends.")
    return np.not_equal(loops.component, NONE)


class Loops:
    """What a search for the best policy must know of a model's loops. It refuses a search that has no answer."""

    def __init__(self, task: Task) -> None:
        if task.model.costs and not task.objective.minimize:
            raise ModelError("The model holds costs, which must not be maximised. Add minimize=True (--minimize).")
        self._task = task
        self._safe_pairs = self._check_finite() if task.discount == 1 else None

    def starting_policy(self, values: Floats) -> Policy:
        """The greedy policy or, without a discount, one whose values are sure to be finite."""
        if self._safe_pairs is None:
            return greedy(self._task, q_values(self._task.problem, values))
        return Policy.from_pairs(self._task.model.choices, self._safe_pairs)

    def check_settled(self, values: Floats) -> None:
        """A free loop holds on to any value, so Bellman's equation has solutions there that no policy earns."""
        if self._task.discount < 1 or not self._free.number:
            return
        task, free, member = self._task, self._free, self._free.component != NONE
        theta, leaving = task.theta, member.take(task.problem.owner) & ~free.inside
        held, earned = np.full(free.number, -np.inf), np.zeros(free.number)
        np.maximum.at(held, free.component[member], values[member])
        np.maximum.at(earned, free.component[task.problem.owner[leaving]], q_values(task.problem, values)[leaving])
        for loop in np.flatnonzero((held < -theta) | (held > earned * (1 + ROUNDING) + theta))[:1]:
            state = int(np.where(free.component == loop, values, -np.inf).argmax())
            found, true = task.signed(np.array([held[loop], earned[loop]]))
            give_up(
                task,
                f"The sweeps settled on {found:.7g} for state {task.model.states[state]!r}, only because a loop with "
                f"no rewards holds on to any value: staying in it or leaving it is worth {true:.7g} at best. "
                "Use a discount below 1, or mdpkit solve.",
            )

    @cached_property
    def _free(self) -> EndComponents:
        return self._task.graph.end_components(self._task.problem.reward == 0)

    def _check_finite(self) -> Indices:
        """Returns pairs that rest in the free loops, and elsewhere are sure to come to one or to the end."""
        task, graph = self._task, self._task.graph
        resting = task.problem.terminal | (self._free.component != NONE)
        distance, safe = graph.sure_routes(resting)
        for state in np.flatnonzero(distance == NONE)[:1]:
            self._refuse(f"No policy is sure to end from state {task.model.states[state]!r}")
        if (task.problem.reward[graph.endless_pairs(graph.every_pair)] > 0).any():
            for state in np.flatnonzero(np.isinf(solve(task.model, task.objective, rtol=0.5).values))[:1]:
                self._refuse(f"From state {task.model.states[state]!r}, a policy that never ends gains without limit")
        pairs = first_of(task, self._free.inside)
        graph.routes(resting, safe, pairs)
        return pairs

    def _refuse(self, cause: str) -> NoReturn:
        raise ModelError(f"{cause}, so the sweeps would never settle. Use a discount below 1, or mdpkit solve.")


def give_up(task: Task, message: str) -> NoReturn:
    unknown = np.full(len(task.model.states), np.inf)
    raise NotCertified(message, -unknown, unknown)
