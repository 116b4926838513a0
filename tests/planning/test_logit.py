"""Logit choice, against closed forms and a slow reference in 120 decimal digits."""

import os
import pickle
from decimal import Context, Decimal, localcontext
from math import exp, log

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.special import logsumexp, softmax

import mdpkit as mk
from mdpkit.cli import main
from mdpkit.planning.certify.span import certify
from mdpkit.planning.task import Task

CASES = int(os.environ.get("MDPKIT_TEST_CASES", "150")) // 2
UNIT = 2.0**-53


@pytest.fixture(autouse=True)
def many_digits():
    with localcontext(Context(prec=120)):
        yield


class Reference:
    """A model's numbers as decimals. A policy is `{action: probability}` for each state."""

    def __init__(self, model, objective):
        self.discount, self.temperature = Decimal(objective.discount), Decimal(objective.temperature)
        self.sign, self.rows = -1 if objective.minimize else 1, []
        for state in model.states:
            self.rows.append({})
            for action in model.actions(state):
                outcomes = model.outcomes(state, action)
                total = sum(Decimal(p) for p, _, _ in outcomes)
                moves = [(Decimal(p) / total, model.states.position(after)) for p, after, _ in outcomes]
                self.rows[-1][action] = sum(Decimal(p) / total * Decimal(r) for p, _, r in outcomes), moves

    def q(self, values):
        def of(reward, moves):
            return reward + self.discount * sum(p * values[after] for p, after in moves)

        return [{action: of(*row) for action, row in rows.items()} for rows in self.rows]

    def step(self, values):
        """Tv, and the logarithms of the logit probabilities."""
        backed_up, logs, scale = [], [], self.sign * self.temperature
        for q in self.q(values):
            best = max(q.values(), key=lambda value: self.sign * value, default=Decimal(0))
            gaps = {action: (value - best) / scale for action, value in q.items()}
            bonus = sum(gap.exp() for gap in gaps.values() if gap > -1000).ln() if q else 0
            backed_up.append(best + scale * bonus)
            logs.append({action: gap - bonus for action, gap in gaps.items()})
        return backed_up, logs

    def policy_step(self, policy, values):
        scale = self.sign * self.temperature
        return [
            sum((p * (q[action] - scale * p.ln()) for action, p in chances.items()), Decimal(0))
            for chances, q in zip(policy, self.q(values), strict=True)
        ]

    def evaluate(self, policy):
        n = len(policy)
        system = np.array([[Decimal(i == j) for j in range(n + 1)] for i in range(n)])
        system[:, n] = self.policy_step(policy, [0] * n)
        for state, chances in enumerate(policy):
            for action, chance in chances.items():
                for p, after in self.rows[state][action][1]:
                    system[state, after] -= self.discount * chance * p
        for i in range(n):
            system[i] /= system[i, i]
            system -= np.outer(system[:, i] * (np.arange(n) != i).tolist(), system[i])
        return list(system[:, n])

    def solve(self):
        values = [Decimal(0)] * len(self.rows)
        for _ in range(300):
            backed_up, logs = self.step(values)
            change = max(abs(new - old) for new, old in zip(backed_up, values, strict=True))
            if change <= max(self.temperature, *map(abs, values)) / 10**100:
                return backed_up, logs
            values = self.evaluate([{a: x.exp() for a, x in each.items() if x > -1000} for each in logs])
        raise AssertionError("The reference has not converged.")


def policy_of(solution, step=0):
    listed = [{a: Decimal(p) for a, p in solution.probabilities(s, step).items()} for s in solution.model.states]
    return [{action: p / sum(chances.values()) for action, p in chances.items()} for chances in listed]


def assert_within(values, lower, upper):
    for value, low, high in zip(values, lower, upper, strict=True):
        slack = abs(value) / 10**70  # For the reference's own rounding.
        assert Decimal(low) - slack <= value <= Decimal(high) + slack


