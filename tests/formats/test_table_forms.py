"""Every ordinary way of saving a table gives the same model, policy or log as the clean one."""

import gzip
import io
from itertools import pairwise
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mdpkit as mk
from mdpkit.formats import source
from mdpkit.formats.tables.records import Field, read_table

MODEL = """state,action,next_state,probability,reward
neuf,run,neuf,0.75,10.5
neuf,run,usé,0.25,-2
usé,run,usé,1,1
usé,réparer,neuf,1,-4
"""
OUTCOMES = {
    ("neuf", "run"): [(0.75, "neuf", 10.5), (0.25, "usé", -2)],
    ("usé", "run"): [(1, "usé", 1)],
    ("usé", "réparer"): [(1, "neuf", -4)],
}
POLICY = "state,action,probability\nneuf,run,1\nusé,run,0.75\nusé,réparer,0.25\n"
LOG = "arm,reward\ncafé,0.25\nthé,-2\ncafé,0.75\n"


def rows(text):
    return [line.split(",") for line in text.splitlines()]


def each_row(change, separator=","):
    return lambda text: "".join(separator.join(change(row)) + "\n" for row in rows(text))


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, text in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows(text):
            sheet.append([float(cell) if cell[-1:].isdigit() and cell[0] in "-0123456789" else cell for cell in row])
    book.save(file)
    return file.getvalue()


def parquet(text):
    pl.read_csv(text.encode()).write_parquet(file := io.BytesIO())
    return file.getvalue()


