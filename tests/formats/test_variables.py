"""States made of variables, and files that keep metrics, variables, time and steps."""

from pathlib import Path

import openpyxl
import polars as pl
import pyarrow as pa
import pytest

import mdpkit as mk

TOP = "age,wear,action,next_age,next_wear,p,reward\n"
ROWS = "10,worn,run,10,worn,1,1\n9,fresh,run,10,worn,0.5,5\n9,fresh,run,9,used,0.5,5\n9,used,run,10,worn,1,3\n"
ORDER = ["fresh", "used", "worn"]
STATES = [(9, "fresh"), (9, "used"), (10, "worn")]


def test_variables_are_read_from_columns_and_written_to_typed_ones(save, tmp_path):
    model = mk.read(save(TOP + ROWS), variables={"age": None, "wear": ORDER}, start=(9, "fresh"))
    assert (model.variables, model.states) == (("age", "wear"), STATES)
    frame = (solution := mk.solve(model, mk.Discounted(0.5))).to_frame()
    assert (frame.columns[:5], frame.select("age", "wear").rows()) == (
        ["state", "action", "value", "lower", "upper"],
        STATES,
    )
    assert (frame["age"].dtype, frame["wear"].dtype) == (pl.Int64, pl.Enum(ORDER))
    for table in frame, frame.drop("state"):
        table.write_csv(tmp_path / "policy.csv")
        assert mk.read_policy(tmp_path / "policy.csv", model) == solution.to_policy()
    log = mk.simulate(model, solution, mk.Horizon(4)).to_frame()
    assert mk.MDP.from_experience(log, variables=model.variables).states == STATES


def ordered_frames(frame):
    yield frame.with_columns(pl.col("wear", "next_wear").cast(pl.Enum(ORDER[::-1])))
    codes = pa.array([ORDER[::-1].index(wear) for wear in frame["wear"]])
    yield (
        frame.drop("wear")
        .to_arrow()
        .append_column("wear", pa.DictionaryArray.from_arrays(codes, ORDER[::-1], ordered=True))
    )


def test_the_categories_of_a_frame_keep_their_order(save):
    for table in ordered_frames(pl.read_csv(save(TOP + ROWS))):
        model = mk.MDP.from_table(table, variables=["wear", "age"])
        assert model.states == [("worn", 10), ("used", 9), ("fresh", 9)]
        assert mk.as_policy(model, "uniform").to_frame()["wear"].dtype == pl.Enum(ORDER[::-1])


def test_a_variable_may_be_a_decimal_or_be_called_like_another_column(save):
    text = "period;value;action;period';value next;next_state;p;reward\n1;0,5;go;2;1,0;;1;1\n2;1;go;;;dead;1;2\n"
    model = mk.read(save(text), variables=["period", "value"])
    assert (model.states, model.steps) == ([(1, 0.5), (2, 1), "dead"], None)
    frame = mk.solve(model, mk.Total()).to_frame()
    assert frame.select("value", "period", "state_value").rows() == [(3, 1, 0.5), (2, 2, 1), (0, None, None)]
    assert mk.read_policy(frame, model).steps is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOP.replace("next_wear", "later") + ROWS, "no 'next_wear' column"),
        (TOP + ROWS.replace("9,used,0.5", ",used,0.5"), "line 4: the next_age is missing"),
        (TOP + ROWS.replace("9,used,0.5", "9,Used,0.5"), "line 4: 'Used' looks like 'used'"),
        (TOP + ROWS.replace("9,used,0.5", "9,frseh,0.5"), "line 4: 'frseh' looks like 'fresh'"),
        (TOP + ROWS.replace("9,used,0.5", "n/a,used,0.5"), "line 4: 'n/a' is not a plain number"),
        (f"state,{TOP}on,9,new,run,9,new,0.5,0\noff,9,new,run,9,new,0.5,0\n", "line 3: the state column differs"),
    ],
)
def test_faults(text, message, save):
    with pytest.raises(mk.ModelError, match=message):
        mk.read(save(text), variables=["age", "wear"])


