"""Durations and rates in every builder, and in all that follows a solve."""

import numpy as np
import pytest

import mdpkit as mk

QUEUE = "state,action,next_state,rate,cost_rate\n0,a,1,3,0\n1,a,2,3,1\n1,a,0,4,1\n2,a,1,4,2\n"
JOBS = "state,action,next_state,probability,reward,duration\nshop,small,shop,1,3,1\nshop,big,shop,1,10,5\n"
SHARES = np.array([16, 12, 9]) / 37
CHEAPEST = mk.Average(minimize=True)


def test_a_queue_from_a_table_from_a_generator_and_from_functions(save):
    generator = np.array([[-3, 3, 0], [4, -7, 3], [0, 4, -4]])

    def events(waiting, _):
        yield 3 * (waiting < 2), waiting + 1, waiting
        yield 4 * (waiting > 0), waiting - 1, waiting

    for model in (
        mk.read(save(QUEUE)),
        mk.MDP.from_arrays([generator], {"cost_rate": [0, 1, 2]}, layout="action,state,next", rates=True),
        mk.MDP.from_pairs(generator.clip(0), {"cost_rate": [0, 1, 2]}, [0, 1, 2], [0, 0, 0], rates=True),
        mk.MDP.from_function(lambda _: ["a"], events, start=0, metrics=["cost_rate"], rates=True),
    ):
        solution = mk.solve(model, CHEAPEST)
        assert (model.time, model.metrics, solution.value(0)) == ("rates", ("cost",), pytest.approx(30 / 37))
        assert mk.long_run_distribution(model, solution) == pytest.approx(SHARES, rel=1e-12)
        assert generator @ solution.relative_values + [0, 1, 2] == pytest.approx([30 / 37] * 3, rel=1e-5)
        discounted = np.linalg.solve(0.1 * np.eye(3) - generator, [0, 1, 2])
        assert mk.solve(model, mk.Discounted(rate=0.1, minimize=True)).values == pytest.approx(discounted)


def test_the_shorter_job_pays_more_in_an_hour(save):
    solution = mk.solve(mk.read(save(JOBS)), mk.Average())
    assert (solution.value("shop"), solution.best_actions("shop")) == (pytest.approx(3), ["small"])
    assert solution.q("shop") == pytest.approx({"small": 0, "big": -5}, abs=1e-5)
    assert solution.model.outcomes("shop", "big") == [(1, "shop", (10, 5))]
    assert mk.evaluate(solution.model, "uniform", mk.Average()).value("shop") == pytest.approx(13 / 6)


def test_maintenance_as_published():
    """Tijms (2003), example 6.1.1, with the two days of a forced repair as one transition."""
    wear = {1: [0.9, 0.1, 0, 0, 0], 2: [0, 0.8, 0.1, 0.05, 0.05], 3: [0, 0, 0.7, 0.1, 0.2], 4: [0, 0, 0, 0.5, 0.5]}
    rows = [(s, "none", t, p, 0, 1) for s, row in wear.items() for t, p in enumerate(row, 1)]
    rows += [(s, "repair", 1, 1, cost, days) for s, cost, days in [(2, 7, 1), (3, 7, 1), (4, 5, 1), (5, 10, 2)]]
    solution = mk.solve(mk.MDP.from_table(rows, metrics=["cost", "duration"]), CHEAPEST)
    assert solution.value(1) == pytest.approx(0.43378995)
    assert solution.policy.tolist() == ["none"] * 3 + ["repair"] * 2


def test_a_state_with_no_way_out_accrues_for_ever(save):
    path = save("state,action,next_state,rate,reward_rate,lump_reward\nup,run,down,2,5,-1\ndown,wait,up,0,1,9\n")
    solution = mk.solve(mk.read(path), mk.Discounted(rate=0.5))
    assert solution.values == pytest.approx([(5 + 2 * (-1 + 2)) / 2.5, 2])
    arrays = mk.MDP.from_pairs(
        [[0, 2], [0, 0]], {"reward_rate": [5, 1], "lump_reward": [-1, 9]}, [0, 1], [0, 0], rates=True
    )
    assert mk.solve(arrays, solution.objective).values == pytest.approx(solution.values)


