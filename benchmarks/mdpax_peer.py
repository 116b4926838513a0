"""Solve a model with mdpax. `benchmarks.large` runs this file in an environment that has it, and may lack mdpkit.

To the same accuracy, its value iteration beat its policy iteration and its semi-asynchronous method.

Arguments: a file for the results, the number of solves, cpu or gpu, batch size, width, model, and its sizes.
"""

import os
import sys
from time import perf_counter

import jax
import jax.numpy as jnp
import numpy as np


def perishable(most, max_demand):
    from mdpax.problems import DeMoorSingleProductPerishable

    return DeMoorSingleProductPerishable(
        max_useful_life=6, max_order_quantity=most, max_demand=max_demand, issue_policy="fifo"
    )


def queues(room):
    """The model of `benchmarks.queues`."""
    from mdpax.core.problem import Problem

    shape = (room + 1,) * 4

    class Queues(Problem):
        name = "queues"

        def _construct_state_space(self):
            return jnp.asarray(np.indices(shape, np.int32).reshape(4, -1).T)

        def _construct_action_space(self):
            return jnp.arange(4)

        def _construct_random_event_space(self):
            return jnp.arange(6)

        def state_to_index(self, state):
            return jnp.ravel_multi_index(tuple(state), shape, mode="clip")

        def random_event_probability(self, state, action, random_event):
            return jnp.array([0.08, 0.08, 0.28, 0.14, 0.28, 0.14])[random_event[0]]

        def transition(self, state, action, random_event):
            (a, b, c, d), (first, second), event = state, divmod(action[0], 2), random_event[0]
            reward = -(a * np.float64(1) + np.float64(1.5) * b + np.float64(1.2) * c + 2 * d)
            to_b = (event == 2) & (first == 0) & (a > 0) & (b < room)
            to_d = (event == 4) & (second == 1) & (c > 0) & (d < room)
            after = (
                a + ((event == 0) & (a < room)) - to_b,
                b + to_b - ((event == 3) & (second == 0) & (b > 0)),
                c + ((event == 1) & (c < room)) - to_d,
                d + to_d - ((event == 5) & (first == 1) & (d > 0)),
            )
            return jnp.stack(after), reward

    return Queues()


def main(output, solves, device, batch, width, model, *sizes):
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", len(os.sched_getaffinity(0)))
    jax.config.update("jax_enable_x64", True)
    from mdpax import problems, solvers  # noqa: F401  # Imports are not timed.

    assert jax.devices()[0].platform == device, f"JAX has no {device}."
    started = perf_counter()
    problem = {"perishable": perishable, "queues": queues}[model](*map(int, sizes))
    solver = solvers.ValueIteration(problem, gamma=0.99, epsilon=float(width), max_batch_size=int(batch), verbose=0)
    seconds = [perf_counter() - started]
    for again in range(int(solves)):
        if again:
            solver._initialize_solver_state_elements()
        started = perf_counter()
        found = solver.solve(max_iterations=100_000)
        values, policy = np.asarray(found.values), np.asarray(found.policy)[:, 0]
        seconds.append(perf_counter() - started)
    np.savez(output, values=values, policy=policy, seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
