"""Bounds on the best long-run reward per step within each end component.

For any h, it lies between the least and the greatest of Th - h there (Odoni, 1969).
"""

from dataclasses import replace

import numpy as np

from mdpkit.planning.certify.advantages import advantages
from mdpkit.planning.monitor import record
from mdpkit.planning.operators.table import myopic_policy
from mdpkit.planning.problem import Answer, Problem
from mdpkit.support.arrays import Floats, Indices


def certify_gains(problem: Problem, firsts: Indices, relative: Floats, *, precisely: bool) -> tuple[Answer, Floats]:
    """Bounds for each component and a policy that earns the lower ones; and a lower bound on each pair's advantage.

    Args:
        problem: End components laid end to end, with only the pairs that stay in theirs.
        firsts: The first state of each.
        relative: Any guess at the relative values h. The answer's `values` are these.
        precisely: Whether to work in doubled precision.
    """
    relative = np.where(np.abs(relative) < 1e280, relative, 0.0)
    least, most = advantages(problem, relative, precisely=precisely)
    policy = myopic_policy(replace(problem, reward=least))
    lower = np.minimum.reduceat(least[policy], firsts)
    upper = np.maximum.reduceat(most, problem.dynamics.first_pair[firsts])
    record("certificate", problem.dynamics.work)
    return Answer(relative, lower, upper, policy), least
