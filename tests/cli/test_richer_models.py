"""Metrics, variables, time and steps on the command line."""

import json

import pytest

TWO = "state,action,next_state,probability,reward,cost,noise\ns,fast,end,1,10,4,70\ns,slow,end,1,2,0,30\n"
QUEUE = "state,action,next_state,rate,cost_rate\n0,a,1,3,0\n1,a,2,3,1\n1,a,0,4,1\n2,a,1,4,2\n"
PLAN = "stage,state,action,to,p,reward\n0,s,sell,done,1,4\n0,s,wait,s,1,0\n1,s,sell,done,1,10\n1,s,wait,s,1,0\n"
LINK = "state,action,next_state,probability\ns,try,got,0.5\ns,try,s,0.5\n"
STOCK = "stock,wear,action,next_stock,next_wear,p,reward\n2,used,sell,1,new,1,5\n1,new,sell,0,new,1,3\n"


@pytest.mark.parametrize(
    ("text", "line", "value"),
    [
        (TWO, "--total --of reward --start s", 10),
        (TWO, "--total --of noise --minimize --start s", 30),
        (TWO, "--total --of reward=1,noise=-0.25 --start s", -5.5),
        (TWO, "--total --of reward=1 --of cost=-1 --start s --start end", 3),
        (QUEUE, "--average --minimize --start 0", 30 / 37),
        (QUEUE, "--total --until 2 --of duration --minimize --start 0", 10 / 9),
        ("state,action,to,p,reward,duration\ns,go,s,1,1,2\n", "--rate 0.34657359028 --start s", 2),
        (PLAN, "--horizon 2 --start s", 10),
        (LINK, "--reach got --horizon 3 --start s", 0.875),
        (STOCK, "--total --variables stock,wear=new<used --start 2,used", 8),
    ],
)
def test_solving_evaluating_and_simulating(text, line, value, save, mdpkit, tmp_path):
    model, policy, words = save(text), tmp_path / "policy.csv", [*line.split(), "--format", "json"]
    assert json.loads(mdpkit("solve", model, *words).out)["start_value"] == pytest.approx(value)
    assert mdpkit("solve", model, *line.split(), "-o", policy).status == 0
    assert json.loads(mdpkit("evaluate", model, policy, *words).out)["start_value"] == pytest.approx(value)
    rows = json.loads(mdpkit("simulate", model, policy, *words, "--episodes", 200).out)["rows"]
    assert abs(rows[0]["value"] - value) <= 4 * rows[1]["value"] + 1e-6


def test_the_summary_has_every_metric(save, mdpkit):
    words = save(TWO), "--total", "--of", "reward", "--metric", "noise", "--start", "s"
    assert ["noise", "70"] in map(str.split, mdpkit("solve", *words).err.splitlines())
    assert json.loads(mdpkit("simulate", *words, "--format", "json").out)["metrics"] == {
        "reward": 10,
        "cost": 4,
        "noise": 70,
    }


def test_variables_get_typed_columns(save, mdpkit):
    rows = json.loads(mdpkit("solve", save(STOCK), "--total", "--variables", "stock,wear", "--format", "json").out)[
        "rows"
    ]
    assert [(row["stock"], row["wear"]) for row in rows] == [(0, "new"), (1, "new"), (2, "used")]


@pytest.mark.parametrize(
    ("text", "advice"), [(TWO, "--of METRIC"), (QUEUE, "does not go with rates"), (PLAN, "in 2 steps")]
)
def test_checking(text, advice, save, mdpkit):
    assert advice in mdpkit("check", save(text)).out


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (TWO, "solve --total", "Choose one with --of"),
        (TWO, "solve --total --of reward --of cost", "a weight for each"),
        (TWO, "solve --total --of reward=1,reward=2", "twice"),
        (TWO, "solve --reach end --of cost", "--of does not go"),
        (TWO, "solve --total --of reward --start t", "no state or set 't'"),
        (LINK, "solve --reach got --horizon 3 --discount 0.5", "Choose one objective"),
        (QUEUE, "solve --horizon 3 --minimize", "the model has rates"),
        (QUEUE, "learn --discount 0.9 --minimize --start 0", "the model has rates"),
        (PLAN, "solve --discount 0.9", "differ by step"),
        (PLAN, "trace --discount 0.9", "same at every step"),
    ],
)
def test_refusals(text, line, message, save, mdpkit):
    command, *words = line.split()
    status, _, err = mdpkit(command, save(text), *words)
    assert (status, message in err) == (2, True), err