def assert_probabilities(solution, logs, values, step=0):
    """A logarithm may be off by some roundings of the largest value, over the temperature."""
    blur = 100 * UNIT * float(max(map(abs, values))) / solution.objective.temperature
    for state, expected in zip(solution.model.states, logs, strict=True):
        found = solution.probabilities(state, step)
        assert sum(found.values()) == pytest.approx(1 if expected else 0, abs=1e-14)
        for action, truth in expected.items():
            if action in found:
                assert abs(log(found[action]) - float(truth)) <= blur + 1e-14 * (1 - float(truth))
            else:
                assert truth < -700 + blur


def random_model(rng, n=None, *, may_end=True):
    """Also returns the scale of its rewards. A few are huge penalties or prizes, and some actions are twins."""
    n, scale = n or int(rng.integers(1, 6)), 10.0 ** rng.choice([0, 0, 0, -30, -6, 5, 25])
    ends, rows = int(may_end and rng.random() < 0.4), []
    for state in range(n):
        for action in range(rng.integers(1, 5)):
            if not action or rng.random() < 0.85:
                successors = rng.choice(n + ends, min(n + ends, rng.integers(1, 4)), replace=False).tolist()
                chances = rng.dirichlet(np.full(len(successors), rng.choice([0.1, 1]))).tolist()
                reward = scale * rng.normal() * rng.choice([1, 0, 100, 1e12], p=[0.8, 0.1, 0.07, 0.03])
            rows += [(state, f"a{action}", s, p, reward) for s, p in zip(successors, chances, strict=True) if p]
    return mk.MDP.from_table(rows), scale


def random_settings(rng, scale):
    temperature = scale * 10.0 ** rng.choice([0, 0, 0, -1, -2, -5, -20, 3, 12])
    return {"temperature": temperature, "minimize": bool(rng.integers(2))}


def random_discounted(rng):
    model, scale = random_model(rng)
    return model, mk.Discounted(rng.choice([0, 0.5, 0.9, 0.99, 0.9999]), **random_settings(rng, scale))


def test_discounted_values_policy_and_probabilities(either_way):
    for seed in range(CASES):
        model, objective = random_discounted(np.random.default_rng(seed))
        solution, reference = mk.solve(model, objective), Reference(model, objective)
        values, logs = reference.solve()
        assert_within(values, solution.lower, solution.upper)
        assert_within(reference.evaluate(policy_of(solution)), solution.lower, solution.upper)
        assert_probabilities(solution, logs, values)


def test_any_values_give_true_bounds():
    for seed in range(CASES):
        model, objective = random_discounted(rng := np.random.default_rng(seed))
        reference, sign = Reference(model, objective), -1 if objective.minimize else 1
        values = reference.solve()[0]
        for size in 1e-15, 1e-9, 1, 1e20, 1e290, np.nan:
            operator = Task(model, objective, 1e-6, None).operator()
            with np.errstate(all="ignore"):
                guess = sign * np.array(values, float) * (1 + size * rng.normal(size=len(values)))
                answer = certify(operator, guess, rng.integers(0, 99, len(guess), np.uint32))
            assert_within([sign * value for value in values], answer.lower, answer.upper)
            if np.isfinite(answer.lower).all():
                policy = mk.Policy(model.states, model.action_labels, operator.rule(model.choices, answer.policy))
                own = reference.evaluate(policy_of(mk.evaluate(model, policy, mk.Discounted(0))))
                assert_within([sign * value for value in own], answer.lower, answer.upper)


