from collections import namedtuple

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.cli import main
from mdpkit.model.box import Box
from mdpkit.scale.rules.rule import Rule
from tests.scale import inventory


@pytest.fixture(scope="module")
def stored():
    return mk.MDP.from_rule(inventory.actions, inventory.outcomes, ranges=inventory.RANGES)


@pytest.fixture(scope="module")
def function(table):
    return mk.MDP.from_function(inventory.actions, inventory.outcomes, start=list(table.states))


@pytest.mark.parametrize("form", ["table", "function", "stored", "unstored"])
def test_every_form_gives_the_same_certified_answer(form, request, reference):
    model = request.getfixturevalue(form)
    assert model.stored == (form != "unstored")
    solution = mk.solve(model, mk.Discounted(0.95))
    reference.check(solution.policy, solution.lower, solution.upper)


def test_a_stored_rule_is_the_table(stored, table, contents):
    assert contents(stored) == contents(table)


def test_a_solution_without_a_table_answers_the_same_questions(unstored, table):
    assert (unstored.n_pairs, unstored.n_transitions) == (table.n_pairs, table.n_transitions)
    ours, theirs = (mk.solve(model, mk.Discounted(0.9, minimize=True), rtol=1e-10) for model in (unstored, table))
    for state in (0, 0, 0), (4, 4, 3), (1, 2, 3):
        assert ours.q(state) == pytest.approx(theirs.q(state))
        assert ours.best_actions(state) == theirs.best_actions(state) == [ours.action(state)]
        assert [o[:2] for o in unstored.outcomes(state, 1)] == [o[:2] for o in table.outcomes(state, 1)]
    assert ours.start_value == pytest.approx(theirs.value((0, 0, 0)))
    assert ours.to_frame()["state", "action"].equals(theirs.to_frame()["state", "action"])
    assert mk.evaluate(table, ours, ours.objective).values == pytest.approx(theirs.values, rel=1e-5)


def test_a_horizon_without_a_table(unstored, table, reference):
    solution = mk.solve(unstored, mk.Horizon(11, 0.9))
    for step in 0, 4, 10:
        found = [solution.value(state, step) for state in table.states]
        assert found == pytest.approx(reference.values(11 - step, 0.9), rel=1e-13)
    assert mk.evaluate(table, solution, solution.objective).values == pytest.approx(solution.values, rel=1e-13)


def test_the_average_without_a_table(unstored, reference):
    solution, totals = mk.solve(unstored, mk.Average()), reference.values(300)
    gain = (reference.values(301) - totals)[0]
    assert solution.lower.max() - 1e-11 <= gain <= solution.upper.min() + 1e-11
    assert solution.relative_values == pytest.approx(totals - totals[0], abs=1e-4)


def test_what_needs_the_table_says_so(unstored):
    with pytest.raises(mk.ModelError, match="a discount below 1, a horizon or the average"):
        mk.solve(unstored, mk.Total())
    with pytest.raises(mk.ModelError, match="store=True"):
        unstored.replace(rewards=np.zeros(125))
    with pytest.raises(mk.NotCertified, match="Allow atol"):
        mk.solve(unstored, mk.Discounted(0.95), rtol=0, atol=1e-18)


SHORT = np.ones(2)


def _unsound_outcomes(state, action):
    if state == 0:
        yield 1.0, 9, 0.0
    elif state == 1:
        yield 0.9, 0, 0.0
    elif state == 2:
        yield 1.5, 0, 0.0
        yield -0.5, 1, 0.0
    elif state == 3:
        yield 1.0, 0, np.nan
    elif state == 4:
        yield 1.0, 0, 1 / (state - 4)
    elif state == 5:
        yield SHORT[state], 0, 0.0
    while state >= 7:
        yield 0.5 * (8 - state), 0, 0.0


@pytest.fixture(scope="module")
def unsound():
    return Rule(lambda state: range(3, 4), _unsound_outcomes, range(-1, 9))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (0, r"state 0, action 3: the next state 9 leaves the ranges: the state is 9, outside range\(-1, 9\)"),
        (1, "state 1, action 3: the probabilities sum to 0.9, not 1"),
        (2, "the probability of moving to 1 is -0.5"),
        (3, "the reward is nan"),
        (4, "state 4, action 3: the rule raised ZeroDivisionError"),
        (5, "state 5, action 3: the rule raised IndexError"),
        (6, "the probabilities sum to 0, not 1"),
        (7, "See that the rule's loops end"),
        (8, "See that the rule's loops end"),
    ],
)
def test_faults_are_reported_in_the_users_terms(unsound, state, message, monkeypatch):
    monkeypatch.setattr("mdpkit.scale.rules.rule.MOST_OUTCOMES", 10**6)
    with pytest.raises(mk.ModelError, match=message):
        list(unsound.blocks(range(state + 1, state + 2)))