FORMS = {
    "clean.csv": str,
    "tabs.tsv": each_row(list, "\t"),
    "bars.txt": each_row(list, "|"),
    "spaces.txt": each_row(list, "  "),
    "decimal commas.csv": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas.csv": each_row(lambda row: [f'"{cell.replace(".", ",")}"' for cell in row]),
    "bom.csv": lambda text: text.encode("utf-8-sig"),
    "utf-16.csv": lambda text: text.encode("utf-16"),
    "utf-16 big.csv": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "separate accents.csv": lambda text: text.replace("é", "e\u0301", 1),
    "crlf.csv": lambda text: text.replace("\n", "\r\n"),
    "cr.csv": lambda text: text.replace("\n", "\r"),
    "no last line end.csv": str.rstrip,
    "padded.csv": each_row(lambda row: [f" {cell}\u00a0 " for cell in row]),
    "padded quotes.csv": each_row(lambda row: [f'"{cell}"' for cell in row], ", "),
    "blank rows.csv": lambda text: text.replace("\n", "\n\n  \n,\n"),
    "title.csv": lambda text: f'The state, action and reward of a 5" machine\n\n{text}',
    "separator line.csv": lambda text: "sep=;\n" + text.replace(",", ";"),
    "extra columns.csv": each_row(lambda row: ["id", *row, '"a, b\nc"', ""]),
    "reversed.csv": each_row(reversed),
    "capitals.CSV": header(str.upper),
    "words.csv": header(lambda line: line.replace("_", " ").title().replace("Reward", "Reward (EUR)")),
    "short.csv": header(lambda h: h.replace("next_state", "to").replace("state", "from").replace("ability", "")),
    "letters.csv": header(lambda h: h.replace("next_state", "s'").replace("state", "s").replace("action", "a")),
    "fractions.csv": lambda text: text.replace("0.25", "1/4").replace("0.75", "3 / 4"),
    "percent.csv": lambda text: text.replace("0.25", "25%").replace("0.75", "75 %"),
    "accounts.csv": lambda text: text.replace("-2", "($2.00)").replace("-4", "−4"),
    "zipped.csv.gz": lambda text: gzip.compress(text.encode()),
    "book.xlsx": lambda text: workbook(notes="Read me", data=f"A title\n\n{text}"),
    "macros.xlsm": lambda text: workbook(data=text),
    "frame.parquet": parquet,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_model_in_any_form(form, save, contents):
    model = mk.read(save(FORMS[form](MODEL), form))
    assert contents(model) == OUTCOMES
    assert model.states == ["neuf", "usé"]


@pytest.mark.parametrize("form", FORMS)
def test_a_policy_in_any_form(form, save):
    policy = mk.read_policy(save(FORMS[form](POLICY), form), mk.read(save(MODEL)))
    assert [p for state in policy for p in policy.probabilities(state).values()] == [1, 0.75, 0.25]


@pytest.mark.parametrize("form", FORMS)
def test_a_log_in_any_form(form, save):
    table = read_table(save(FORMS[form](LOG), form), {"arm": Field(), "reward": Field(number=True)})
    labels, (codes,), _ = table.labels("arm")
    assert [labels[code] for code in codes] == ["café", "thé", "café"]
    assert table.numbers("reward").tolist() == [0.25, -2, 0.75]


@pytest.mark.parametrize("form", ["crlf.csv", "utf-16.csv", "extra columns.csv", "blank rows.csv"])
def test_pieces_may_end_anywhere(form, save, contents, monkeypatch):
    monkeypatch.setattr(source, "CHUNK", 7)
    assert contents(mk.read(save(FORMS[form](MODEL)), encoding="utf-8")) == OUTCOMES


@pytest.mark.parametrize(("word", "encoding"), [("изношен", "cp1251"), ("zużyty", "cp1250"), ("故障", "cp932")])
def test_other_code_pages(word, encoding, save):
    model = mk.read(save(MODEL.replace("usé", word).replace("é", "e").encode(encoding)), encoding=encoding)
    assert model.states == ["neuf", word]


def test_a_named_encoding(save, contents):
    assert contents(mk.read(save(MODEL.encode("cp850")), encoding="cp850")) == OUTCOMES
    with pytest.raises(mk.ModelError, match=r"not utf-8 text.*encoding='cp1252'"):
        mk.read(save(MODEL.encode("cp1252")))


@pytest.mark.parametrize("separator", ",;\t ")
def test_columns_by_option(separator, save, contents):
    top, _, body = MODEL.partition("\n")
    assert contents(mk.read(save(body.replace(",", separator)), columns=top.split(","))) == OUTCOMES
    renamed = save(f"Von,action,state,probability,reward\n{body}".replace(",", separator))
    assert contents(mk.read(renamed, columns={"from": "von", "next_state": "state"})) == OUTCOMES


@pytest.mark.parametrize("library", [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table, dict])
def test_tables_in_memory(library, contents):
    columns = pl.read_csv(MODEL.encode()).to_dict(as_series=False)
    assert contents(mk.MDP.from_table(library(columns))) == OUTCOMES


def test_awkward_data_frames(contents):
    frame = pd.read_csv(io.StringIO(MODEL))
    assert contents(mk.MDP.from_table(frame.set_index(["state", "action"]))) == OUTCOMES
    assert contents(mk.MDP.from_table(frame.astype({"state": "category"}))) == OUTCOMES
    assert contents(mk.MDP.from_table(frame.to_dict("records"))) == OUTCOMES
    assert contents(mk.MDP.from_table(frame.itertuples(index=False))) == OUTCOMES
    assert mk.MDP.from_table(frame.assign(state=[1, 1, 2, 2], next_state=[1.0, 2.0, 2.0, 1.0])).states == [1, 2]
    assert mk.MDP.from_table(frame.assign(state=list("1122"), next_state=list("1221"))).states == ["1", "2"]
    assert mk.MDP.from_table(frame.assign(state=[1, 1, 2, 2], next_state=[1, 2, "end", 1])).states == ["1", "2", "end"]
    pairs = frame.replace({"neuf": "a", "usé": "b"})
    for column in "state", "next_state":
        pairs[column] = pairs[column].map({"a": (0, 0), "b": (0, 1)})
    assert mk.MDP.from_table(pairs).states == [(0, 0), (0, 1)]


@pytest.mark.parametrize("library", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize("height", [3, 3000])
def test_a_frame_may_declare_a_terminal_state(library, height, contents):
    names = [f"s{height - at}" for at in range(height + 1)]
    filled = {"a": ["go"] * height, "to": names[1:], "p": [1.0] * height, "r": [2] * height}
    model = mk.MDP.from_table(library({"s": names} | {name: [*cells, None] for name, cells in filled.items()}))
    assert model.states == names
    assert contents(model) == {(state, "go"): [(1, after, 2)] for state, after in pairwise(names)}


def test_a_frame_is_not_shared_with_the_model(contents):
    probability, reward = np.array([0.5, 0.5]), np.array([1.0, 3.0])
    zeros, next_states = np.zeros(2, np.uint32), np.arange(2, dtype=np.uint32)
    model = mk.MDP.from_table({"s": zeros, "a": zeros, "to": next_states, "p": probability, "r": reward})
    probability[:] = reward[:] = next_states[:] = zeros[:] = 9
    assert contents(model) == {(0, 0): [(0.5, 0, 1), (0.5, 1, 3)]}


BARE = "".join(",".join(row[:4]) + "\n" for row in rows(MODEL))


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("state,reward\nneuf,3\nusé,1", [3, 3, 1, 1]),
        ("action,state,R\nrun,neuf,3\nréparer,usé,-4", [3, 3, 0, -4]),
        ("from,action,to,reward\nneuf,run,usé,-2\nusé,run,usé,1", [0, -2, 1, 0]),
        ("next_state,reward\nneuf,5", [5, 0, 0, 5]),
    ],
)
def test_separate_rewards(table, expected, save, contents):
    in_files = mk.read(save(BARE), rewards=save(table, "rewards.csv"))
    in_sheets = mk.read(save(workbook(pay=table, moves=BARE), "book.xlsx"))
    for model in in_files, in_sheets:
        assert [reward for outcomes in contents(model).values() for _, _, reward in outcomes] == expected


