"""Labels and numbers mean what was typed, and a table that is wrong or ambiguous gets the place and the cause."""

import gzip
import io
from contextlib import suppress

import numpy as np
import pytest
import xlsxwriter

import mdpkit as mk
from mdpkit import bandits
from mdpkit.support import memory

TOP = "state,action,next_state,probability,reward\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "model.csv is empty"),
        (TOP, "has a header and no rows"),
        ("a,go,a,1,0\n", "no 'state' column.*no header"),
        ("state,action,next_state,reward\na,go,a,0\n", "no 'probability' column"),
        ("state,action,probability,reward\na,go,1,0\n", "no 'next_state' column"),
        ("state,next_state,probability,reward\na,a,1,0\n", "no 'action' column"),
        ("state,action,next_state,probability,gain\na,go,a,1,0\n", "no 'reward' column.*'gain'.*rewards="),
        ("from," + TOP + "x,a,go,a,1,0\n", "both 'from' and 'state'"),
        (
            TOP + "b,go,b,1,0\n\n" + "a,go,a,0.33,0\n" * 3,
            r"line 4: state 'a', action 'go': .*sum to 0\.99,.*rescale",
        ),
        (TOP + "a,go,a,1.5,0\na,go,b,-0.5,0\n", r"line 3: .*moving to 'b' is -0\.5"),
        (TOP + "a,go,a,0.5,0\na,Go,b,0.5,0\n", "sum to 0.5, not 1. The state also has the action 'Go'"),
        (TOP.strip() + ",\na,go,a,1,2,5\n", "line 2: there are digits in a column with no heading"),
        (TOP.strip() + ",note\na,go,a,1,2,5,\n", "line 2: 7 cells, but 6 columns"),
        (TOP + "a,go,a,1,1$2\n", "line 2: the reward is '1.2'"),
        (TOP + 'a,go,a,1,"1,250%"\n', "may have decimals or thousands"),
        (TOP.encode("utf-16-le"), "encoding='utf-16-le'"),
        (TOP + "a,go,a,nan,0\n", "line 2: the probability is 'nan'"),
        (TOP + "a,go,a,1,inf\n", "line 2: the reward is 'inf'"),
        (TOP + "a,go,a,1,1e300\n", r"line 2: .*the reward is 1e\+300"),
        (TOP + "a,go,a,1,#DIV/0!\n", "line 2: the reward is the spreadsheet's error #DIV/0!"),
        (TOP + "a,go,a,1/0,1\n", "line 2: the probability is '1/0'"),
        (TOP + "a,go,a,1,1 1/2\n", "line 2: the reward is '1 1/2'"),
        (TOP + "a,go,a,1,1½\n", "line 2: the reward is '1½'"),
        (TOP + "a,go,a,1,10²\n", "line 2: the reward is '10²'"),
        (TOP + "a,go,a,1,\n", "line 2: the reward is missing"),
        (TOP + '"x\ny",go,a,1,0\n,go,a,1,0\n', "line 4: the state is missing"),
        (TOP + "a,go,a,1,0\nTotal,,,1,0\n", "line 3: the next_state is missing"),
        (TOP + "a,go,a,1,0\nMade by the planning team\n", "line 3: .*'Made by the planning team'"),
        (TOP + "a,go,a,1,2,5\n", "line 2: 6 cells, but 5 columns"),
        (TOP + 'a,go,a,1,0\n"b,go,a,1,0\n', 'line 3: a cell opens with "'),
        (TOP + 'a,go,a,1,"1,234"\n', "line 2: the reward '1,234' may have decimals or thousands"),
        (TOP.replace(",", ";") + "a;go;a;0,5;1.234\na;go;a;0,5;1\n", "line 2: the reward '1.234' may have"),
        (TOP + "1,go,1.0,1,0\n", "line 2: '1.0' and '1' would be two labels"),
        (TOP + "low,go,Low,1,0\n", "line 2: the next state 'Low' has no actions, and looks like 'low'"),
        (TOP + "s 1,go,s1,1,0\n", "'s1' has no actions, and looks like 's 1'"),
        (TOP + "broken,go,borken,1,0\n", "'borken' has no actions"),
        (TOP + "broken,go,brokn,1,0\n", "'brokn' has no actions"),
        (TOP + "a,go,a,1,0\na,,,,\n", "line 3: .* this one has actions"),
        (TOP.strip() + ",done\na,go,b,1,0,maybe\n", "line 2: done is 'maybe'"),
        pytest.param(gzip.compress(TOP.encode() * 9)[:-9], "damaged gzip", id="damaged gzip"),
    ],
)
def test_faults_name_the_place_and_the_cause(text, message, save):
    with pytest.raises(mk.ModelError, match=message):
        mk.read(save(text))


