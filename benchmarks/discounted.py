"""Discounted solves to a width of 2e-6, beside the best method of QuantEcon, mdpsolver and SciPy."""

import argparse
from functools import partial

import numpy as np

import mdpkit as mk
from benchmarks import applied, hard, harness, peers
from benchmarks.families import FAMILIES, shuffled

WIDTH = 2e-6
GROUPS = {
    "Families": FAMILIES | hard.DISCOUNTED,
    "Applied, tuned to": applied.TUNING,
    "Applied, set aside": applied.SET_ASIDE,
}
MODELS = {name: model for group in GROUPS.values() for name, model in group.items()}


def rivals(pairs, with_mdpsolver):
    found = {
        "SciPy BiCGSTAB": (
            lambda pairs: pairs,
            lambda pairs: pairs,
            partial(peers.krylov_policy_iteration, width=WIDTH),
        )
    }
    for dense in (True, False)[not peers.suits_dense_arrays(pairs) :]:
        for method in ("pi", "mpi") if pairs.transitions.shape[1] < 5000 else ("mpi", "pi"):
            found[f"QuantEcon {method}{' dense' * dense}"] = peers.quantecon(
                lambda model, method=method: model.solve(method, epsilon=WIDTH, max_iter=10**7).v, dense=dense
            )
    for update in ("standard", "gs") * with_mdpsolver:
        found[f"mdpsolver mpi {update}"] = peers.mdpsolver(
            lambda model: model.getValueVector(), algorithm="mpi", update=update, tolerance=WIDTH
        )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=MODELS, help=f"any of {', '.join(MODELS)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--shuffle", action="store_true", help="number the states at random")
    parser.add_argument("--skip-mdpsolver", action="store_true", help="it takes long to load a model")
    options = parser.parse_args()

    columns = "family", "build s", "solve s", "MB", "best peer", "build s", "solve s", "MB", "solve", "build + solve"
    harness.print_header(["quantecon", "mdpsolver"], columns)
    solving, in_all = {}, {}
    for name in options.families:
        small, pairs = FAMILIES["garnet"](0.001), MODELS[name](options.scale, options.seed)
        pairs = shuffled(pairs, options.seed) if options.shuffle else pairs
        ours = harness.measure(peers.ours(mk.Discounted, atol=WIDTH, rtol=0), pairs, pairs)
        limit = 30 * ours.solve + 1
        rival, theirs = harness.fastest(rivals(pairs, not options.skip_mdpsolver), small, pairs, limit)
        if theirs:
            assert np.abs(ours.answer - theirs.answer).max() <= 2 * WIDTH, f"{rival} disagrees on {name}"
        else:
            rival, theirs = "all cut off", harness.Timing(0.0, limit, np.nan, None)
        solving[name] = theirs.solve / ours.solve
        in_all[name] = (theirs.build + theirs.solve) / (ours.build + ours.solve)
        harness.print_row(name, *ours[:3], rival, *theirs[:3], f"{solving[name]:.1f}x", f"{in_all[name]:.1f}x")
    for title, group in GROUPS.items():
        if names := [name for name in group if name in solving]:
            harness.print_summary(f"{title}, solving", [solving[name] for name in names])
            harness.print_summary(f"{title}, building and solving", [in_all[name] for name in names])


if __name__ == "__main__":
    main()
