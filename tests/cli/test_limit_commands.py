import json
from pathlib import Path

import pytest

TWO = Path(__file__).parents[1] / "cases" / "two.csv", "--total", "--of", "reward", "--start", "s"


def test_solve_within_a_limit(mdpkit):
    ending = mdpkit("solve", *TWO, "--at-most", "cost=1", "--format", "json")
    found = json.loads(ending.out)
    assert found["start_bounds"] == pytest.approx([4, 4])
    assert found["rows"][0]["probability"] == pytest.approx(0.25)
    assert found["limits"] == [{"on": "cost", "price": pytest.approx(2), "slack": 0}]
    assert "cost: slack 0, price 2" in ending.err
    assert "better by more than 2" in mdpkit("solve", *TWO, "--at-most", "cost=1", "--deterministic").err


def test_a_limit_keeps_its_column(mdpkit, tmp_path):
    (path := tmp_path / "trip.csv").write_text(TWO[0].read_text().replace("cost", "fuel"))
    assert "Start value  4\n" in mdpkit("solve", path, "--total", "--start", "s", "--at-most", "fuel=1").err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--at-least", "cost=5"], "the greatest cost is 4"),
        (["--at-most", "cost"], "Write NAME=NUMBER"),
        (["--at-most", "cost=1", "--at-most", "cost=2"], "twice"),
        (["--at-most", "fuel=1"], "fuel"),
        (["--at-most", "reach:end=50%"], "the least probability of reaching end is 1"),
    ],
)
def test_bad_limits(mdpkit, options, words):
    ending = mdpkit("solve", *TWO, *options)
    assert ending.status == 2
    assert words in ending.err


def test_a_maze_with_a_limit_on_the_pit(mdpkit, tmp_path):
    (path := tmp_path / "maze.txt").write_text("...\nS.G\n#F#\n")
    ending = mdpkit("maze", path, "--slip", 0.2, "--step-reward", -0.2, "--at-most", "pit=5%")
    assert "pit 5%" in ending.out
    assert "the move is random" in ending.out


def test_frontier(mdpkit, tmp_path):
    ending = mdpkit("frontier", *TWO, "--least", "cost", "--plot", tmp_path / "trade.png", "--format", "json")
    assert json.loads(ending.out)["rows"] == [pytest.approx({"reward": r, "cost": c}) for r, c in ((10, 4), (2, 0))]
    assert (tmp_path / "trade.png").stat().st_size > 1000
    assert "one second objective" in mdpkit("frontier", *TWO).err
