"""`mdpkit check` and `mdpkit convert`."""

import mdpkit as mk

TOP = "state,action,next_state,probability,reward\n"


def test_every_problem_is_listed(save, mdpkit):
    status, out, _ = mdpkit("check", save(TOP + "a,x,a,oops,0\na,y,A,1,0\na,z,a,0.5,0\nb,x,b,0.25,\n"))
    assert (status, len(out.splitlines())) == (2, 5)
    for cause in "'oops'", "looks like 'a'", "sum to 0.5", "sum to 0.25", "reward is missing":
        assert cause in out


def test_the_structure_of_a_sound_model(cases, mdpkit):
    status, out, _ = mdpkit("check", cases / "endless.csv")
    lines = {line[:14].strip(): line[15:] for line in out.splitlines()}
    assert status == 0
    assert (lines["Terminal"], lines["Can loop"], lines["Can never end"]) == ("end", "a, trap", "trap")
    assert lines["Unreachable"].startswith("b ")
    assert "may be infinite" in lines["--total"]
    assert "every policy ends" in mdpkit("check", cases / "gate_or_pit.csv").out


def test_a_chain_of_conversions(mdpkit, tmp_path, contents):
    source = "example:machine"
    for name in "a.xlsx", "b.drn.gz", "c.parquet", "d.tsv":
        assert mdpkit("convert", source, tmp_path / name).status == 0
        source = tmp_path / name
    found, original = contents(mk.read(source)), contents(mk.read(mk.example("machine")))
    assert {pair: set(rows) for pair, rows in found.items()} == {pair: set(rows) for pair, rows in original.items()}


def test_a_conversion_that_loses_something(mdpkit):
    status, out, err = mdpkit("convert", "gym:FrozenLake-v1", "-")
    assert (status, out) == (2, "")
    assert "start distribution" in err
    assert mdpkit("convert", "gym:FrozenLake-v1", "-", "--lossy").out.startswith(TOP)
