"""A slow reference in rational arithmetic, which tries every policy. It shares no code with mdpkit.

A model is `{state: {action: [(probability, next_state, reward), ...]}}`; a terminal state has no actions.
"""

from fractions import Fraction
from itertools import product
from math import inf, isnan, nan

import mdpkit as mk


def build(model):
    rows = [(s, a, t, p, r) for s in model for a in model[s] for p, t, r in model[s][a]]
    return mk.MDP.from_table(rows)


def exact_row(outcomes):
    """The chance of each next state, and the expected reward, with the floats divided by their exact sum."""
    total = sum(Fraction(p) for p, _, _ in outcomes)
    chances, reward, size = {}, 0, 0
    for p, t, r in outcomes:
        chances[t] = chances.get(t, 0) + Fraction(p) / total
        reward += Fraction(p) / total * Fraction(r)
        size += Fraction(p) / total * abs(Fraction(r))
    return chances, Fraction(0) if abs(reward) <= size / 2**50 else reward


def chain_of(model, policy, stops=()):
    """Each acting state's row under `policy`, which gives an action or `{action: weight}`."""
    chain = {}
    for s in model:
        if model[s] and s not in stops:
            mix = policy[s] if isinstance(policy[s], dict) else {policy[s]: 1}
            rows = [(Fraction(w), *exact_row(model[s][a])) for a, w in mix.items() if w]
            chain[s] = exact_row([(w * p, t, r) for w, chances, r in rows for t, p in chances.items()])
    return chain


def solve_linear(states, chain, reward, discount=1):
    """v = reward + discount·Pv on `states`, with v = 0 elsewhere."""
    states = list(states)
    rows = [[(s == t) - discount * chain[s][0].get(t, Fraction(0)) for t in states] + [reward[s]] for s in states]
    for i in range(len(states)):
        pivot = next(k for k in range(i, len(rows)) if rows[k][i])
        rows[i], rows[pivot] = rows[pivot], rows[i]
        rows[i] = [Fraction(x) / rows[i][i] for x in rows[i]]
        for k, row in enumerate(rows):
            if k != i and row[i]:
                rows[k] = [x - row[i] * y for x, y in zip(row, rows[i], strict=True)]
    return {s: row[-1] for s, row in zip(states, rows, strict=True)}


def closure(chain, state):
    seen, waiting = {state}, [state]
    while waiting:
        for t in chain.get(waiting.pop(), ({},))[0]:
            if t not in seen:
                seen.add(t)
                waiting.append(t)
    return seen


def recurrent_gains(chain):
    """The gain of each recurrent state: the reward between two visits to it, over the time between them."""
    gains = {}
    for s in chain:
        around = closure(chain, s)
        if all(s in closure(chain, t) for t in around):
            earned = solve_linear(around - {s}, chain, {t: chain[t][1] for t in around})
            time = solve_linear(around - {s}, chain, dict.fromkeys(around, 1))
            gains[s] = (chain[s][1] + mean(chain[s][0], earned)) / (1 + mean(chain[s][0], time))
    return gains


def mean(chances, values):
    return sum(p * values.get(t, 0) for t, p in chances.items())


def final_mean(chain, final):
    """The expected entry of `final` at the first of its states that is entered, or 0."""
    passing = [s for s in chain if s not in final and closure(chain, s) & set(final)]
    return solve_linear(passing, chain, {s: mean(chain[s][0], final) for s in passing}) | final


def total(chain):
    """Not a number where the sum swings for ever, or mixes the two infinities."""
    gains, values = recurrent_gains(chain), {}
    for s in chain:
        endless = [t for t in closure(chain, s) if t in gains and chain[t][1]]
        if endless:
            values[s] = sum(inf if gains[t] > 0 else -inf if gains[t] < 0 else nan for t in endless)
    passing = [s for s in chain if s not in values and s not in gains]
    return values | solve_linear(passing, chain, {s: chain[s][1] for s in passing})


