import csv
import math
import pickle
import random

import pytest

import mdpkit as mk
from benchmarks.mazes import arrival, corridors, scattered, winding

ROOMS = "S..F\n.#..\n...G\n"
MAP = "type octile\nheight 2\nwidth 4\nmap\n.G@T\nS.OW\n"


def test_moves_follow_the_rules():
    model = mk.Maze.parse(ROOMS).to_mdp(slip=0.25, step_reward=-0.5, gate_reward=10, pit_reward=-3)
    assert model.actions((0, 0)) == ["up", "down", "left", "right"]
    assert sorted(model.outcomes((1, 3), "down")) == [(0.125, (1, 2), -0.5), (0.125, (1, 3), -0.5), (0.75, (2, 3), 9.5)]
    assert sorted(model.outcomes((1, 3), "left")) == [(0.125, (0, 3), -3.5), (0.125, (2, 3), 9.5), (0.75, (1, 2), -0.5)]
    assert dict(model.sets) == {"gate": [(2, 3)], "pit": [(0, 3)]}
    assert model.terminal_states == [(0, 3), (2, 3)]
    assert model.start.tolist() == [1] + [0] * 10


def test_diagonal_steps_are_longer_and_cut_no_corner():
    model = mk.Maze.parse(ROOMS).to_mdp(step_reward=-1, diagonal=True)
    assert model.outcomes((1, 2), "down-right") == [(1, (2, 3), pytest.approx(1 - math.sqrt(2)))]
    assert model.outcomes((0, 1), "down-right") == [(1, (0, 1), pytest.approx(-math.sqrt(2)))]


def test_the_four_by_three_world_of_russell_and_norvig():
    maze = mk.Maze.parse("""
        ...G
        .#.F
        S...
    """)
    solution = mk.solve(maze.to_mdp(slip=0.2, step_reward=-0.04), mk.Total())
    assert [solution.value((2, column)) for column in range(4)] == pytest.approx([0.705, 0.655, 0.611, 0.388], abs=5e-4)
    assert maze.route(solution) == [(2, 0), (1, 0), (0, 0), (0, 1), (0, 2), (0, 3)]


def test_a_route_may_rely_on_slips():
    maze = mk.Maze.parse("F#\nSG")
    solution = mk.solve(maze.to_mdp(slip=0.2), mk.Total())
    assert solution.action((1, 0)) == "down"
    assert maze.route(solution) == [(1, 0), (1, 1)]


def test_gate_and_start_replace_those_drawn():
    model = mk.Maze.parse(ROOMS).to_mdp(gate=(0, 1), start=(2, 3))
    assert model.sets["gate"] == [(0, 1)]
    assert mk.solve(model, mk.Discounted(0.5)).start_value == pytest.approx(0.125)


def test_cells_behave_as_a_list_of_tuples():
    states = pickle.loads(pickle.dumps(mk.Maze.parse("S#\n.G").to_mdp())).states
    assert states == [(0, 0), (1, 0), (1, 1)]
    assert (states[-1], states[1:], states.index((1, 0))) == ((1, 1), [(1, 0), (1, 1)], 1)
    assert states.find_printed("1,1") == states.find_printed("(1, 1)") == 2
    assert not any(label in states for label in [(0, 1), (-1, 0), (2, 0), "S", (0.5, 0), [0, 0]])


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_maze_survives_as_a_table(tmp_path, suffix):
    mk.write(mk.Maze.parse(ROOMS).to_mdp(), tmp_path / f"rooms{suffix}", lossy=True)
    values = mk.solve(mk.read(tmp_path / f"rooms{suffix}"), mk.Discounted(0.5)).values
    assert values[0] == pytest.approx(0.5**4)


@pytest.mark.parametrize(
    "content",
    [
        ROOMS.replace("\n", "\r\n"),
        ROOMS.replace("\n", "\r"),
        ROOMS.replace("\n", " \t\n"),
        ROOMS.strip(),
        f"\n\n{ROOMS}\r\n \n\n",
        ROOMS.encode("utf-8-sig"),
        ROOMS.encode("utf-16"),
    ],
)
def test_the_way_a_file_is_saved_changes_nothing(save, content):
    assert f"{mk.Maze.read(save(content, 'rooms.txt'))}\n" == ROOMS


