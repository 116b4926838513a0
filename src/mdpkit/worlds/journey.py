"""What a solved maze's policy comes to: whether it arrives, by which route, and how surely."""

from typing import cast

import numpy as np

from mdpkit.planning.graph.reachability import reaching
from mdpkit.planning.objectives.horizon import Horizon
from mdpkit.planning.objectives.reach import Reach
from mdpkit.planning.solution import Solution
from mdpkit.solving import evaluate
from mdpkit.support.arrays import NONE, Flags
from mdpkit.worlds.cells import Cells
from mdpkit.worlds.routes import chain_of, route, start_of


class Journey:
    """The goal is the objective's, if it has one, and otherwise the gates. Flags are by state.

    Attributes:
        has_route: Some policy may get from here to the goal.
        cut_off: None can, though the cell is not a pit.
        stays_away: Some policy may, but this one never does.
    """

    def __init__(self, solution: Solution) -> None:
        model, objective = solution.model, solution.objective
        self._model, self._policy = model, solution.to_policy()
        self.cells, self.start = cast("Cells", model.states), start_of(model)
        self._goal = getattr(objective, "goal" if isinstance(objective, Reach) else "until", None) or "gate"
        self.goal_name = "gate" if self._goal == "gate" else "goal"
        self.depends_on_step = isinstance(objective, Horizon)

        goal, self._chain = model.members(self._goal), chain_of(model, self._policy)
        arrives = reaching(self._chain, goal)
        moving = model.acting
        self.has_route: Flags = arrives if arrives[moving].all() else reaching(model.dynamics, goal)
        self.cut_off = moving & ~self.has_route
        self.stays_away = self.has_route & ~arrives & (not self.depends_on_step)
        self.route = None
        if self.start is not None and not self.depends_on_step:
            self.route = route(model, self._policy, self.start, self._goal)

    def may_fall(self) -> bool:
        return bool(reaching(self._chain, self._model.members("pit"))[self.cells.index(self.start)])

    def chances(self) -> dict[str, float]:
        """With slip, the probabilities of arriving, of stopping elsewhere and of never ending, from the start."""
        if self._chain.longest_row() == 1:
            return {}
        goal, stopped = self._model.members(self._goal), self._policy.rule().action == NONE
        other = "pit" if self.goal_name == "gate" else "stopping elsewhere"
        ends = {self.goal_name: goal, other: stopped & ~goal, "never ending": ~reaching(self._chain, stopped)}
        possible = {name: end for name, end in ends.items() if reaching(self._chain, end)[self.cells.index(self.start)]}
        if len(possible) == 1:
            return dict.fromkeys(possible, 1.0)
        return {name: self._chance(end) for name, end in possible.items()}

    def _chance(self, end: Flags) -> float:
        """Strictly between 0 and 1, as it is known to be."""
        stop = Reach(self.cells[end], avoid=self.cells[(self._policy.rule().action == NONE) & ~end])
        return float(np.clip(evaluate(self._model, self._policy, stop, atol=1e-7).start_value, 1e-9, 1 - 1e-9))