def test_horizons_with_terminal_values_and_rows_that_differ_by_step():
    for seed in range(CASES):
        rng = np.random.default_rng(seed)
        (model, scale), steps = random_model(rng), int(rng.integers(1, 11))
        if seed % 3 == 0:
            model = mk.MDP.from_steps([random_model(rng, 3, may_end=False)[0] for _ in range(steps)])
        final = model.acting * scale * rng.choice([0, 1, -3, 1e15], len(model.states), p=[0.3, 0.3, 0.3, 0.1])
        objective = mk.Horizon(steps, rng.choice([1, 0.9]), final, **random_settings(rng, scale))
        solution = mk.solve(model, objective)
        frame, best = solution.to_frame().unique(["step", "state"], maintain_order=True), list(map(Decimal, final))
        own = best
        for step in reversed(range(steps)):
            reference, ahead = Reference(model.at(step), objective), best
            (best, logs), own = reference.step(best), reference.policy_step(policy_of(solution, step), own)
            rows = frame.filter(step=step)
            assert_within(best, rows["lower"], rows["upper"])
            assert_within(own, rows["lower"], rows["upper"])
            final = [*final, *best, *ahead]
            assert_probabilities(solution, logs, final, step)
        again = mk.evaluate(model, solution, objective)
        assert_within(own, again.lower, again.upper)


def test_a_given_policy_earns_its_entropy():
    for seed in range(CASES):
        model, objective = random_discounted(rng := np.random.default_rng(seed))
        actions = {state: model.actions(state) for state in model.states if model.actions(state)}
        policy = {s: dict(zip(a, rng.dirichlet(np.full(len(a), 0.1)), strict=True)) for s, a in actions.items()}
        solution = mk.evaluate(model, policy, objective)
        assert_within(Reference(model, objective).evaluate(policy_of(solution)), solution.lower, solution.upper)


def test_a_huge_terminal_penalty_blurs_only_the_states_that_risk_it():
    rows = [("a", "stay", "a", 1, 1), ("a", "go", "b", 1, 2), ("b", "stay", "b", 1, 0), ("c", "go", "a", 1, 3)]
    solution = mk.solve(mk.MDP.from_table(rows), mk.Horizon(4, 1, {"b": -1e30, "c": -1e30}, temperature=1))
    assert 4 - 1e-12 < solution.lower[0] <= 4 <= solution.upper[0] < 4 + 1e-12
    assert solution.value("c", 3) == 3
    assert solution.probabilities("a") == {"stay": 1}


def bus_engine(n):
    moves = [(s, min(s + jump, n - 1), p) for s in range(n) for jump, p in enumerate([0.3919, 0.5953, 0.0128])]
    rows = [(s, "keep", after, p, -0.2 * s / n) for s, after, p in moves]
    return mk.MDP.from_table(rows + [(s, "replace", after, p, -10.0) for s in range(n) for _, after, p in moves[:3]])


@pytest.mark.parametrize("temperature", [1, 0.02])
def test_the_bus_engine_has_accurate_log_probabilities_from_any_start(temperature):
    model, objective = bus_engine(30), mk.Discounted(0.9999, temperature=temperature)
    values, logs = Reference(model, objective).solve()
    far = mk.solve(model.replace(rewards=np.full(30, 1e20)), objective)
    for start in None, far, mk.solve(model, mk.Discounted(0.9999)):
        assert_probabilities(mk.solve(model, objective, rtol=0.1, warm_start=start), logs, values)


def scattered(n, *, ends=False, actions=3):
    rng = np.random.default_rng(n)
    places = np.arange(n * actions).repeat(6), rng.integers(0, n + ends, 6 * n * actions)
    moves = sparse.csr_array((rng.dirichlet(np.ones(6), n * actions).ravel(), places), (n * actions, n + ends))
    return mk.MDP.from_pairs(moves, rng.normal(size=n * actions), np.arange(n).repeat(actions), [*range(actions)] * n)


def grid(side):
    def outcomes(state, step):
        after = tuple(min(max(x + dx, 0), side - 1) for x, dx in zip(state, step, strict=True))
        return [(1, after, float(after == (side - 1, side - 1)))]

    return mk.MDP.from_function(lambda _: [(0, 1), (1, 0), (0, -1), (-1, 0)], outcomes, start=(0, 0))