@pytest.mark.parametrize(
    "outcomes",
    [lambda state, action: ((1.0, np.random.randint(40), 0.0),), lambda state, action: ((1.0, 0, 2**-state),)],  # noqa: NPY002
    ids=["random", "integer power"],
)
def test_a_rule_that_means_something_else_when_compiled_is_refused(outcomes, caplog):
    with caplog.at_level("INFO", "mdpkit"), pytest.raises(mk.ModelError, match="than as plain Python"):
        mk.MDP.from_rule(lambda state: range(1), outcomes, ranges=range(40))
    assert "Compiling the rule" in caplog.text


NARROW = np.array([0.1, 0.9], np.float32), np.array([100, 120], np.int8)


def test_narrow_numbers_and_shifted_ranges():
    def outcomes(state, action):
        chance, price = NARROW
        for luck in range(2):
            yield chance[luck], (0, 7), chance[luck] * 0.3 if state[0] == -2 else price[luck] * action * state[1]

    def actions(state):
        return range(-1, state[1] - 5 if state[0] else -1)

    model = mk.MDP.from_rule(actions, outcomes, ranges={"debt": range(-2, 1), "age": range(7, 9)}, store=False)
    solution = mk.solve(model, mk.Discounted(0.5))
    assert solution.values == pytest.approx([0.246, 0.246, 118 * 7, 118 * 16, 0, 0], rel=1e-5)
    assert list(solution.policy[2:]) == [1, 2, None, None]


def test_a_huge_fair_bet_does_not_blur_the_values():
    def outcomes(state, bets):
        for stake in 0.1e13, 0.2e13, -0.3e13:
            yield 1 / 3, (state + 1) % 3, stake if bets else (state - 1) * 1e-5

    model = mk.MDP.from_rule(lambda state: range(2), outcomes, ranges=range(3), store=False)
    assert mk.solve(model, mk.Discounted(0.5)).values == pytest.approx(np.array([2, 4, 8]) / 7 * 1e-5, rel=2e-6)


def test_the_callers_arrays_cannot_change_a_model():
    # Numba makes its own copy only of an array that is small and contiguous.
    costs = namedtuple("Costs", "holding")(np.ones(4)[::2])
    model = mk.MDP.from_rule(
        lambda state: range(1), lambda state, action: ((1.0, 0, costs.holding[state]),), ranges=range(2), store=False
    )
    costs.holding[:] = 9
    assert model.outcomes(1, 0) == [(1, 0, 1)]


PRICES = {"old": 1.0}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": lambda state: range(PRICES["old"])}, r"does not compile \(.*test_rules.py, line \d+\).*PRICES"),
        ({"actions": lambda state: ("sell", "wait")}, "range of integers"),
        ({"actions": print}, "must be a plain function"),
        ({"outcomes": lambda state, action: ((1.0, (0, 0.5, 0), 0.0),)}, "a tuple of 3 integers"),
        ({"ranges": {"stock": range(0, 9, 2)}}, "The range of stock"),
        ({"ranges": {"a": range(10**5), "b": range(10**5)}}, "10,000,000,000 states"),
    ],
)
def test_unusable_rules_are_refused(changes, message):
    given = {"actions": inventory.actions, "outcomes": inventory.outcomes, "ranges": inventory.RANGES}
    with pytest.raises(mk.ModelError, match=message):
        mk.MDP.from_rule(**given | changes)


@pytest.mark.parametrize("ranges", [[range(-2, 1), range(3), range(7, 9)], [range(4)]])
def test_a_box_is_the_product_of_its_ranges(ranges):
    box = Box(dict(zip("xyz", ranges, strict=False)))
    listed = [tuple(int(r.start + i) for r, i in zip(ranges, at, strict=True)) for at in np.ndindex(*map(len, ranges))]
    assert list(box) == box[:] == box.take(np.arange(len(box))).tolist() == listed
    assert box.column().to_list() == list(map(str, listed))
    assert [box.find_printed(str(state)) for state in listed] == list(range(len(listed)))
    assert not any(state in box for state in [(9,), (0, 0, 0), 0, "a", ("a",)])


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("import mdpkit as mk\nprint('hi')\nmodel = mk.MDP.from_table([(0, 0, 0, 1, 1)])", 0, "hi\n"),
        ("x = 1", 2, "must define `model`"),
        ("x = 1\ny = z", 2, "model.py, line 2: NameError"),
    ],
)
def test_the_command_runs_a_python_file(save, capsys, text, status, said):
    assert main(["solve", str(save(text, "model.py")), "--discount", "0.5"]) == status
    out, err = capsys.readouterr()
    assert said in err
    assert out.startswith("state,action,value,lower,upper\n0,0,2") if status == 0 else not out
