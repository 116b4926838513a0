"""Models estimated from logs."""

import pandas as pd
import pytest

import mdpkit as mk

LOG = """state,action,reward,next_state,done
table,bet,10,table,no
table,bet,-2,table,no
table,bet,10,table,no
table,bet,0,home,yes
door,leave,3,home,yes
"""


def test_frequencies_become_probabilities_and_nothing_is_invented(save, contents):
    with pytest.warns(UserWarning, match="1 of 2 state-action pairs have fewer than 2 samples"):
        model = mk.MDP.from_experience(save(LOG), few=2)
    assert contents(model) == {
        ("table", "bet"): [(0.5, "table", 10), (0.25, "table", -2), (0.25, "home", 0)],
        ("door", "leave"): [(1, "home", 3)],
    }
    assert (model.terminal_states, model.samples("table", "bet")) == (["home"], 4)
    assert model.scarce() == [("door", "leave", 1)]
    assert model.scarce(5) == [("door", "leave", 1), ("table", "bet", 4)]


def test_files_frames_and_rows_agree(save, contents):
    frame = pd.read_csv(save(LOG)).assign(done=lambda log: log["done"] == "yes")
    logs = save(LOG), frame, frame.itertuples(index=False), frame.to_dict("records")
    first, *others = (contents(mk.MDP.from_experience(log, few=0)) for log in logs)
    assert others == [first] * 3


def test_where_the_log_merely_stops_is_not_terminal(contents):
    rows = [("a", "go", 1, "a"), ("a", "go", 1, "b"), ("b", "go", 5, "c")]
    with pytest.raises(mk.ModelError, match="row 2: the log enters 'c' and never acts there"):
        mk.MDP.from_experience(rows)
    assert mk.MDP.from_experience(rows, terminal="c", few=0).terminal_states == ["c"]
    dropped = mk.MDP.from_experience(rows, loose_ends="drop", few=0)
    assert (dropped.states, contents(dropped)) == (["a"], {("a", "go"): [(1, "a", 1)]})


def test_done_belongs_to_the_step_and_a_time_limit_is_not_done(save):
    log = "obs,action,cost,next_obs,done,truncated\na,go,1,a,1,0\na,go,1,a,1,1\n"
    model = mk.MDP.from_experience(save(log), few=0)
    assert model.outcomes("a", "go") == [(0.5, "terminated", 1), (0.5, "a", 1)]
    assert model.costs


def test_a_simulated_log_gives_back_its_model(cases):
    model, aim = mk.read(cases / "robot.csv"), mk.Discounted(0.8)
    log = mk.simulate(model, "random", aim, episodes=1000, start=model.states).to_frame()
    estimated = mk.solve(mk.MDP.from_experience(log), aim)
    for state in model.states:
        assert estimated.value(state) == pytest.approx(mk.solve(model, aim).value(state), rel=0.03)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        ([], {}, "empty"),
        ([("a", "go", "b")], {}, "Row 0"),
        ([("a", "go", "b", 1)], {}, "Row 0"),
        ([("a", "go", 1, "a", "maybe")], {}, "Row 0"),
        ([("a", "run", 1, "a"), ("a", "Run", 1, "a")], {}, "row 1: 'Run' and 'run'"),
        ([("a", "go", 1, "b")], {"loose_ends": "drop"}, "Every row"),
        ([("a", "go", 1, "b")], {"terminal": "c"}, "not in the log"),
        ([("a", "go", 1, "b"), ("b", "go", 1, "a")], {"terminal": "b"}, "row 1: 'b' is listed as terminal"),
        ({"state": [0], "action": [0], "next_state": [0]}, {}, "no 'reward' column"),
    ],
)
def test_bad_logs_are_named(log, options, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.MDP.from_experience(log, **options)