def test_all_faults_are_found_together(save):
    with pytest.raises(mk.ModelError, match="first of 4 problems") as caught:
        mk.read(save(TOP + "a,x,a,oops,0\na,y,A,1,0\na,z,a,0.5,0\nb,x,b,-1,0\n"))
    assert sorted(problem.split("line ")[1][0] for problem in caught.value.problems) == list("2345")


@pytest.mark.parametrize(
    ("cells", "states"),
    [
        (["NA", "None", "null", "nan", "007", "3-4", "true"], None),
        (["7", "007"], None),
        (["1", "+2"], None),
        (["1.1", "1.10", "'tis"], None),
        (["10", "-3", "2"], [-3, 2, 10]),
        (["1000000000000000", "0"], [0, 10**15]),
        ([str(10**30), "0"], [0, 10**30]),
    ],
)
def test_labels_stay_as_typed(cells, states, save):
    model = mk.read(save(TOP + "".join(f"{cell},1,{cell},1,0\n" for cell in cells)))
    assert model.states == (states or cells)
    assert model.actions(model.states[0]) == [1]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "0.5"], [1234, 0.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "1/2"], [1.234, 0.5]),
        (["1.234,5", "1.234.567", "0,125", "1 000"], [1234.5, 1234567, 0.125, 1000]),
        (["1,234.5", "1,234,567", "5-", "7.3%", "1e-3", "3 €"], [1234.5, 1234567, -5, 0.073, 0.001, 3]),
    ],
)
def test_numbers_as_typed(cells, numbers, save):
    model = mk.read(save(TOP + "".join(f'a,{at},a,1,"{cell}"\n' for at, cell in enumerate(cells))))
    assert [model.outcomes("a", action)[0][2] for action in model.actions("a")] == numbers


def test_rescaling(save):
    model = mk.read(save(TOP + "a,go,a,0.33,0\n" * 3), rescale=True)
    assert [chance for chance, _, _ in model.outcomes("a", "go")] == pytest.approx([1 / 3] * 3, rel=1e-15)


@pytest.mark.parametrize(("acting", "end"), [("win", "won"), ("state1", "state2"), ("broken", "bracket")])
def test_unlike_labels_are_terminal(acting, end, save):
    assert mk.read(save(TOP + f"{acting},go,{end},1,0\n")).terminal_states == [end]


@pytest.mark.parametrize(("acting", "end"), [("stage A", "stage B"), ("x_floor", "y_floor")])
def test_a_lone_letter_tells_states_apart(acting, end, save):
    assert mk.read(save(TOP + f"{acting},go,{end},1,0\n")).terminal_states == [end]


@pytest.mark.parametrize(
    ("rows", "doubt"),
    [
        ("low,go,low,1,0\nLow,wait,low,1,0\n", "line 3: the state 'Low' is never entered, and looks like 'low'"),
        ("low,go,low.,1,0\n", "line 2: the state 'low.' has no actions, and looks like 'low'"),
        ("x2,go,x²,1,0\n", "'x²' has no actions"),
    ],
)
def test_a_doubtful_label_is_taken_as_written_with_a_warning(rows, doubt, save):
    with pytest.warns(UserWarning, match=doubt):
        assert len(mk.read(save(TOP + rows)).states) == 2


def test_a_slip_in_a_log_gets_a_warning(save):
    with pytest.warns(UserWarning, match="line 4: 'RED' and 'red' would be two labels"):
        assert bandits.read_log(save("arm,reward\nred,1\nblue,0\nRED,1\n")).arms == ["red", "blue", "RED"]


