"""Rust's (1987) bus engine inside a likelihood loop: new costs and a solve, beside Newton's method by hand.

Each side starts from zeros ("cold") or from its answer for the costs before ("warm"). The peers keep their matrices
between solves, and stop as soon as the residual is below 1e-10, which is looser than mdpkit's own rule.
"""

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dgesv
from scipy.sparse.linalg import splu, spsolve

import mdpkit as mk
from benchmarks import harness

DISCOUNT, RESIDUAL = 0.9999, 1e-10
MILEAGE = np.array([0.3919, 0.5953, 0.0128])
"""The chances of moving on by 0, 1 and 2 states in a month. These and the costs are Rust's estimates for group 4."""
REPLACEMENT, UPKEEP = 10.075, 2.293


def keeping(n):
    """The transitions if the engine is kept. Those of a new engine are the first row."""
    states = np.arange(n).repeat(len(MILEAGE))
    successors = np.minimum(states + np.tile(np.arange(len(MILEAGE)), n), n - 1)
    return sparse.csr_array((np.tile(MILEAGE, n), (states, successors)), (n, n))


def trials(n, count):
    """Rewards for keeping and for replacing, with costs that move by about 1% from each trial to the next."""
    factors = np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, (count, 2)), axis=0))
    return [np.column_stack([-0.09 * UPKEEP * a * np.arange(n) / n, np.full(n, -REPLACEMENT * b)]) for a, b in factors]


def ours(keep):
    n = keep.shape[0]
    model = mk.MDP.from_arrays([keep, keep[np.zeros(n, int)]], np.zeros((n, 2)), layout="action,state,next")
    objective = mk.Discounted(DISCOUNT, temperature=1)
    return lambda rewards, before: mk.solve(model.replace(rewards=rewards), objective, warm_start=before)


def newton(keep, linear_solve):
    """`linear_solve(chances of keeping, residual)` gives the correction."""

    def solve(rewards, before):
        values = np.zeros(len(rewards)) if before is None else before
        while True:
            ahead = DISCOUNT * (keep @ values)
            kept = rewards[:, 0] + ahead
            backed_up = np.logaddexp(kept, rewards[:, 1] + ahead[0])
            residual = backed_up - values
            if np.abs(residual).max() < RESIDUAL:
                return backed_up
            values = values + linear_solve(np.exp(kept - backed_up), residual)

    return solve


def dense(keep):
    keep = np.asfortranarray(keep.toarray())
    negated, diagonal, reach = -DISCOUNT * keep, np.arange(len(keep)), len(MILEAGE)

    def linear_solve(chances, residual):
        system = chances[:, None] * negated
        system[:, :reach] += (1 - chances)[:, None] * negated[0, :reach]
        system[diagonal, diagonal] += 1
        return dgesv(system, residual, overwrite_a=True)[2]

    return newton(keep, linear_solve)


def plain_sparse(keep):
    """As it is mostly written."""
    renew, identity = keep[np.zeros(keep.shape[0], int)], sparse.eye_array(keep.shape[0], format="csr")

    def linear_solve(chances, residual):
        chain = sparse.diags_array(chances) @ keep + sparse.diags_array(1 - chances) @ renew
        return spsolve(sparse.csc_array(identity - DISCOUNT * chain), residual)

    return newton(keep, linear_solve)


def tuned_sparse(keep):
    """The pattern is built once. With the states reversed, the columns of a new engine come last and fill nothing."""
    n, back = keep.shape[0], slice(None, None, -1)
    parts = [sparse.csc_array(part[back, back]) for part in (sparse.eye_array(n).tocsr(), keep, keep[np.zeros(n, int)])]
    system = sparse.csc_array(sum(parts))
    rows, columns = system.indices, np.arange(n).repeat(np.diff(system.indptr))
    identity, kept, renewed = (part[rows, columns] for part in parts)
    constant, slope = identity - DISCOUNT * renewed, DISCOUNT * (renewed - kept)

    def linear_solve(chances, residual):
        system.data = constant + chances[back][rows] * slope
        factor = splu(system, permc_spec="NATURAL", diag_pivot_thresh=0, relax=1, panel_size=1)
        return factor.solve(residual[back])[back]

    return newton(keep, linear_solve)


def seconds_each(solve, rewards, *, warm):
    first = solve(rewards[0], None)

    def loop():
        found = first
        for each in rewards[1:]:
            found = solve(each, found if warm else None)
        return found

    seconds, found = harness.best_time(loop, 15, within=2)
    return seconds / (len(rewards) - 1), found


def main():
    harness.print_header(["numpy", "scipy"], ["states", "start", "mdpkit ms", "peer", "its ms", "ratio"])
    for n, count in (90, 30), (1000, 10), (10_000, 4):
        keep, rewards = keeping(n), trials(n, count)
        peers = {"SciPy, spsolve": plain_sparse(keep), "SciPy, tuned splu": tuned_sparse(keep)}
        if n < 1000:
            peers["NumPy and LAPACK"] = dense(keep)
        for start in "cold", "warm":
            mine, solution = seconds_each(ours(keep), rewards, warm=start == "warm")
            timed = {name: seconds_each(peer, rewards, warm=start == "warm") for name, peer in peers.items()}
            assert all(np.allclose(values, solution.values, rtol=1e-8) for _, values in timed.values())
            for name, (theirs, _) in timed.items():
                harness.print_row(n, start, 1e3 * mine, name, 1e3 * theirs, f"{theirs / mine:.2f}x")


if __name__ == "__main__":
    main()
