"""The long-run average beside mdpsolver, and a finite horizon beside QuantEcon's backward induction."""

import argparse

import numpy as np

import mdpkit as mk
from benchmarks import harness, peers
from benchmarks.families import FAMILIES, STANDARD

STEPS = 100


def average(name):
    pairs = FAMILIES[name]()
    ours = harness.measure(peers.ours(lambda _: mk.Average()), pairs, pairs)
    rivals = {
        f"mdpsolver {method}": peers.mdpsolver(
            lambda model: model.getPolicy(), algorithm=method, criterion="average", tolerance=1e-6 * abs(ours.answer[0])
        )
        for method in ("mpi", "vi")
    }
    limit = 5 * ours.solve + 3
    rival, theirs = harness.fastest(rivals, FAMILIES["garnet"](0.001), pairs, limit)
    if not theirs:
        return ours.solve, "all cut off", limit
    gain = mk.evaluate(mk.MDP.from_pairs(*pairs[:4]), theirs.answer, mk.Average()).values
    assert np.allclose(gain, ours.answer, rtol=1e-5, atol=0), f"{rival} disagrees on {name}"
    return ours.solve, rival, theirs.solve


def horizon(name):
    from quantecon.markov import backward_induction

    pairs = FAMILIES[name]()
    ours = harness.measure(peers.ours(lambda discount: mk.Horizon(STEPS, discount)), pairs, pairs)
    rivals = {
        "QuantEcon" + " dense" * dense: peers.quantecon(
            lambda m: backward_induction(m, STEPS)[0][0].copy(), dense=dense
        )
        for dense in {False, peers.suits_dense_arrays(pairs)}
    }
    rival, theirs = harness.fastest(rivals, FAMILIES["garnet"](0.001), pairs, 60)
    assert np.allclose(theirs.answer, ours.answer, rtol=1e-9, atol=1e-9), f"{rival} disagrees on {name}"
    return ours.solve, rival, theirs.solve


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of the name of the cases to run")
    only = parser.parse_args().only
    harness.print_header(["quantecon", "mdpsolver"], ["case", "mdpkit s", "best peer", "s", "ratio"])
    cases = [(average, name) for name in ("queue", "inventory", "garnet")] + [(horizon, f.__name__) for f in STANDARD]
    for run, name in cases:
        if only in (case := f"{run.__name__}, {name}"):
            ours, rival, theirs = run(name)
            harness.print_row(case, ours, rival, theirs, f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