@pytest.mark.parametrize("objective", [mk.Average(), mk.Discounted(0.8), mk.Total("done")], ids=str)
@pytest.mark.parametrize("rates", [False, True])
def test_simulation_agrees(objective, rates, either_way):
    def outcomes(state, action):
        yield (2 + action if rates else 0.75), "b" if state == "a" else "a", (4 * action, 1 + action, 1)
        yield 0.25, "done" if objective.has_goal else state, (-2, 1 + action, 2 + 3 * (state == "a"))

    metrics = ("lump_reward", "reward_rate", "lump_stops") if rates else ("reward", "stops", "duration")
    model = mk.MDP.from_function(lambda s: [0, 1] * (s != "done"), outcomes, start="a", metrics=metrics, rates=rates)
    played = mk.simulate(
        model,
        "uniform",
        objective,
        episodes=10 if objective.is_per_step else 1500,
        max_steps=None if objective.discount < 1 else 1000,
    )
    exact = mk.evaluate(model, "uniform", objective)
    for (name, mean, error), (_, value, _, _) in zip(played.summary().rows(), exact.summary().rows(), strict=True):
        assert abs(mean - value) < 4.5 * error < 0.25 * abs(value), name
    assert played.to_frame(3)["duration"].sum() == pytest.approx(played.times[:3].sum())


def test_a_log_keeps_its_durations(save):
    log = save("state,action,reward,next_state,duration\na,go,1,a,2\na,go,5,a,3\n")
    assert mk.solve(mk.MDP.from_experience(log, few=0), mk.Average()).value("a") == pytest.approx(6 / 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOBS.replace("10,5", "10,0"), "line 3: .* the duration is 0.0. It must be positive"),
        (JOBS.replace("10,5", "10,-2"), "line 3: .* the duration is -2.0"),
        (JOBS.replace("10,5", "10,"), "line 3: the duration is missing"),
        (JOBS.replace("reward", "reward_rate"), "'reward_rate' is for continuous time"),
        (QUEUE.replace("cost_rate", "cost"), "'cost' could accrue .* 'cost_rate' .* 'lump_cost'"),
        (QUEUE.replace("0,4,1", "0,-4,1"), "line 4: .* the rate of moving to 0 is -4.0"),
        (QUEUE.replace("0,4,1", "0,4,7"), "line 4: .* the cost_rate is 7 here, and 1 for another outcome"),
        (QUEUE.replace("cost_rate", "note"), "no 'reward_rate' column"),
        ("state,action,next_state,rate,cost_rate,duration\n0,a,0,3,0,1\n", "both rates and durations"),
        ("step,state,action,to,p,reward,duration\n0,a,go,a,1,1,1\n1,a,go,a,1,1,1\n", "Step 0 has durations"),
    ],
)
def test_faults(text, message, save):
    with pytest.raises(mk.ModelError, match=message):
        mk.read(save(text))


def test_what_goes_by_whole_steps_refuses_them(save):
    model = mk.read(save(JOBS), start="shop")
    for call in (
        lambda: mk.solve(model, mk.Horizon(3)),
        lambda: mk.solve(model, mk.Reach("shop", within=3)),
        lambda: mk.simulate(model, "uniform", mk.Horizon(3)),
        lambda: mk.learn(model, mk.QLearning(), mk.Discounted(0.9), steps=10),
        lambda: next(iter(mk.textbook.value_iteration(model, 0.9))),
    ):
        with pytest.raises(mk.ModelError, match="whole steps, and the model has durations"):
            call()


def test_a_rate_is_a_discount():
    assert mk.solve(mk.MDP.from_table([(0, 0, 0, 1, 1)]), mk.Discounted(rate=np.log(2))).value(0) == pytest.approx(2)
    for wrong in {"discount": 0.9, "rate": 0.1}, {"rate": -1}, {"rate": 1e-20}:
        with pytest.raises(mk.ModelError, match="rate"):
            mk.Discounted(**wrong)


def test_replacing_one_part_of_a_metric_keeps_the_other(save):
    paying = mk.read(save(QUEUE)).replace(rewards={"lump_cost": [1, 1, 1]})
    jumps = SHARES @ [3, 7, 4]
    assert mk.solve(paying, CHEAPEST).summary()["value"].item() == pytest.approx(30 / 37 + jumps)
    assert mk.solve(paying.replace(rewards={"cost_rate": [2, 2, 2]}), CHEAPEST).value(0) == pytest.approx(2 + jumps)
