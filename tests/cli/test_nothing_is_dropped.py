"""Neither an option, nor a column, nor the probabilities of a policy go missing in silence."""

import json

import pytest

import mdpkit as mk

MACHINE = "example:machine"
MIXED = "state,action,probability\nnew,run,1\nused,run,0.6\nused,service,0.4\nworn,service,1\nbroken,replace,1\n"


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        (f"solve {MACHINE} --discount 0.5 --discount=0.9", "--discount"),
        (f"solve {MACHINE} --average -o a.csv --output b.csv", "--output"),
        (f"check {MACHINE} --columns state=state --columns action=action", "--columns"),
        (f"simulate {MACHINE} --average --seed 1 --seed 2", "--seed"),
        ("bandits compare --runs 2 --runs 3", "--runs"),
    ],
)
def test_an_option_given_twice_is_refused(line, flag, mdpkit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = mdpkit(*line.split())
    assert (status, out, f"{flag} is given 2 times" in err) == (2, "", True)


@pytest.mark.parametrize("words", [["--columns", "state=state,state=action"], ["--rewards", "a", "--rewards", "b"]])
def test_so_are_two_headings_for_one_column_and_two_tables_of_rewards(words, mdpkit):
    status, _, err = mdpkit("solve", MACHINE, "--average", *words)
    assert (status, "twice" in err or "2 files" in err) == (2, True)


def test_both_halves_of_prism_rewards_may_be_given(save, mdpkit):
    model, halves = save("1 1\n0 0 1\n", "m.tra"), [save("1 1\n0 1\n", "a.srew"), save("1 1\n0 0 2\n", "b.trew")]
    out = mdpkit("solve", model, "--horizon", 1, "--rewards", halves[0], "--rewards", halves[1], "--format", "json").out
    assert json.loads(out)["rows"][0]["value"] == pytest.approx(3)


@pytest.mark.parametrize("line", ["solve --average", "check", "convert -", "simulate --horizon 2 --start a"])
def test_ignored_columns_are_named(line, save, mdpkit):
    command, *words = line.split()
    path = save("id,state,action,to,p,reward,elapsed\n1,a,go,a,1,3,2\n")
    assert "--columns elapsed=" in "".join(mdpkit(command, path, *words)[1:])
    status, _, err = mdpkit(command, path, *words, "--columns", "elapsed=")
    assert (status, "2 columns: id, elapsed" in err) == (0, True)


@pytest.mark.parametrize("objective", [["--average"], ["--horizon", 2]])
@pytest.mark.parametrize("name", ["p.csv", "p.tsv.gz", "p.xlsx", "p.parquet"])
def test_a_random_policy_survives_a_file(name, objective, save, mdpkit, tmp_path):
    assert mdpkit("evaluate", MACHINE, save(MIXED), *objective, "-o", tmp_path / name).status == 0
    policy = mk.read_policy(tmp_path / name, mk.read(mk.example("machine")))
    assert policy.probabilities("used", 1) == {"run": 0.6, "service": 0.4}


def test_a_random_policy_is_shown_whole(save, mdpkit):
    rows = json.loads(mdpkit("evaluate", MACHINE, save(MIXED), "--average", "--format", "json").out)["rows"]
    assert {row["action"]: row["probability"] for row in rows if row["state"] == "used"} == {"run": 0.6, "service": 0.4}
    assert "run (0.6), service (0.4)" in mdpkit("evaluate", MACHINE, save(MIXED), "--average", "--format", "table").out


def test_a_policy_is_told_of_its_own_flags(save, mdpkit):
    assert "--policy-columns action=" in mdpkit("evaluate", MACHINE, save("state,x\nnew,run\n"), "--average").err