def policy_values(model, policy, objective):
    worst = inf if objective.minimize else -inf
    match objective:
        case mk.Discounted(discount):
            chain = chain_of(model, policy)
            values = solve_linear(chain, chain, {s: chain[s][1] for s in chain}, Fraction(discount))
        case mk.Total(None):
            values = total(chain_of(model, policy))
        case mk.Total(goal):
            chain = chain_of(model, policy, goal)
            arrives = final_mean(chain, dict.fromkeys(goal, 1))
            values = total(chain) | {s: worst for s in model if arrives.get(s) != 1}
        case mk.Reach(goal, avoid):
            values = final_mean(chain_of(model, policy, [*goal, *(avoid or ())]), dict.fromkeys(goal, 1))
        case mk.Average():
            chain = chain_of(model, policy)
            values = final_mean(chain, recurrent_gains(chain))
    return {s: values.get(s, 0) for s in model}


def policies(model):
    acting = [s for s in model if model[s]]
    return [dict(zip(acting, choice, strict=True)) for choice in product(*(model[s] for s in acting))]


def optimal_values(model, objective):
    """The best over all policies; not a number if some policy's total is undefined and none is the best infinity."""
    every, (pick, best) = (
        [policy_values(model, p, objective) for p in policies(model)],
        ((min, -inf) if objective.minimize else (max, inf)),
    )
    values = {}
    for s in model:
        found = [v[s] for v in every]
        values[s] = best if best in found else nan if any(map(isnan, found)) else pick(found)
    return values


def horizon_values(model, objective, policy_at=None):
    """The values at each step: the best ones, or those of `policy_at(state, step)`."""
    pick, stages = (
        min if objective.minimize else max,
        [{s: Fraction(v) for s, v in (objective.terminal_values or {}).items()}],
    )
    for step in reversed(range(objective.steps)):
        stage = {}
        for s in model:
            rows = [exact_row(model[s][a]) for a in model[s] if policy_at is None or a == policy_at(s, step)]
            stage[s] = pick((r + Fraction(objective.discount) * mean(p, stages[0]) for p, r in rows), default=0)
        stages.insert(0, stage)
    return stages[:-1]


def random_model(rng, rewards, *, most_states=5, terminals=2):
    """A small model full of ties, self-loops and dead ends. `rewards(rng)` draws a reward."""
    n = rng.randint(1, most_states)
    states = range(n + rng.randint(0, terminals))
    model = {s: {} for s in range(n)}
    for s in range(n):
        for a in range(rng.randint(1, 3)):
            if a and rng.random() < 0.15:
                model[s][a] = model[s][a - 1]
                continue
            weights = [rng.choice([1, 1, 2, 3, rng.random() + 0.01]) for _ in range(rng.choice([1, 1, 1, 2, 2, 3]))]
            shared = rewards(rng) if rng.random() < 0.7 else None
            model[s][a] = [
                (
                    w / sum(weights),
                    s if rng.random() < 0.15 else rng.choice(states),
                    rewards(rng) if shared is None else shared,
                )
                for w in weights
            ]
    entered = {t for s in range(n) for outcomes in model[s].values() for _, t, _ in outcomes}
    return model | {t: {} for t in sorted(entered) if t >= n}


def assert_within(solution, values):
    for s, lower, upper in zip(solution.model.states, solution.lower.tolist(), solution.upper.tolist(), strict=True):
        assert lower <= values[s] <= upper, f"state {s}: {float(values[s])} is outside [{lower}, {upper}]"
        assert lower <= solution.value(s) <= upper


def assert_default_width(solution, model):
    sizes = [abs(r) for s in model for outcomes in model[s].values() for _, _, r in outcomes]
    sizes += [abs(v) for v in solution.values.tolist() if abs(v) < inf]
    atol = 1e-300 if isinstance(solution.objective, mk.Reach) else max(1e-9 * max(sizes), 1e-300)
    for value, lower, upper in zip(solution.values.tolist(), solution.lower, solution.upper, strict=True):
        assert lower == upper or upper - lower <= atol + 1e-6 * abs(value) < inf


def assert_promise(model, objective, solution):
    """The optimum and the returned policy's own value lie within bounds that are close enough."""
    assert_within(solution, optimal_values(model, objective))
    assert_within(solution, policy_values(model, {s: solution.action(s) for s in model}, objective))
    assert_default_width(solution, model)
    for s in model:
        assert solution.action(s) in (solution.best_actions(s) or [None])
