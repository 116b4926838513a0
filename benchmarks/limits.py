"""The best policy within limits: beside Storm on published models, beside HiGHS, and beside one plain solve."""

import argparse
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import mdpkit as mk
from benchmarks import families, harness

DATA = Path(__file__).parents[2] / "shared" / "data" / "multi-objective"

PUBLISHED = [
    ("rov", "B=100,Unf=1", "time", {"energy": 440}, 766.667),
    ("rov", "B=2000,Unf=1", "time", {"energy": 8800}, 15333.3),
    ("pow", "Q=4,K=0", "lost", {"power": 120}, 0.979137),
    ("pow", "Q=100,K=0", "lost", {"power": 120}, 0.979136),
    ("pow", "Q=100,K=0", "queue", {"power": 150, "lost": 1}, 74961.6),
    ("res", "B=100,CAP=5,M=5,Unf=0", "rew_gold", {"rew_gem": 0.1}, 0.0851306),
]
"""A model, its constants, the metric, the limits, and the value that Storm gives to about 1e-4."""

SCALES = {"garnet": 0.02, "maze": 0.0167, "queue": 0.0225, "inventory": 2}
"""Those at which each family has about 2,000 states."""


def storm_model(name, constants):
    import stormpy

    program, _ = stormpy.instantiate_constants(stormpy.parse_prism_program(str(DATA / f"{name}.prism")), constants)
    return program, stormpy.build_model(program)


def our_model(name, constants):
    """The model that Storm builds, with each of its reward models as a metric."""
    model = storm_model(name, constants)[1]
    matrix, firsts = model.transition_matrix, np.array(model.nondeterministic_choice_indices)
    entries = [(row, e.column, e.value) for row in range(model.nr_choices) for e in matrix.get_row(row)]
    rows, columns, chances = zip(*entries, strict=True)
    transitions = sparse.csr_matrix((chances, (rows, columns)), (model.nr_choices, model.nr_states))
    states = np.repeat(np.arange(model.nr_states), np.diff(firsts))
    rewards = {metric: np.zeros(len(states)) for metric in model.reward_models}
    for metric, each in model.reward_models.items():
        rewards[metric] += np.array(each.state_rewards)[states] if each.has_state_rewards else 0
        rewards[metric] += each.state_action_rewards if each.has_state_action_rewards else 0
    actions = np.arange(len(states)) - firsts[states]
    return mk.MDP.from_pairs(transitions, rewards, states, actions, start=min(model.initial_states))


def solve_published(model, name, metric, limits):
    if name == "res":
        return mk.solve(model, mk.Average(of=metric), at_least=limits)
    return mk.solve(model, mk.Total(of=metric, minimize=True), at_most=limits)


def beside_storm(only):
    import stormpy

    harness.print_header(["stormpy"], ["model", "metric", "limits", "mdpkit s", "Storm s", "ratio"])
    ratios = []
    for name, constants, metric, limits, value in PUBLISHED:
        if only not in f"storm {name} {constants}":
            continue
        sense, side, path = ("max", ">=", "LRA") if name == "res" else ("min", "<=", "C")
        bounds = "".join(f', R{{"{other}"}}{side}{bound} [{path}]' for other, bound in limits.items())
        query = f'multi(R{{"{metric}"}}{sense}=? [{path}]{bounds})'

        def check(built, query=query):
            formula = stormpy.parse_property(query, built[0])
            return stormpy.model_checking(built[1], formula, only_initial_states=True) is not None

        def solve(model, case=(name, metric, limits)):
            return solve_published(model, *case).start_value

        given, small = (name, constants), next(case[:2] for case in PUBLISHED if case[0] == name)
        mine = harness.measure((lambda case: our_model(*case), lambda model: model, solve), given, given, repeats=3)
        theirs = harness.measure((lambda case: storm_model(*case), lambda built: built, check), small, given, limit=35)
        assert abs(mine.answer - value) <= 1e-4 * max(value, 1), f"{name} {constants} gives {mine.answer}"
        ratios.append((theirs.solve if theirs else 35) / mine.solve)
        row = theirs.solve if theirs else "over 35", f"{'' if theirs else 'over '}{ratios[-1]:.1f}x"
        harness.print_row(f"{name} {constants}", metric, len(limits), mine.solve, *row)
    if ratios:
        harness.print_summary("Beside Storm", ratios)