def stock(most):
    def outcomes(held, order):
        return [(0.25, max(held + order - demand, 0), min(held, 2) - 0.1 * held - 0.3 * order) for demand in range(4)]

    return mk.MDP.from_function(lambda held: range(most + 1 - held), outcomes, start=0)


LARGE = {
    "bus": lambda: bus_engine(3000),
    "scattered": lambda: scattered(700),
    "ending": lambda: scattered(700, ends=True),
    "grid": lambda: grid(40),
    "shared rows": lambda: stock(120),
}


@pytest.mark.parametrize(("discount", "temperature"), [(0.9, 1), (0.9999, 1), (0.99, 1e-4)])
@pytest.mark.parametrize("name", LARGE)
def test_large_models_leave_newton_nothing_to_correct(name, discount, temperature):
    model = LARGE[name]()
    solution, n = mk.solve(model, mk.Discounted(discount, temperature=temperature)), len(model.states)
    first, successor, probability = model.dynamics.outcomes()
    moves, choices = sparse.csr_array((probability, successor, first), (model.n_pairs, n)), model.choices
    q = np.full((n, len(model.action_labels)), -np.inf)
    q[~model.acting, 0] = 0
    q[choices.owner, choices.action] = (model.rewards + discount * moves @ solution.values) / temperature
    chances = softmax(q, axis=1)[choices.owner, choices.action]
    chain = sparse.csr_array((chances, (choices.owner, np.arange(model.n_pairs))), (n, model.n_pairs)) @ moves
    residual = temperature * logsumexp(q, axis=1) - solution.values
    error = spsolve(sparse.csc_array(sparse.eye(n) - discount * chain), residual)
    size = np.abs(solution.values).max()
    assert np.abs(error).max() < 30 * UNIT * size / (1 - discount)
    assert (solution.upper - solution.lower).max() < 1e-9 * size
    assert solution.to_policy().weights(choices) == pytest.approx(chances, rel=1e-13 * (size / temperature + 100))
    assert solution.statistics["logit policy improvement"].runs < 40


SHOP = [("open", "sell", "open", 1, 3, 1), ("open", "swap", "open", 1, 3, 0), ("open", "rest", "open", 1, 1, 4)]


@pytest.fixture
def shop():
    return mk.MDP.from_table(SHOP, metrics=["reward", "cost"], start="open")


@pytest.mark.parametrize(("kind", "setting", "steps"), [(mk.Discounted, 0.75, 4), (mk.Horizon, 5, 5)])
def test_one_state_has_a_closed_form(shop, kind, setting, steps):
    objective, total = kind(setting, temperature=2, of="reward"), 2 * exp(1.5) + exp(0.5)
    solution = pickle.loads(pickle.dumps(mk.solve(shop, objective)))
    often, seldom = exp(1.5) / total, exp(0.5) / total
    assert solution.start_value == pytest.approx(steps * 2 * log(total), rel=1e-14)
    assert solution.probabilities("open") == pytest.approx({"sell": often, "swap": often, "rest": seldom}, rel=1e-14)
    assert solution.q("open")["rest"] == pytest.approx(solution.start_value + 2 * log(seldom))
    assert (solution.action("open"), solution.best_actions("open")) == ("sell", ["sell", "swap"])
    assert solution.to_frame()["probability"].to_list()[:3] == pytest.approx([often, often, seldom])
    plain = [steps * (6 * often + seldom), steps * (often + 4 * seldom)]
    assert solution.summary()["value"].to_list() == pytest.approx(plain)
    assert "temperature 2.0" in repr(solution)
    assert "temperature" not in repr(solution.metric("reward").objective)

    cheapest = mk.solve(shop, kind(setting, temperature=2, of="cost", minimize=True))
    assert cheapest.start_value == pytest.approx(-steps * 2 * log(exp(-0.5) + 1 + exp(-2)))
    assert cheapest.best_actions("open") == ["swap"]
    net = mk.solve(shop, kind(setting, temperature=2, of={"reward": 1, "cost": -1}))
    assert net.start_value == pytest.approx(steps * 2 * log(exp(1) + exp(1.5) + exp(-1.5)))
    assert mk.evaluate(shop, "uniform", objective).start_value == pytest.approx(steps * (7 / 3 + 2 * log(3)))
    assert mk.evaluate(shop, {"open": "rest"}, objective).start_value == pytest.approx(steps)


