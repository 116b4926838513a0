"""Arrow reads from a large CSV file what the general reader does."""

import gzip
import math
import random
from decimal import Decimal, localcontext

import numpy as np
import polars as pl
import pytest

import mdpkit as mk
from mdpkit.formats.tables.grids import delimited, large_csv
from mdpkit.formats.tables.records import Field, read_table

TOP = "state,action,next_state,probability,reward\n"


@pytest.fixture
def quick_reads(monkeypatch):
    """Send small files the quick way too, and list whether each went through."""
    taken, read_regular = [], large_csv.read_regular

    def noting(*arguments):
        body = read_regular(*arguments)
        taken.append(body is not None)
        return body

    monkeypatch.setattr(delimited, "LARGE", 0)
    monkeypatch.setattr(large_csv, "read_regular", noting)
    return taken


@pytest.mark.parametrize(
    ("last", "quick"),
    [
        ("7,9,x,7,1,-2e-3\n\n", True),
        ("7,9,,7,1,.5", True),
        ("7,9,x,007,1,0\n", True),
        ("7,9,x,4294967303,1,0\n", True),
        ('"7", né ,x,"a,b","1",0', True),
        (' 7 , 9, x, "7", 1 , 2 ', False),
        ('7,"a""b",x,7,1,0', True),
        ("7,9,x,7,1,0\n , , , , , \n", True),
        ("7,9,x,7,1,1/4\n", True),
        ("\n7,9,x,end,1,0\nend\n", False),
        ("\n7,9,x,end,1,0\nend,,,,,\n", True),
        ("7,9,x,7,100%,2.5e-3%,,\n", False),
        ("7,9,x,7,100%,2.5e-3%\n", True),
        ("7,9,x,0x7,1,0\n", True),
        ("7,9,x,00,1,0\n", True),
        ("7,9,x,+7,1,0\n", True),
        ("7,9,x,7,1,0, \n", False),
        ("7,9,x,7,1,(3)\n", True),
        ('7,9,5",7,1,0\n8,9,6",7,1,0\n', True),
        ('7,9,"x,7,1,0\n7,9,x",8,1,0\n', False),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_quick_way_agrees_with_the_general_one(last, quick, line_end, quick_reads, save, contents, monkeypatch):
    state, reward = np.arange(150), np.random.default_rng(0).normal(size=150)
    frame = pl.DataFrame({"s": state, "a": 0, "note": "é", "to": state[::-1], "p": 1.0, "r": reward})
    text = f"Title\n{frame.write_csv()}{last}".replace("\n", line_end)
    models = [mk.read(save(form)) for form in (text, gzip.compress(text.encode()), text.encode("utf-16"))]
    assert set(quick_reads) == {quick}
    monkeypatch.setattr(delimited, "LARGE", math.inf)
    general = mk.read(save(text))
    assert all((model.states, contents(model)) == (general.states, contents(general)) for model in models)


@pytest.mark.parametrize(
    ("first", "last", "reward"), [("0,5", "-1,234", -1.234), ("0,5", "1.234,5", 1234.5), ("0.5", "1,234", 1234)]
)
def test_the_quick_way_with_decimal_commas(first, last, reward, quick_reads, save):
    model = mk.read(save(f"{TOP.replace(',', ';')}0;0;1;1;{first}\n1;0;0;1;{last}\n"))
    assert (quick_reads[0], model.outcomes(0, 0), model.outcomes(1, 0)) == (True, [(1, 1, 0.5)], [(1, 0, reward)])


def test_numbers_are_read_as_python_reads_them(quick_reads, save):
    rng = random.Random(0)
    forms = ["{!r}", "{:.17g}", "{:.18e}", "{:.0f}", *(f"{{:.{places}f}}" for places in range(1, 28))]
    texts = [rng.choice(forms).format(rng.gauss() * 10 ** rng.randint(-12, 19)) for _ in range(3000)]
    texts += [
        text[:at] + digit + text[at + 1 :]
        for text in ["0.1234567890123456789"]
        for at in range(2, 21)
        for digit in "001"
    ]
    table = read_table(save("\n".join(["x", *texts])), {"x": Field(number=True)})
    assert (quick_reads, table.numbers("x").tolist()) == ([True], list(map(float, texts)))
    assert isinstance(table._column("x"), np.ndarray)  # Arrow has not left them to Python.


@pytest.mark.parametrize("form", [".17e", ".40e", "f"])
@pytest.mark.parametrize("power", [-1023, -3, 46, 52, 60])
def test_numbers_half_way_between_floats(form, power, quick_reads, save):
    floats = np.ldexp(np.random.default_rng(0).uniform(1, 2, 200), power).tolist()
    with localcontext(prec=800):
        texts = [format(Decimal(x) + Decimal(math.ulp(x)) / 2, form) for x in floats]
    table = read_table(save("\n".join(["x", *texts])), {"x": Field(number=True)})
    assert (quick_reads, table.numbers("x").tolist()) == ([True], list(map(float, texts)))


def test_a_number_that_overflows_is_quoted_as_typed(quick_reads, save):
    with pytest.raises(mk.ModelError, match="line 3: the reward is '1e999'"):
        mk.read(save(f"{TOP}0,0,1,1,0\n1,0,0,1,1e999\n"))


def test_a_quote_left_open_in_an_unused_column_swallows_no_rows(save):
    rows = [f"{state},0,{state},1,0,fine\n" for state in range(100_000)]
    rows[60_000] = rows[60_000].replace("fine", '"5 inches')
    with pytest.raises(mk.ModelError, match='line 60002: a cell opens with "'):
        mk.read(save(f"{TOP.strip()},note\n{''.join(rows)}"))


def test_labels_of_every_length_are_told_apart(quick_reads, save):
    rng = random.Random(0)
    words = ["".join(rng.choices("ab", [9, 1], k=rng.randint(1, 30))) for _ in range(3000)]
    labels, (codes,), _ = read_table(save("\n".join(["x", *words])), {"x": Field()}).labels("x")
    assert (quick_reads, labels, [labels[code] for code in codes]) == ([True], list(dict.fromkeys(words)), words)


def reading_of(path):
    try:
        table = read_table(path, {"arm": Field(), "reward": Field(number=True)})
        labels, (codes,), _ = table.labels("arm", optional=True)
        lines = list(map(table.where, range(len(table))))
        return list(labels), codes.tolist(), table.numbers("reward", quietly=True).astype(str).tolist(), lines
    except mk.ModelError as error:
        return str(error)


def test_damage_is_read_alike(quick_reads, save, monkeypatch):
    rng, texts = random.Random(0), []
    junk = [
        "",
        ",",
        "\n",
        "\n\n",
        "\r",
        "\r\n",
        '"',
        '""',
        '"1,5"',
        '"7"',
        " ",
        "\t",
        "0",
        "-",
        ".",
        "e",
        "%",
        "/",
        "é",
        "\0",
    ]
    for _ in range(300):
        text = "".join(f"{rng.randrange(12)},{rng.choice(['', 'x'])},{rng.randrange(99) / 8}\n" for _ in range(6))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(junk) + text[at + rng.randrange(3) :]
        texts.append(f"arm,note,reward\n{text}")
    quick = [reading_of(save(text)) for text in texts]
    assert sum(quick_reads) > len(texts) / 5
    monkeypatch.setattr(delimited, "LARGE", math.inf)
    for text, reading in zip(texts, quick, strict=True):
        assert reading == reading_of(save(text)), text


def test_many_numbered_states_beside_a_named_one(save):
    rows = "".join(f"{state},0,{state - 1 or 'end'},1,0\n" for state in range(100_000, 0, -1))
    assert mk.read(save(TOP + rows)).states == [*map(str, range(100_000, 0, -1)), "end"]


def test_unsigned_labels_beside_negative_ones():
    columns = {"state": pl.Series([0, 1], dtype=pl.UInt32), "action": 0, "to": [1, -1], "p": 1, "reward": 0}
    assert mk.MDP.from_table(columns).states == [-1, 0, 1]
