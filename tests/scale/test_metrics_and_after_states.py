"""Rules with several metrics, with real time and with after-states, beside the same models from plain functions."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import mdpkit as mk

DEMAND, MOST = np.array([0.1, 0.2, 0.0, 0.4, 0.3]), 14
METRICS = "cost", "lost", "orders"


def actions(stock):
    return range(MOST + 1 - stock)


def after(stock, order):
    return stock + order, (2.5 * (order > 0) + 0.1 * order, 0, order > 0)


def demands(level):
    for demand in range(len(DEMAND)):
        lost = max(demand - level, 0)
        yield DEMAND[demand], max(level - demand, 0), (0.3 * max(level - demand, 0) + 4 * lost, lost, 0)


def outcomes(stock, order):
    level, first = after(stock, order)
    for demand in range(len(DEMAND)):
        lost = max(demand - level, 0)
        cost = first[0] + 0.3 * max(level - demand, 0) + 4 * lost
        yield DEMAND[demand], max(level - demand, 0), (cost, lost, order > 0)


@pytest.fixture(scope="module")
def function():
    return mk.MDP.from_function(actions, outcomes, start=list(range(MOST + 1)), metrics=METRICS).replace(start=0)


@pytest.fixture(scope="module", params=["stored", "unstored", "after, stored", "after, unstored"])
def model(request):
    stages = {"outcomes": demands, "after": after} if "after" in request.param else {"outcomes": outcomes}
    store = "unstored" not in request.param
    model = mk.MDP.from_rule(actions, **stages, ranges=range(MOST + 1), start=0, metrics=METRICS, store=store)
    assert model.stored == store
    return model


def assert_agree(ours, theirs):
    assert ((ours.lower <= theirs.upper + 1e-13) & (theirs.lower <= ours.upper + 1e-13)).all()
    assert ours.values == pytest.approx(theirs.values, rel=3e-6, abs=1e-8)


@pytest.mark.parametrize("of", [None, {"lost": 3, "orders": 1}, {"cost": 0.1, "lost": -0.3}], ids=str)
@pytest.mark.parametrize("kind", [lambda **k: mk.Discounted(0.95, **k), mk.Average, lambda **k: mk.Horizon(9, **k)])
def test_the_best_policy_for_any_metric(model, function, kind, of):
    objective = kind(minimize=True, of=of)
    ours, theirs = mk.solve(model, objective), mk.solve(function, objective, rtol=1e-10)
    assert_agree(ours, theirs)
    assert_agree(ours, mk.evaluate(function, ours, objective, rtol=1e-10))
    assert_agree(ours, mk.evaluate(model, ours, objective))
    assert ours.q(3) == pytest.approx(theirs.q(3), rel=1e-5, abs=1e-4)
    assert ours.action(3) in theirs.best_actions(3)


def test_the_other_metrics_of_a_solution(model, function):
    assert (model.metrics, model.n_pairs, model.n_transitions) == (METRICS, function.n_pairs, function.n_transitions)
    ours, theirs = (mk.solve(each, mk.Average(minimize=True)) for each in (model, function))
    assert ours.summary()["value"].to_list() == pytest.approx(theirs.summary()["value"].to_list(), rel=1e-5)
    assert ours.metric("lost").q(0) == pytest.approx(theirs.metric("lost").q(0), abs=1e-4)
    assert mk.long_run_distribution(model, ours) == pytest.approx(mk.long_run_distribution(function, theirs))
    with pytest.raises(mk.ModelError, match="must not be maximised"):
        mk.solve(model, mk.Average())


def test_each_outcome_keeps_its_own_amounts(model):
    steps = mk.simulate(model, lambda stock: max(2 - stock, 0), mk.Horizon(30), episodes=3).to_frame()
    for stock, order, left, *amounts in steps["state", "action", "next_state", *METRICS].rows():
        assert any(left == o[1] and np.allclose(amounts, o[2]) for o in outcomes(stock, order))


def test_a_pickled_model_and_a_checkpoint(model, function, tmp_path):
    objective = mk.Discounted(0.9, minimize=True, of={"lost": 2, "cost": 1})
    for each in model, pickle.loads(pickle.dumps(model)):
        assert_agree(mk.solve(each, objective, checkpoint=tmp_path / "saved"), mk.solve(function, objective))


def test_stored_after_states_serve_the_other_objectives(function):
    model = mk.MDP.from_rule(actions, demands, after=after, ranges=range(MOST + 1), metrics=METRICS)
    for objective in mk.Total(until=0, minimize=True), mk.Reach(0, avoid=3), mk.Reach(0, within=3):
        assert_agree(mk.solve(model, objective), mk.solve(function, objective))
    assert model.outcomes(1, 1) == [(p, s, pytest.approx(tuple(map(float, r)))) for p, s, r in outcomes(1, 1) if p]


@pytest.mark.parametrize("store", [True, False])
@pytest.mark.parametrize("stages", [1, 2])
def test_the_bounds_allow_for_the_rounding_of_a_weighted_sum(store, stages):
    functions = {"outcomes": lambda state, action: ((1.0, 0, (1e9 / 3, 1e8 / 3 + 1e-3)),)}
    if stages == 2:
        functions = {"after": lambda s, a: (0, (1e9 / 3, 0.0)), "outcomes": lambda s: ((1.0, 0, (0, 1e8 / 3 + 1e-3)),)}
    model = mk.MDP.from_rule(lambda _: range(1), **functions, ranges=range(1), metrics=("a", "b"), store=store)
    exact = Fraction(0.1) * Fraction(1e9 / 3) - Fraction(1e8 / 3 + 1e-3)
    for objective, steps in (mk.Discounted, 0.5), (mk.Horizon, 2):
        found = mk.solve(model, objective(steps, of={"a": 0.1, "b": -1}), atol=1e-5)
        assert Fraction(found.lower[0]) <= 2 * exact <= Fraction(found.upper[0])


def queue_rates(waiting, speed):
    yield 1.0 * (waiting < 9), waiting + 1, (waiting + 2 * speed, 0.0)
    yield 0.7 * speed, waiting - 1, (waiting + 2 * speed, 0.5)


def queue_durations(waiting, speed):
    yield 0.6 - 0.2 * speed, min(waiting + 1, 9), (waiting + speed, 1.5)
    yield 0.4 + 0.2 * speed, max(waiting - 1, 0), (waiting + speed, 1 / (1 + speed))


@pytest.mark.parametrize(
    ("listed", "meaning"),
    [
        (queue_rates, {"metrics": ("cost_rate", "lump_cost"), "rates": True}),
        (queue_durations, {"metrics": ("cost", "duration")}),
    ],
)
def test_real_time(listed, meaning):
    def speeds(waiting):
        return range(3 if waiting else 1)

    rule = mk.MDP.from_rule(speeds, listed, ranges=range(10), **meaning)
    plain = mk.MDP.from_function(speeds, listed, start=list(range(10)), **meaning)
    assert (rule.time, rule.metrics) == (plain.time, ("cost",))
    for objective in mk.Discounted(rate=0.1, minimize=True), mk.Average(minimize=True):
        assert_agree(mk.solve(rule, objective), mk.solve(plain, objective))
        assert_agree(mk.evaluate(rule, [0] * 10, objective), mk.evaluate(plain, [0] * 10, objective))


BUMPS = np.random.default_rng(0).normal(size=(40, 60))


@pytest.mark.parametrize("form", ["range", "falling range", "generator"])
def test_false_summits_do_not_mislead_and_unused_after_states_are_not_asked(form):
    def yielded(state):
        for action in range(0, 60 if state[1] < 19 else 0, 2):  # noqa: UP028
            yield action

    def decide(state, action):
        return action, BUMPS[20 * state[0] + state[1], action] - 0.002 * (action - 30) ** 2

    def chance(target):
        yield 0.9 if target % 2 == 0 else 7.0, (0, target // 4), 0.0
        yield 0.1, (1, target % 20 + 1), 0.0

    listed = {
        "range": lambda state: range(0, 60 if state[1] < 19 else 0, 2),
        "falling range": lambda state: range(58, -1 if state[1] < 19 else 58, -2),
        "generator": yielded,
    }[form]
    ranges = {"mood": range(2), "place": range(20)}
    rule = mk.MDP.from_rule(listed, chance, after=decide, ranges=ranges, after_ranges=range(60), store=False)
    plain = mk.MDP.from_function(
        listed, lambda s, a: [(p, to, decide(s, a)[1]) for p, to, _ in chance(a)], start=list(rule.states)
    )
    for objective in mk.Discounted(0.99), mk.Discounted(0.9, minimize=True):
        ours, theirs = mk.solve(rule, objective), mk.solve(plain, objective)
        assert_agree(ours, theirs)
        assert list(ours.policy) == list(theirs.policy)


def test_after_states_head_for_a_prize_that_is_too_far_to_measure():
    model = mk.MDP.from_rule(
        lambda place: range(-1, 2 if place < 200 else -1, 2),
        lambda place: ((1.0, place, 5.0 * (place == 200)),),
        after=lambda place, move: (max(place + move, 0), 0.0),
        ranges=range(201),
        store=False,
    )
    assert set(mk.solve(model, mk.Discounted(0.5)).policy[:200]) == {1}


def test_savings_are_proven_in_one_pass_over_the_pairs(monkeypatch):
    assets, moves = np.linspace(0, 20, 200), np.array([[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]])
    cash = 1.02 * assets + np.array([[0.5], [1], [2]])
    affordable = np.searchsorted(assets, cash)

    def incomes(state):
        for income in range(3):
            yield moves[state[0], income], (income, state[1]), 0.0

    model = mk.MDP.from_rule(
        lambda state: range(affordable[state]),
        incomes,
        after=lambda state, saved: ((state[0], saved), np.log(cash[state] - assets[saved])),
        ranges={"income": range(3), "assets": range(200)},
        store=False,
    )
    solution, values = mk.solve(model, mk.Discounted(0.9)), np.zeros((3, 200))
    eaten = cash[..., None] - assets
    utility = np.log(eaten, out=np.full(eaten.shape, -np.inf), where=eaten > 0)
    for _ in range(320):
        values = (q := utility + 0.9 * (moves @ values)[:, None]).max(axis=2)
    assert ((solution.lower - 1e-12 <= values.ravel()) & (values.ravel() <= solution.upper + 1e-12)).all()
    assert (solution.policy == q.argmax(axis=2).ravel()).all()
    assert solution.statistics["certificate"].runs == 1

    shares = np.full(600, 1 / 600)
    for _ in range(2000):
        shares = (
            moves.T @ np.bincount(solution.policy + np.arange(600) // 200 * 200, shares, 600).reshape(3, -1)
        ).ravel()
    assert mk.long_run_distribution(model, solution) == pytest.approx(shares, abs=1e-12)
    monkeypatch.setattr("mdpkit.analysis.stationary._QUICK", 0)
    monkeypatch.setattr("mdpkit.analysis.stationary._DEAREST", 0)
    assert np.abs(mk.long_run_distribution(model, solution) - shares).sum() < 1e-7


TIMED = {"outcomes": lambda state, action: ((1.0, 0, (1.0, state - 1.0)),), "after": None}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"after": lambda s, a: (s + a + 1, (0, 0, 0))}, "state 0, action 14: the after-state 15 leaves its ranges"),
        ({"after": lambda s, a: (s, (0, np.nan, 0))}, "state 0, action 0: the lost is nan"),
        ({"after": lambda s, a: (s, 0.0)}, r"must return \(after_state, \(cost, lost, orders\)\)"),
        ({"outcomes": lambda s: ((0.5, s, (0, 0, 0)),)}, "after-state 0: the probabilities sum to 0.5"),
        ({"outcomes": outcomes}, r"must be outcomes\(after_state\), but it takes \(stock, order\)"),
        ({"after": None, "after_ranges": range(3)}, "Give the function `after` too"),
        ({"device": "gpu"}, "several metrics cannot be solved on a GPU"),
        ({"device": "gpu", "metrics": ["cost"]}, "after-states cannot be solved on a GPU"),
        ({"metrics": ("cost", "lost", "duration")}, "After-states do not go with durations"),
        (TIMED | {"metrics": ("cost", "duration"), "store": False}, "durations needs a stored table"),
        (TIMED | {"metrics": ("cost", "duration")}, "state 0, action 0: the duration is -1"),
        (TIMED | {"rates": True}, "Call it 'cost_rate'"),
        (TIMED, r"must yield \(probability, next_state, \(cost, lost, orders\)\)"),
    ],
)
def test_faults_and_what_does_not_go_together(changes, message):
    given = {"actions": actions, "outcomes": demands, "after": after, "ranges": range(MOST + 1), "metrics": METRICS}
    with pytest.raises(mk.ModelError, match=message):
        mk.MDP.from_rule(**given | changes)
