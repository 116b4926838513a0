"""Solve the perishable inventory with mdpax. `benchmarks.large` runs this file in an environment that has it.

Arguments: life, largest order, largest demand, width, solver, devices, batch size, and a file for the values.
"""

import os
import sys
from time import perf_counter


def main(life, most, max_demand, width, solver, devices, batch, output):
    os.environ |= {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}"}
    import jax
    import numpy as np
    from mdpax import solvers
    from mdpax.problems import DeMoorSingleProductPerishable

    jax.config.update("jax_enable_x64", True)
    started = perf_counter()
    problem = DeMoorSingleProductPerishable(
        max_useful_life=int(life), max_order_quantity=int(most), max_demand=int(max_demand), issue_policy="fifo"
    )
    settings = {"gamma": 0.99, "epsilon": float(width), "max_batch_size": int(batch), "verbose": 0}
    found = getattr(solvers, solver)(problem, **settings).solve(max_iterations=100_000)
    np.savez(output, values=found.values, policy=found.policy[:, 0], seconds=perf_counter() - started)
    print(f"{solver}: {found.info.iteration} iterations, {perf_counter() - started:.1f} s", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