def test_states_must_fit_their_variables(save):
    with pytest.raises(mk.ModelError, match="line 2: the wear is 'worn', which is not among"):
        mk.read(save(TOP + ROWS), variables={"age": None, "wear": ORDER[:2]})
    with pytest.raises(mk.ModelError, match=r"\(1, 2, 3\) does not fit"):
        mk.MDP.from_table([((1, 2), "go", (1, 2, 3), 1, 0)], variables=["x", "y"])


def test_mazes_have_them():
    frame = mk.solve(mk.Maze.parse("S.\n#G").to_mdp(), mk.Total()).to_frame()
    assert frame.select("row", "column").rows() == [(0, 0), (0, 1), (1, 1)]


MODELS = {
    "variables": (TOP + ROWS + "9,used,scrap,0,gone,1,0\n", {"variables": ["age", "wear"]}),
    "metrics": ("state,action,to,p,cost,wear\na,go,a,0.5,1,2\na,go,b,0.5,3,2\n", {"metrics": ["wear"]}),
    "durations": ("state,action,to,p,cost,duration\na,go,a,0.5,1,2\na,go,b,0.5,3,0.1\n", {}),
    "rates": (
        "state,action,to,rate,cost_rate,lump_cost,lump_jam\na,go,a,3,1,2,0\na,go,b,7,1,0,1\n",
        {"metrics": ["jam"]},
    ),
    "steps": ("step,state,action,to,p,reward\n0,a,go,a,1,1\n1,a,go,b,1,2\n1,a,stay,a,1,0\n", {}),
}


def whole(model, contents):
    steps = [contents(model.at(step)) for step in range(model.steps or 1)]
    return steps, model.states, dict(model.states.variables), model.metrics, model.time


@pytest.mark.parametrize("suffix", ["parquet", "csv", "xlsx"])
@pytest.mark.parametrize("kind", MODELS)
def test_all_of_it_survives_a_file(kind, suffix, save, tmp_path, contents):
    text, options = MODELS[kind]
    mk.write(model := mk.read(save(text), **options), path := tmp_path / f"copy.{suffix}")
    assert whole(mk.read(path, **({} if suffix == "parquet" else options)), contents) == whole(model, contents)


@pytest.mark.parametrize("kind", ["rates", "steps", "variables"])
def test_stored_files_of_version_2_open(kind, save, contents):
    text, options = MODELS[kind]
    stored = mk.read(Path(__file__).parent / f"version-2-{kind}.parquet")
    assert whole(stored, contents) == whole(mk.read(save(text), **options), contents)


def test_a_workbook_has_numbers_for_variables(save, tmp_path):
    mk.write(mk.read(save(TOP + ROWS), variables=["age", "wear"]), tmp_path / "model.xlsx")
    header, first, *_ = openpyxl.load_workbook(tmp_path / "model.xlsx").active.values
    assert {name: dict(zip(header, first, strict=True))[name] for name in ("age", "next_age")} == {
        "age": 9,
        "next_age": 10,
    }


def test_drn_keeps_metrics_and_variables_and_refuses_to_lose_time(save, tmp_path, contents):
    rows = [((0, "a"), "go", (1, "b"), 1, 2, 3)]
    model = mk.MDP.from_table(rows, metrics=["cost", "lost sales"], variables={"n": None, "kind": ["b", "a"]})
    mk.write(model, path := tmp_path / "model.drn")
    assert whole(mk.read(path), contents) == whole(model, contents)
    with pytest.raises(mk.ModelError, match="would lose the order of the categories"):
        mk.write(model, tmp_path / "model.csv")
    for kind, message in ("rates", "would lose .* the rates"), ("steps", "same at every step"):
        with pytest.raises(mk.ModelError, match=message):
            mk.write(mk.read(save(MODELS[kind][0])), path)
