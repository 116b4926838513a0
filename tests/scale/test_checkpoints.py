import shutil
from functools import partial
from pathlib import Path

import pytest

import mdpkit as mk
from tests.planning import exact
from tests.planning.reference import build
from tests.planning.samples import SAMPLES


class Killed(Exception):
    pass


def solve_counting(model, objective, checkpoint=None, killed_at=None):
    reports = []

    def progress(*report):
        reports.append(report)
        if len(reports) == killed_at:
            raise Killed

    return mk.solve(model, objective, rtol=1e-10, progress=progress, checkpoint=checkpoint), len(reports)


@pytest.mark.parametrize("objective", [mk.Discounted(0.95), mk.Average(), mk.Horizon(12)], ids=str)
@pytest.mark.parametrize("form", ["table", "unstored"])
def test_resuming_reaches_the_same_answer_sooner(form, objective, request, tmp_path):
    solve = partial(solve_counting, request.getfixturevalue(form), objective)
    plain, _ = solve()
    _, rounds = solve(tmp_path / "whole")
    checkpoint = mk.Checkpoint(tmp_path / "run", every=0)
    with pytest.raises(Killed):
        solve(checkpoint, killed_at=rounds * 2 // 3 + 1)
    resumed, rest = solve(checkpoint)
    assert rest < rounds or rounds == 1
    assert resumed.values == pytest.approx(plain.values, rel=1e-9)
    assert resumed.to_frame()["action"].equals(plain.to_frame()["action"])
    assert solve(checkpoint)[1] <= 1


def test_a_checkpoint_serves_the_same_rows_in_another_form(table, unstored, tmp_path):
    mk.solve(table, mk.Discounted(0.95), rtol=1e-12, checkpoint=tmp_path / "run")
    assert solve_counting(unstored, mk.Discounted(0.95), tmp_path / "run")[1] == 1


def model(reward=1.0, chance=0.5):
    return mk.MDP.from_table([(0, 0, 0, chance, reward), (0, 0, 1, 1 - chance, reward), (1, 0, 0, 1, 0)])


@pytest.mark.parametrize(
    ("other", "objective", "message"),
    [
        (model(reward=1 + 1e-15), mk.Horizon(3), "another model"),
        (model(chance=0.25), mk.Horizon(3), "another model"),
        (model(), mk.Horizon(4), "for the greatest reward over 3 steps"),
        (model(), mk.Horizon(3, minimize=True), "not the least"),
        (model(), mk.Horizon(3, terminal_values=[0, 1]), "other terminal values"),
        (model(), mk.Discounted(0.5), "not the greatest discounted"),
    ],
)
def test_a_checkpoint_of_something_else_is_refused(other, objective, message, tmp_path):
    mk.solve(model(), mk.Horizon(3), checkpoint=(path := tmp_path / "run"))
    saved = path.read_bytes()
    with pytest.raises(mk.ModelError, match=message):
        mk.solve(other, objective, checkpoint=path)
    assert path.read_bytes() == saved


def test_other_files_are_refused_and_kept(tmp_path):
    mk.solve(model(), mk.Average(), checkpoint=(path := tmp_path / "run"))
    saved = path.read_bytes()
    for content in b"", b"my thesis", saved[:-40], saved[:190] + bytes([saved[190] ^ 1]) + saved[191:]:
        path.write_bytes(content)
        with pytest.raises(mk.ModelError, match="damaged, or is not a checkpoint"):
            mk.solve(model(), mk.Average(), checkpoint=path)
        assert path.read_bytes() == content


def hopping(state, action):
    yield 0.25, (state + action) % 6, 1.0 * state
    yield 0.75, 0, 4.0 - action


@pytest.mark.parametrize(
    ("name", "objective"),
    [
        ("discounted-table", mk.Discounted(0.9)),
        ("average-table", mk.Average()),
        ("horizon-table", mk.Horizon(10)),
        ("horizon-rule", mk.Horizon(10)),
    ],
)
def test_checkpoints_of_version_1_still_open(name, objective, tmp_path):
    path = shutil.copy(Path(__file__).parent / "checkpoints" / f"{name}-1.npz", tmp_path)
    rule = mk.MDP.from_rule(lambda state: range(3, 5), hopping, ranges=range(6), store=name.endswith("table"))
    solution = mk.solve(rule, objective, atol=1e-9, checkpoint=path)
    plain = {s: {a: list(hopping(s, a)) for a in (3, 4)} for s in range(6)}
    if objective.horizon:
        assert solution.statistics["backward induction"].runs == 5
        best, own = exact.horizon_values(plain, objective), exact.horizon_values(plain, objective, solution.action)
        for step, state, _, _, lower, upper in solution.to_frame().rows():
            assert lower <= own[step][state] <= best[step][state] <= upper
    else:
        assert not {"Jacobi sweeps", "elimination"} & set(solution.statistics)
        exact.assert_promise(plain, objective, solution)


@pytest.mark.parametrize("objective", [mk.Discounted(0.999), mk.Average(), mk.Horizon(30)], ids=str)
@pytest.mark.parametrize("name", ["small", "maze"])
def test_a_checkpoint_only_observes(name, objective, tmp_path):
    """The maze has several gains, which sweeps alone cannot prove."""
    built = build(SAMPLES[name](0))
    plain, saved = (mk.solve(built, objective, checkpoint=c) for c in (None, mk.Checkpoint(tmp_path / "run", every=0)))
    assert plain.to_frame().equals(saved.to_frame())
    assert [*plain.statistics] == [*saved.statistics]