def test_moving_ai_letters_are_terrain():
    assert str(mk.Maze.parse(MAP)) == "..##\n..##"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S..\n..\n..G", "line 2, column 3: the line is 2 wide, but the maze is 3"),
        ("\nS...\n...\n..G", "line 2, column 4"),
        ("S..\n\n..G", "line 2, column 1"),
        ("S..\r\n.x.\r\n..G", "line 2, column 2: 'x' is not"),
        ("  S..\n  . G", "line 2, column 4: ' ' is not"),
        ("S.G\n.S.", "line 2, column 2: this is a second start"),
        ("S..\n...", "no gate"),
        (MAP, "no gate"),
        (" \n", "empty"),
        (MAP.replace("height 2", "height 1000000000000"), "line 2: the height is 1,000,000,000,000"),
        (MAP.replace("width 4", "width 1000000000000"), "line 5, column 5"),
        (MAP.replace("width", "breadth"), "line 3"),
        (MAP.replace("O", "#"), "line 6, column 3"),
    ],
)
def test_faults_are_placed(text, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.Maze.parse(text).to_mdp()


@pytest.mark.parametrize(
    "rules",
    [
        {"slip": 1.5},
        {"slip": math.nan},
        {"gate_reward": math.inf},
        {"gate": (1, 1)},
        {"start": (-1, 0)},
        {"diagonal": "no"},
    ],
)
def test_bad_rules_are_named(rules):
    with pytest.raises(mk.ModelError, match=next(iter(rules))):
        mk.Maze.parse(ROOMS).to_mdp(**rules)


def test_damaged_files_give_a_maze_or_a_clear_error(save):
    rng, outcomes = random.Random(0), set()
    pieces = [*(bytes([byte]) for byte in b"#.SGF@T \t\r\n\x00\xff09-"), b"9" * 30, b"\xff\xfe", b"\x1f\x8b", b"type "]
    for _ in range(1500):
        data = bytearray(rng.choice([ROOMS, MAP]).encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 1, 1, 5, 99])] = rng.choice([b"", *pieces])
        try:
            maze = mk.Maze.read(save(bytes(data), "damaged.maze"))
            model = maze.to_mdp(gate=None if maze.gates else (0, 0))
        except mk.ModelError as error:
            outcomes.add("refused" if 20 < len(str(error)) < 1000 else str(error))
            continue
        outcomes.add("read")
        assert mk.Maze.parse(str(maze)) == maze
        assert len(model.states) == sum(map(str(maze).count, ".SGF")) <= len(data)
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("shape", [(4, 4), (5, 8), (12, 7), (11, 21)])
def test_random_mazes_repeat_and_connect_every_cell(shape):
    maze = mk.Maze.random(*shape, seed=1, pits=0.5)
    assert maze == mk.Maze.random(*shape, seed=1, pits=0.5)
    assert maze.shape == shape
    model = maze.to_mdp()
    assert (mk.solve(model, mk.Reach("gate")).values > 0.99).sum() == len(model.states) - len(maze.pits)


def test_seeds_differ_and_absurd_sizes_are_refused():
    assert mk.Maze.random(seed=1) != mk.Maze.random(seed=2)
    with pytest.raises(mk.ModelError, match="too large"):
        mk.Maze.random(10**8, 10**8)


@pytest.mark.parametrize("kind", [scattered, corridors, winding])
@pytest.mark.parametrize("slip", [0, 0.2])
@pytest.mark.parametrize("discount", [0.9, 1])
def test_the_policy_arrives_even_from_where_values_underflow(kind, slip, discount):
    maze = kind(130)
    counts = arrival(maze, mk.solve(maze.to_mdp(slip=slip), mk.Discounted(discount)), slip)
    assert counts.sure > 8000
    assert counts.idles == counts.reckless == 0
    assert counts.gambles == 0 or (slip and discount < 1)


def test_published_lengths_of_moving_ai_maps(shared_data):
    with open(shared_data / "expected.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["file"].startswith("movingai/")]
    assert len(rows) == 24
    solved = None, None
    for row in rows:
        gate, start = (tuple(map(int, row[name].split(",")))[::-1] for name in ("goal_label", "state"))
        if solved[0] != (row["file"], gate):
            maze = mk.Maze.read(shared_data / row["file"])
            model = maze.to_mdp(step_reward=1, gate_reward=0, diagonal=True, gate=gate)
            solved = (row["file"], gate), mk.solve(model, mk.Total(minimize=True))
        assert solved[1].value(start) == pytest.approx(float(row["value"]), abs=1e-6)
