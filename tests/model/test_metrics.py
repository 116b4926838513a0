"""Several named numbers on one model."""

import pickle
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from scipy.stats import poisson

import mdpkit as mk
from tests.planning import exact

TWO = "state,action,next_state,probability,reward,cost,Noise (dB)\ns,fast,end,1,10,4,70\ns,slow,end,1,2,0,30\n"
CHANCES = np.array([[[0.5, 0.5], [0, 1]], [[1, 0], [0.2, 0.8]]])


def from_arrays(rewards, **options):
    return mk.MDP.from_arrays(CHANCES, rewards, layout="state,action,next", **options)


def test_lost_sales_inventory():
    """Zipkin (2008): Poisson demand of mean 5, a holding cost of 1, a penalty of 4 and a lead time of 2."""
    demand = poisson.pmf(range(40), 5)

    def outcomes(state, order):
        stock, due = state
        for wanted, chance in enumerate(demand):
            left, lost = max(stock - wanted, 0), max(wanted - stock, 0)
            yield chance, (left + due, order), (left + 4 * lost, lost, left)

    names = {"metrics": ("cost", "lost", "stock"), "variables": ("stock", "due")}
    model = mk.MDP.from_function(lambda state: range(23 - sum(state)), outcomes, start=(0, 0), **names)
    solution = mk.solve(model, mk.Average(minimize=True))
    cost, lost, stock = solution.summary()["value"]
    assert (round(cost, 3), stock + 4 * lost) == (4.395, pytest.approx(cost, rel=1e-5))
    orders = mk.long_run_distribution(model, solution) @ solution.policy
    assert 1 - lost / 5 == pytest.approx(orders / 5, rel=1e-5)  # All that is ordered is sold.


@pytest.mark.parametrize("kind", [lambda **of: mk.Discounted(0.99, **of), mk.Average, lambda **of: mk.Total([0], **of)])
def test_weighted_sums_and_other_metrics_keep_the_promise(kind):
    for seed in range(60):
        rng = Random(seed)
        rows = exact.random_model(rng, lambda rng: (rng.choice([0, 0.1, 3]), rng.choice([1e-3, 700.1, 2100])))
        weights = {"a": rng.choice([-0.7, -1e-3, 0]), "b": rng.choice([-1, -1e-9])}

        def weighted(weights, rows=rows):
            a, b = Fraction(weights.get("a", 0)), Fraction(weights.get("b", 0))
            return {
                s: {act: [(p, t, a * Fraction(x) + b * Fraction(y)) for p, t, (x, y) in o] for act, o in own.items()}
                for s, own in rows.items()
            }

        model = mk.MDP.from_function(rows.get, lambda s, a, rows=rows: rows[s][a], start=list(rows), metrics=["a", "b"])
        solution = mk.solve(model, kind(of=weights))
        exact.assert_promise(weighted(weights), kind(), solution)
        values = exact.policy_values(weighted({"b": 1}), dict(solution.to_policy()), kind())
        exact.assert_within(other := solution.metric("b"), values)
        assert other.start_bounds[0] <= sum(values.values()) / len(values) <= other.start_bounds[1]


def test_the_default_is_never_guessed_and_costs_are_never_maximised(save):
    model = mk.read(save(TWO), metrics=["noise"], start="s")
    assert (model.metrics, model.outcomes("s", "slow")) == (("reward", "cost", "noise"), [(1, "end", (2, 0, 30))])
    for objective, message in [
        (mk.Total(), r"\['reward', 'cost', 'noise'\]. Choose one with of="),
        (mk.Total(of="cost"), "must not be maximised"),
        (mk.Total(of={"reward": 1, "nose": -1}), "no metric 'nose'"),
    ]:
        with pytest.raises(mk.ModelError, match=message):
            mk.solve(model, objective)
    solution = pickle.loads(pickle.dumps(mk.solve(model, mk.Total(of={"reward": 1, "cost": -2.5}))))
    assert (solution.action("s"), solution.q("s")) == ("slow", {"fast": 0, "slow": 2})
    assert "total (reward - 2.5 cost)" in repr(solution)
    assert solution.summary()["value"].to_list() == pytest.approx([2, 0, 30])
    assert mk.solve(model, mk.Reach("end")).start_value == 1
    assert from_arrays({"wear": [1, 2], "cost": [3, 4]}).costs


@pytest.mark.parametrize("of", [{}, {"a": float("nan")}, {"a": "1"}, ["a", "b"], 3])
def test_faulty_weights(of):
    with pytest.raises(mk.ModelError, match="must be a metric's name"):
        mk.Average(of=of)


@pytest.mark.parametrize(
    ("text", "metrics", "message"),
    [
        (TWO.replace(",30", ","), ["noise"], "line 3: the noise is missing"),
        (TWO, ["smell"], "no 'smell' column"),
        (TWO, ["probability"], "cannot be a metric"),
        (TWO, ["noise", "noise"], "a name twice"),
    ],
)
def test_faulty_columns(text, metrics, message, save):
    with pytest.raises(mk.ModelError, match=message):
        mk.read(save(text), metrics=metrics)


