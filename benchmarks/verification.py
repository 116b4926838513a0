"""Total reward and reachability beside Storm, whose default gives sound bounds at 1e-6 relative."""

import argparse
import csv
import gzip
import tempfile
from pathlib import Path

import numpy as np

import mdpkit as mk
from benchmarks import families, harness

DATA = Path(__file__).parents[2] / "shared" / "data" / "qvbs"


def ours(row):
    minimize, goal = row["sense"] == "min", row["goal_label"]
    if row["reward_model"]:
        objective = mk.Total(goal or None, minimize=minimize)
    else:
        objective = mk.Reach(goal, row["avoid_label"] or None, minimize=minimize)

    def prepare(path):
        return mk.read(path, reward_model=row["reward_model"] or None)

    return prepare, lambda model: model, lambda model: mk.solve(model, objective).start_value


def storm(row):
    import stormpy

    goal, avoid = row["goal_label"], row["avoid_label"]
    operator = f'R{{"{row["reward_model"]}"}}' if row["reward_model"] else "P"
    path = f'!"{avoid}" U "{goal}"' if avoid else f'F "{goal}"' if goal else "C"
    formula = stormpy.parse_property(f"{operator}{row['sense']}=? [{path}]")

    def solve(model):
        return stormpy.model_checking(model, formula).get_value(min(model.initial_states))

    return lambda path: stormpy.build_model_from_drn(str(path)), lambda model: model, solve


def properties(folder):
    """Each published property, with its model unpacked into `folder`, since Storm reads no gzip."""
    if not DATA.is_dir():
        print(f"The benchmark set is not in {DATA}.")
        return
    for row in csv.DictReader((DATA / "properties.csv").read_text().splitlines()):
        path = folder / row["file"].removesuffix(".gz")
        if not path.exists():
            path.write_bytes(gzip.decompress((DATA / row["file"]).read_bytes()))
        if not row["file"].startswith("haddad"):  # Built to defeat iteration: a test of truth, not of speed.
            yield f"{path.stem} {row['property']}", path, row


def mazes(folder):
    """The maze family until its gate or a pit, with a cost for each step and with none."""
    pairs = families.maze()
    absorbing = np.asarray(pairs.transitions[np.arange(len(pairs.states)), pairs.states]).ravel() > 0.999
    ends = absorbing.reshape(-1, 4).all(axis=1)
    # Storm wants rewards of one sign, and makes the maximum infinite once any policy misses the goal.
    costs = np.where(ends[pairs.states], 0, 0.001 + np.maximum(-pairs.rewards, 0) * 2)
    gate = np.arange(len(ends)) == len(ends) - 1
    prizes = np.where(ends[pairs.states], 0, pairs.transitions @ gate)
    plain = {"avoid_label": "", "goal_label": "", "reward_model": "reward"}
    for name, rewards, question in (
        ("cost per step, Total", costs, {"sense": "min", "goal_label": "end"}),
        ("no cost, Total", prizes, {"sense": "max"}),
        ("no cost, Reach", prizes, {"sense": "max", "goal_label": "gate", "reward_model": ""}),
    ):
        write_drn(folder / "maze.drn", pairs, rewards, {"end": ends, "gate": gate})
        yield f"maze, {name}", folder / "maze.drn", plain | question


def write_drn(path, pairs, rewards, labels):
    matrix, n = pairs.transitions, pairs.transitions.shape[1]
    lines = [
        "@type: MDP\n@parameters\n\n@reward_models\nreward",
        f"@nr_states\n{n}\n@nr_choices\n{len(rewards)}\n@model",
    ]
    for pair, (state, action) in enumerate(zip(pairs.states, pairs.actions, strict=True)):
        if action == 0:
            names = [name for name, members in labels.items() if members[state]] + ["init"] * int(state == n // 2)
            lines.append(" ".join([f"state {state} [0]", *names]))
        lines.append(f"\taction {action} [{rewards[pair]}]")
        lines += (f"\t\t{matrix.indices[k]} : {matrix.data[k]}" for k in range(*matrix.indptr[pair : pair + 2]))
    path.write_text("\n".join(lines) + "\n")


def compare(cases, only):
    ratios = []
    for name, path, row in cases:
        if only not in name:
            continue
        mine, theirs = (harness.measure(who(row), path, path, repeats=3, limit=20) for who in (ours, storm))
        assert abs(mine.answer - theirs.answer) <= 3e-6 * abs(mine.answer), f"Storm disagrees on {name}"
        if theirs.solve > 0.02:
            ratios.append(theirs.solve / mine.solve)
            harness.print_row(name, mine.solve, theirs.solve, f"{ratios[-1]:.1f}x")
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of the name of the cases to run")
    only = parser.parse_args().only
    harness.print_header(["stormpy"], ["property", "mdpkit s", "Storm s", "ratio"])
    with tempfile.TemporaryDirectory() as folder:
        compare(mazes(Path(folder)), only)
        if ratios := compare(properties(Path(folder)), only):
            harness.print_summary("Properties that take Storm over 20 ms", ratios)


if __name__ == "__main__":
    main()