def limited(family, scale):
    """A model, with a cost of effort that rises with the action and varies by pair, and an even start."""
    pairs = families.FAMILIES[family](scale)
    effort = pairs.actions / pairs.actions.max() * np.random.default_rng(1).uniform(0.5, 1.5, len(pairs.actions))
    return pairs, effort


def built(pairs, effort):
    n, rewards = pairs.transitions.shape[1], {"reward": pairs.rewards, "effort": effort}
    return mk.MDP.from_pairs(pairs.transitions, rewards, pairs.states, pairs.actions, start=range(n))


def with_budget(pairs, effort):
    """The same, and a budget halfway from the least effort to that of the best policy."""
    model = built(pairs, effort)
    free = mk.solve(model, mk.Discounted(pairs.discount)).metric("effort")
    least = mk.solve(model, mk.Discounted(pairs.discount, of="effort", minimize=True), rtol=1e-3)
    return pairs, effort, (free.start_value + least.start_value) / 2


def ours(*, with_limit=True):
    def solve(given):
        model, discount, budget = given
        return mk.solve(model, mk.Discounted(discount), at_most={"effort": budget} if with_limit else None).start_value

    return lambda case: (built(*case[:2]), case[0].discount, case[2]), lambda given: given, solve


def highs(method):
    def program(case):
        pairs, effort, budget = case
        count, n = pairs.transitions.shape
        leaving = sparse.csr_matrix((np.ones(count), (np.arange(count), pairs.states)), (count, n))
        return -pairs.rewards, effort[None], [n * budget], (leaving - pairs.discount * pairs.transitions).T, np.ones(n)

    def solve(given):
        found = linprog(*given, method=method)
        return -found.fun / len(given[-1]) if found.status == 0 else None

    return program, lambda given: given, solve


def beside_highs(only):
    """HiGHS is cut off at 50 times our time, which is enough to judge by."""
    print()
    harness.print_header(["scipy"], ["family", "states", "mdpkit s", "HiGHS s", "method", "ratio"])
    for family, scale in SCALES.items():
        if only not in f"highs {family}":
            continue
        case, warm_up = with_budget(*limited(family, scale)), with_budget(*limited("garnet", 0.0005))
        mine = harness.measure(ours(), case, case)
        limit = min(12.0, max(3.0, 50 * mine.solve))
        timings = {
            method: harness.measure(highs(method), warm_up, case, limit=limit, repeats=2)
            for method in ("highs-ipm", "highs-ds")
        }
        finished = [
            (timing.solve, method, timing.answer) for method, timing in timings.items() if timing and timing.answer
        ]
        row = f"over {limit:.3g}", "neither", f"over {limit / mine.solve:.0f}x"
        if finished:
            seconds, method, answer = min(finished)
            assert abs(answer - mine.answer) <= 1e-5 * abs(answer), f"HiGHS disagrees on {family}"
            row = seconds, method, f"{seconds / mine.solve:.1f}x"
        harness.print_row(family, case[0].transitions.shape[1], mine.solve, *row)


def beside_a_plain_solve(only):
    print()
    harness.print_header([], ["family", "states", "limited s", "plain s", "solves", "limited MB", "plain MB"])
    for family, scale in SCALES.items():
        if only not in f"plain {family}":
            continue
        case, warm_up = with_budget(*limited(family, 1)), with_budget(*limited(family, min(1, 4 * scale)))
        mine, plain = (harness.measure(ours(with_limit=flag), warm_up, case, repeats=3) for flag in (True, False))
        times = mine.solve, plain.solve, mine.solve / plain.solve
        harness.print_row(family, case[0].transitions.shape[1], *times, mine.memory, plain.memory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="storm, highs, plain, or the name of a model")
    only = parser.parse_args().only
    if DATA.is_dir():
        beside_storm(only)
    else:
        print(f"The published models are not in {DATA}.")
    beside_highs(only)
    beside_a_plain_solve(only)


if __name__ == "__main__":
    main()