def test_merged_cells(tmp_path, contents):
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=MODEL)))
    for cells in "A2:A3", "B2:B3", "A4:A5":
        book.active.merge_cells(cells)
    book.save(tmp_path / "merged.xlsx")
    assert contents(mk.read(tmp_path / "merged.xlsx")) == OUTCOMES


@pytest.mark.parametrize("name", ["model.xls", "model.xlsb", "model.ods"])
def test_other_kinds_of_workbook(name, contents):
    """Written by xlwt (with merged cells), pyxlsbwriter and odfpy."""
    assert contents(mk.read(Path(__file__).with_name("workbooks") / name)) == OUTCOMES


def test_a_number_in_a_workbook_says_nothing_of_the_comma_in_a_text(tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=MODEL)))
    book.active["E2"] = "1,234"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(mk.ModelError, match="row 2: the reward '1,234' may have decimals or thousands"):
        mk.read(tmp_path / "book.xlsx")


def test_a_choice_of_sheets(save):
    book = save(workbook(a=MODEL, b=MODEL.replace("neuf", "new")), "two.xlsx")
    with pytest.raises(mk.ModelError, match=r"\['a', 'b'\] could be meant"):
        mk.read(book)
    assert mk.read(book, sheet="b").states == ["new", "usé"]
    book = save(workbook(moves=BARE, low="state,cost\nneuf,1", high="state,cost\nneuf,9"), "costs.xlsx")
    with pytest.raises(mk.ModelError, match="reward_model="):
        mk.read(book)
    model = mk.read(book, reward_model="high")
    assert model.costs
    assert model.outcomes("neuf", "run")[0] == (0.75, "neuf", 9)


@pytest.mark.parametrize("heading", ["{}", "p_{}", "P({})", "To {}"])
def test_the_wide_layout(heading, save, contents):
    top = ",".join(map(heading.format, ["S", "I", "R"]))
    text = f"state,action,n,{top},reward\nS,wait,50,0.75,0.25,,1\nI,wait,70,0,1/2,1/2,-3\n"
    assert contents(mk.read(save(text))) == {
        ("S", "wait"): [(0.75, "S", 1), (0.25, "I", 1)],
        ("I", "wait"): [(0.5, "I", -3), (0.5, "R", -3)],
    }


def test_a_wide_state_may_be_spelt_like_a_heading(save, contents):
    model = mk.read(save("state,action,s1,s2,done,reward\ns1,go,0,1,0,1\ns2,go,0.5,0,0.5,2\n"))
    assert contents(model) == {("s1", "go"): [(1, "s2", 1)], ("s2", "go"): [(0.5, "s1", 2), (0.5, "done", 2)]}