def test_a_temperature_of_zero_is_the_ordinary_objective():
    model = mk.read(mk.example("machine"))
    for kind, setting in (mk.Discounted, 0.9), (mk.Horizon, 3):
        assert kind(setting, temperature=0) == kind(setting)
        assert (
            mk.solve(model, kind(setting, temperature=0.0)).to_frame().equals(mk.solve(model, kind(setting)).to_frame())
        )
    assert repr(mk.Discounted(0.9, temperature=2)) == "Discounted(discount=0.9, temperature=2.0)"
    assert str(mk.Horizon(3, 0.5, temperature=2)) == "reward over 3 steps (discount 0.5, temperature 2.0)"
    assert mk.solve(model, mk.Horizon(0, temperature=1)).probabilities("new") == {}


@pytest.mark.parametrize("temperature", [-1, np.inf, np.nan, "1", None, np.ones(2)])
def test_a_temperature_is_a_finite_number_and_not_negative(temperature):
    for kind in mk.Discounted, mk.Horizon:
        with pytest.raises(mk.ModelError, match="The temperature is"):
            kind(0, temperature=temperature)


def test_what_does_not_go_with_a_temperature_is_refused(tmp_path):
    model, objective = mk.read(mk.example("machine")), mk.Discounted(0.9, temperature=1)
    timed = mk.MDP.from_table(SHOP[:1], metrics=["duration"])
    rule = mk.MDP.from_rule(lambda s: range(2), lambda s, a: [(1.0, a, 1.0)], ranges=range(2), store=False)
    for refused in (
        lambda: mk.Discounted(1, temperature=1),
        lambda: mk.solve(timed, objective),
        lambda: mk.evaluate(timed, "uniform", objective),
        lambda: mk.solve(rule, objective),
        lambda: mk.evaluate(rule, {0: 0, 1: 1}, objective),
        lambda: mk.solve(model, objective, checkpoint=tmp_path / "saved"),
        lambda: mk.simulate(model, "uniform", objective, start="new"),
        lambda: next(mk.textbook.value_iteration(model, objective)),
        lambda: mk.learning.learn(model, mk.learning.QLearning(), objective, steps=1),
    ):
        with pytest.raises(mk.ModelError, match="temperature"):
            refused()


def test_the_command_takes_a_temperature(tmp_path, capsys):
    model, saved = tmp_path / "shop.csv", str(tmp_path / "policy.csv")
    model.write_text("state,action,next_state,probability,reward\nopen,sell,open,1,1\nopen,rest,open,1,0\n")
    for aim in ["--discount", "0.5", "--temperature", "1"], ["--horizon", "2", "--temperature", "1"]:
        assert main(["solve", str(model), *aim, "-o", saved]) == 0
        assert main(["evaluate", str(model), saved, *aim]) == 0
        first = dict(zip(*(line.split(",") for line in capsys.readouterr().out.splitlines()[:2]), strict=True))
        assert float(first["probability"]) == pytest.approx(1 / (1 + exp(-1)))
        assert float(first["value"]) == pytest.approx(2 * log(1 + exp(1)))
    for aim in ["--average"], ["--discount", "1"], ["--reach", "open", "--horizon", "2"]:
        assert main(["solve", str(model), *aim, "--temperature", "1"]) != 0
        assert "--temperature" in capsys.readouterr().err