def test_metrics_in_a_table_of_their_own_in_the_wide_layout_and_in_a_log(save):
    bare, apart = save("state,action,to,p,cost\na,go,a,1,2\n"), save("action,wear\ngo,7\n", "wear.csv")
    wide = save("state,action,a,cost,wear\na,go,1,2,7\n", "wide.csv")
    log = save("state,action,cost,wear,next_state\na,go,1,7,a\na,go,3,7,a\n", "log.csv")
    for model in (
        mk.read(bare, rewards=apart, metrics=["wear"]),
        mk.read(wide, metrics=["wear"]),
        mk.MDP.from_experience(log, metrics=["wear"], few=0),
        mk.MDP.from_experience([("a", "go", 2, 7, "a")], metrics=["cost", "wear"], few=0),
    ):
        summary = mk.solve(model.replace(start="a"), mk.Average(minimize=True)).summary()
        assert dict(summary.select("metric", "value").rows()) == pytest.approx({"cost": 2, "wear": 7})


def test_terminal_values_go_only_with_their_own_metric():
    solution = mk.solve(
        from_arrays({"reward": [1, 1], "wear": [2, 2]}, start=0), mk.Horizon(3, terminal_values=[10, 10])
    )
    assert solution.summary()["value"].to_list() == pytest.approx([13, 6])


def test_any_metric_may_mark_an_action_as_missing():
    model = from_arrays({"cost": [[1, np.inf], [1, 1]], "wear": [[0, 0], [-np.inf, 2]], "moves": np.ones((2, 2, 2))})
    assert [model.outcomes(state, state) for state in (0, 1)] == [
        [(0.5, 0, (1, 0, 1)), (0.5, 1, (1, 0, 1))],
        [(0.2, 0, (1, 2, 1)), (0.8, 1, (1, 2, 1))],
    ]
    assert model.n_pairs == 2


def test_replacing_shares_the_transitions_and_keeps_the_other_metrics(contents):
    model, prices = from_arrays({"cost": [[1, 2], [3, 4]], "wear": [5, 6]}), np.array([[9.0, 8], [7, 6]])
    expected = contents(from_arrays({"cost": prices, "wear": [5, 6]}))
    for rewards in prices, {"cost": prices}, lambda state, action: prices[state, action]:
        other = model.replace(rewards=rewards, start={0: 0.25, 1: 0.75})
        assert (contents(other), other.start.tolist()) == (expected, [0.25, 0.75])
        assert other.dynamics is model.dynamics
    prices[:] = 0
    assert (contents(other), model.start, model.outcomes(0, 1)) == (expected, None, [(1, 1, (2, 5))])
    for rewards, message in [([1, 2, 3, 4], r"has shape \(4,\)"), ([1, np.nan], "state 1, action 0: the cost is nan")]:
        with pytest.raises(mk.ModelError, match=message):
            model.replace(rewards=rewards)


def test_new_rewards_follow_the_rows_as_they_were_given(contents):
    given = [[0, 1], [1, 0], [0.5, 0.5]], [1, 2, 3], [1, 0, 0], ["a", "b", "a"]
    replaced = mk.MDP.from_pairs(*given).replace(rewards=[7, 8, 9])
    assert contents(replaced) == contents(mk.MDP.from_pairs(given[0], [7, 8, 9], *given[2:]))


def test_simulation_learning_and_the_textbook_take_the_metric(save):
    model, quiet = mk.read(save(TWO), metrics=["noise"], start="s"), mk.Total(of="noise", minimize=True)
    assert mk.learn(model, mk.QLearning(), quiet, steps=300, seed=0).action("s") == "slow"
    assert mk.textbook.last(mk.textbook.value_iteration(model, quiet)).value("s") == 30
    played = mk.simulate(model, "uniform", mk.Total(of="reward"), episodes=50)
    assert played.metric("cost").returns.tolist() == ((played.returns - 2) / 2).tolist()
    assert set(played.to_frame().select("action", "reward", "cost", "noise").rows()) == {
        ("fast", 10, 4, 70),
        ("slow", 2, 0, 30),
    }


def test_a_further_metric_costs_a_float_for_each_pair():
    metrics = from_arrays({"cost": np.ones((2, 2, 2)), "wear": [1, 2]}).table.metrics.values()
    assert [(metric.by_pair.nbytes, metric.by_outcome, metric.error) for metric in metrics] == [(32, None, None)] * 2


@pytest.mark.parametrize(
    ("start", "chances"),
    [(2, [0, 0, 1]), ([0, 1], [0.5, 0.5, 0]), ([1, 0, 0], [1, 0, 0]), (np.array([0.25, 0, 0.75]), [0.25, 0, 0.75])],
)
def test_the_forms_of_a_start(start, chances):
    assert mk.MDP.from_pairs(np.eye(3), [0, 0, 0], range(3), [0, 0, 0], start=start).start.tolist() == chances