def test_a_wide_column_that_may_be_a_state_is_not_guessed(save):
    path = save("state,action,0,1,2,3,reward\n0,go,0.5,0.25,0.25,0.3,1\n1,go,0,1,0,0.1,1\n")
    with pytest.raises(mk.ModelError, match=r"line 2: .* 0\.75.*\['2', '3'\]"):
        mk.read(path, rescale=True)
    assert mk.read(path, terminal=[2]).outcomes(0, "go") == [(0.5, 0, 1), (0.25, 1, 1), (0.25, 2, 1)]


def test_rescaling_does_not_hide_a_wide_terminal_state(save):
    path = save("state,action,well,dead,reward\nwell,go,75,25,1\n")
    with pytest.raises(mk.ModelError, match=r"unclear which of \['dead'\]"):
        mk.read(path, rescale=True)
    assert mk.read(path, rescale=True, terminal="dead").outcomes("well", "go") == [(0.75, "well", 1), (0.25, "dead", 1)]


def test_done_in_the_wide_layout(save, contents):
    model = mk.read(save("state,action,on,reward,done\non,go,1,1,no\non,quit,1,5,yes\n"))
    assert contents(model) == {("on", "go"): [(1, "on", 1)], ("on", "quit"): [(1, "terminated", 5)]}


def test_a_wide_policy(save):
    policy = mk.read_policy(save("state,run,réparer\nneuf,1,\nusé,75%,25%\n", "policy.csv"), mk.read(save(MODEL)))
    assert [p for state in policy for p in policy.probabilities(state).values()] == [1, 0.75, 0.25]


def test_costs_keep_their_sign(save, contents):
    model = mk.read(save(MODEL.replace("reward", "Cost")))
    assert model.costs
    assert contents(model) == OUTCOMES


def test_done_ends_the_episode_at_the_transition(save, contents):
    text = "s,a,s',p,r,done\n0,go,1,1,2,no\n0,quit,1,1,7,TRUE\n0,stop,,1,0,1\n1,go,2,1,1,1\n2,go,2,1,0,yes\n"
    assert contents(mk.read(save(text))) == {
        (0, "go"): [(1, 1, 2)],
        (0, "quit"): [(1, "terminated", 7)],
        (0, "stop"): [(1, "terminated", 0)],
        (1, "go"): [(1, 2, 1)],
    }


def test_categories_of_separate_columns_are_matched_by_name(contents):
    rows = {"s": ["x", "y"], "a": "go", "to": ["y", "z"], "p": 1.0, "r": 0.0}
    frame = pl.DataFrame(rows).cast({name: pl.Categorical(pl.Categories.random()) for name in ("s", "to")})
    assert contents(mk.MDP.from_table(frame)) == {("x", "go"): [(1, "y", 0)], ("y", "go"): [(1, "z", 0)]}


@pytest.mark.parametrize("whole", [1, np.int64(1), True])
def test_a_late_fraction_among_python_objects_is_kept(whole):
    columns = {"state": list(range(200)), "action": [0] * 200, "next_state": [0] * 200, "p": [1] * 200}
    columns["reward"] = [whole] * 199 + [np.float64(0.5)]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    assert [mk.MDP.from_table(table).outcomes(199, 0) for table in (columns, rows)] == [[(1, 0, 0.5)]] * 2


def test_tuples_in_dictionaries_keep_their_types():
    model = mk.MDP.from_table([{"state": (1, "a"), "action": 0, "next_state": (2, "b"), "p": 1, "reward": 0}])
    assert model.states == [(1, "a"), (2, "b")]


def test_large_categories_beside_a_blank_stay_apart():
    big = 2**53
    after = pd.Categorical.from_codes([0, -1], [big + 1])
    frame = pd.DataFrame({"state": [big, big + 1], "action": 0, "to": after, "p": 1, "r": 2, "done": [False, True]})
    assert mk.MDP.from_table(frame).outcomes(big, 0) == [(1, big + 1, 2)]


def test_labels_do_not_pass_for_a_header_under_another_separator(save):
    model = mk.read(save("state,action,next_state,p,r\ns,go | a | s | x | x |,x,1,0\nx,| | x |,s,1,0\n"))
    assert model.states == ["s", "x"]