def test_listing_terminal_states_settles_it_either_way(save):
    path = save(TOP + "alive,go,Alive,0.5,0\nalive,go,gone,0.5,0\n")
    assert mk.read(path, terminal=["Alive", "gone"]).terminal_states == ["Alive", "gone"]
    for terminal, message in (["Alive"], "'gone' has no actions"), ("x", "not in the model"), ("alive", "'Alive'"):
        with pytest.raises(mk.ModelError, match=message):
            mk.read(path, terminal=terminal)
    assert mk.read(save(TOP + "0,go,1,1,5\n1,stay,1,1,0\n"), terminal=["1"]).terminal_states == [1]
    with pytest.raises(mk.ModelError, match="move or earn"):
        mk.read(save(TOP + "0,go,1,1,5\n1,stay,1,1,2\n"), terminal=[1])


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        ("state,action,reward\na,go,1\na,fly,2\n", "rewards.csv, line 3: no transition has state 'a', action 'fly'"),
        ("state,reward\nnowhere,1\n", "line 2: no transition has state 'nowhere'"),
        ("state,reward\na,1\na,2\n", "line 3: state 'a' already has a reward"),
        ("state,bonus\na,1\n", "rewards.csv: there is no 'reward' column"),
        ("state,move,reward\na,go,1\n", "rewards.csv: .*'move'"),
    ],
)
def test_faulty_rewards(rewards, message, save):
    with pytest.raises(mk.ModelError, match=message):
        mk.read(save("state,action,to,p\na,go,end,1\na,wait,a,1\n"), rewards=save(rewards, "rewards.csv"))


def test_rewards_given_twice(save):
    path, rewards = save(TOP + "a,go,a,1,5\n"), save("state,reward\na,1\n", "rewards.csv")
    with pytest.raises(mk.ModelError, match="and so does"):
        mk.read(path, rewards=rewards)
    assert mk.read(path, rewards=rewards, columns={"reward": None}).outcomes("a", "go") == [(1, "a", 1)]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("state,action\nnew,run\nworn,fly\n", r"line 3: state 'worn' has no action 'fly'.*'run', 'service', 'replace'"),
        ("state,action\nnew,repair\n", "line 2: state 'new' has no action 'repair'"),
        ("state,action\nold,run\n", "line 2: the model has no state 'old'"),
        ("state,action\nused,run\nused,service\n", "line 3: state 'used' already has another action"),
        ("state,action,p\nused,run,0.5\n", r"model.csv: .*'used' sum to 0\.5"),
        ("step,state,action\n1,new,run\n", "line 2: .*no row has step 0"),
        ("step,state,action\n0,new,run\n1e15,new,run\n", "line 3: .*no row has step 1"),
        ("state,value\nnew,1\n", "no 'action' column"),
    ],
)
def test_faulty_policies(policy, message, save):
    with pytest.raises(mk.ModelError, match=message):
        mk.read_policy(save(policy), mk.read(mk.example("machine")))


@pytest.mark.parametrize("name", ["book.xlsx", "table.parquet", "model.drn", "model.tra"])
def test_a_file_that_is_not_what_its_name_says(name, save):
    with pytest.raises(mk.ModelError, match=name):
        mk.read(save(TOP, name))


def test_damaged_workbooks_and_parquet_files(save, tmp_path):
    model, rng = mk.read(mk.example("machine")), np.random.default_rng(0)
    for name in "m.xlsx", "m.parquet":
        mk.write(model, tmp_path / name)
        whole = (tmp_path / name).read_bytes()
        for at in rng.integers(len(whole), size=40):
            with suppress(mk.ModelError):
                assert mk.read(save(whole[:at] + b"\x55" + whole[at + 1 :], name)).n_pairs >= 1


def test_too_large_for_memory(save, monkeypatch):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "state")
        sheet.write("XFD1048576", "stray")
    monkeypatch.setattr(memory, "total_memory", lambda: 1e6)
    with pytest.raises(mk.ModelError, match="XFD1048576, is too large"):
        mk.read(save(file.getvalue(), "far.xlsx"))
    with pytest.raises(mk.ModelError, match="too large for this machine"):
        mk.read(save(gzip.compress((TOP + "a,go,a,1,0\n" * 100_000).encode())))
