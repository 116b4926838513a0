"""Every method runs on some model, and leads to the answer that sparse LU gives."""

import numpy as np
import pytest

import mdpkit as mk
from benchmarks.families import shuffled
from mdpkit.support.compiler import running
from tests.planning.reference import assert_true_bounds, build
from tests.planning.samples import SAMPLES

METHODS = {
    "small": {"dense policy iteration"},
    "garnet": {"policy improvement", "Jacobi sweeps"},
    "dense": {"Jacobi sweeps"},
    "shared rows": {"BiCGSTAB"},
    "quantities": {"climbing"},
    "leaking": {"extrapolation"},
    "acyclic": {"sweep in topological order"},
    "maze": {"ordering by value", "renumbering", "Gauss–Seidel sweeps", "steering"},
    "queue": {"BiCGSTAB"},
    "clusters": {"incomplete elimination"},
    "floor": {"scouting"},
    "roads": {"Dijkstra's algorithm"},
    "corridor": {"strong components", "elimination"},
    "acyclic total": {"sweep in topological order"},
    "cube total": {"ordering by value", "BiCGSTAB"},
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", SAMPLES)
def test_each_method_agrees_with_sparse_lu(name, seed):
    model = SAMPLES[name](seed)
    solution = mk.solve(build(model), mk.Discounted(model.discount))
    assert METHODS[name] | {"certificate"} <= set(solution.statistics)
    assert all(effort.work > 0 for effort in solution.statistics.values())
    assert_true_bounds(model, model.discount, solution, solution.policy)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_numbering_does_not_matter(name):
    model = shuffled(SAMPLES[name](2))
    solution = mk.solve(build(model), mk.Discounted(model.discount))
    assert_true_bounds(model, model.discount, solution, solution.policy)


@pytest.mark.parametrize("name", ["garnet", "leaking", "roads", "corridor", "acyclic total"])
def test_interpreted_and_compiled_runs_agree_to_the_bit(name):
    model = SAMPLES[name](3)
    compiled = mk.solve(build(model), mk.Discounted(model.discount))
    with running(compiled=False):
        interpreted = mk.solve(build(model), mk.Discounted(model.discount))
    assert np.array_equal(compiled.lower, interpreted.lower)
    assert np.array_equal(compiled.policy, interpreted.policy)
