import numpy as np
import pytest
from scipy.stats import poisson

import mdpkit as mk
from mdpkit import gallery, textbook


def solved(name):
    return mk.solve(gallery.load(name), gallery.OBJECTIVES[name], rtol=1e-9)


def test_the_small_gridworld_under_the_uniform_policy():
    model = gallery.gridworld_4x4()
    values = mk.evaluate(model, textbook.uniform_policy(model), mk.Total()).values
    assert values[:8] == pytest.approx([0, -14, -20, -22, -14, -18, -20, -20])


def test_the_gridworld_with_jumps():
    assert solved("gridworld_5x5").values[:5].round(1).tolist() == [22.0, 24.4, 22.0, 19.4, 17.5]


def test_jacks_car_rental():
    solution = solved("car_rental")
    assert (solution.values.min(), solution.values.max()) == pytest.approx((421.41, 636.99), abs=0.005)
    assert (solution.action((20, 0)), solution.action((0, 20))) == (5, -4)


def test_the_gambler_lists_ties_and_ends_the_game():
    solution = solved("gambler")
    assert [solution.value(capital) for capital in (25, 50, 75)] == pytest.approx([0.16, 0.4, 0.64])
    assert solution.best_actions(51) == [0, 1, 49]
    assert solution.best_actions(64) == [0, 11, 14, 36]
    assert mk.evaluate(solution.model, solution, mk.Reach([0, 100])).values == pytest.approx(1)


def test_a_gambler_with_an_edge_plays_timidly():
    ratio = 0.45 / 0.55
    value = mk.solve(gallery.load("gambler:heads=0.55,goal=20,least-stake=1"), mk.Total()).value(5)
    assert value == pytest.approx((1 - ratio**5) / (1 - ratio**20))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("chain", [0, 12, 6, 3, 2, 0]),
        ("forest", [26.244, 29.484, 33.484]),
        ("recycling_robot", [4 / 0.127, 3.6 / 0.127]),
    ],
)
def test_exact_values(name, values):
    assert solved(name).values == pytest.approx(values)


def test_inventory_sells_what_is_demanded():
    outcomes = gallery.inventory().outcomes(1, 2)
    rewards = [8 * sold - 0.5 * (3 - sold) - 16 for sold in range(4)]
    expected = [(poisson.sf(2, 4), 0, rewards[3])] + [(poisson.pmf(d, 4), 3 - d, rewards[d]) for d in (2, 1, 0)]
    assert np.array(outcomes) == pytest.approx(np.array(expected))


def test_machines_wear_and_rooms_cool():
    assert gallery.machine_replacement(levels=3).outcomes(1, "keep") == [(0.7, 1, 5), (0.3, 2, 5)]
    assert gallery.thermostat(cooling=0.75).outcomes(18, "off") == [(0.75, 17, -2), (0.25, 18, -2)]
    assert gallery.thermostat().terminal_states == []


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("casino", "Choose from chain, "),
        ("gambler:p=0.3", "heads=0.4"),
        ("gambler:heads=half", "Give a number"),
        ("gambler:heads=1.5", "from 0 to 1"),
        ("forest:ages=2.5", "whole number"),
        ("forest:ages=1000000000000", "whole number from 2 to"),
        ("chain:left_prize=nan", "left_prize is nan"),
    ],
)
def test_bad_descriptions(description, message):
    with pytest.raises(mk.ModelError, match=message):
        gallery.load(description)


def test_whole_parameters_may_be_negative_or_have_an_exponent():
    assert list(gallery.load("thermostat:target=-1e1,span=1").states) == [-11, -10, -9]
