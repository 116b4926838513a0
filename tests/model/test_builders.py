import gymnasium
import numpy as np
import pytest
from scipy import sparse

import mdpkit as mk

# By state, action and next state.
CHANCES = np.array([[[0.5, 0.5, 0], [0, 0, 1]], [[0, 1, 0], [0.25, 0, 0.75]], [[1, 0, 0], [0, 0, 1]]])
REWARDS = np.array([[1.0, 2], [3, 4], [5, 6]])
OUTCOMES = {
    (s, a): [(CHANCES[s, a, t], t, REWARDS[s, a]) for t in range(3) if CHANCES[s, a, t]] for s, a in np.ndindex(3, 2)
}


@pytest.mark.parametrize(
    ("layout", "axes"),
    [("state,action,next", (0, 1, 2)), ("action,state,next", (1, 0, 2)), ("state,next,action", (0, 2, 1))],
)
def test_every_layout(layout, axes, contents):
    for rewards in REWARDS, np.repeat(REWARDS[..., None], 3, axis=2).transpose(axes):
        assert contents(mk.MDP.from_arrays(CHANCES.transpose(axes), rewards, layout=layout)) == OUTCOMES


def test_sparse_matrices_by_action(contents):
    matrices = [sparse.coo_matrix(CHANCES[:, action]) for action in range(2)]
    assert contents(mk.MDP.from_arrays(matrices, REWARDS, layout="action,state,next")) == OUTCOMES


def test_rewards_by_state_and_missing_actions():
    assert mk.MDP.from_arrays(CHANCES, [7, 8, 9], layout="state,action,next").outcomes(1, 0) == [(1, 1, 8)]
    model = mk.MDP.from_arrays(CHANCES, [[1, -np.inf], [3, 4], [-np.inf, 0]], layout="state,action,next")
    assert [model.actions(state) for state in model.states] == [[0], [0, 1], [1]]


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5], [4, 1, 5, 0, 3, 2]])
def test_pairs_in_any_order_and_the_callers_arrays_stay_the_callers(kind, order, contents):
    matrix, rewards = kind(CHANCES.reshape(6, 3)[order]), REWARDS.ravel()[order]
    states, actions = np.divmod(np.array(order, np.uint32), np.uint32(2))
    model = mk.MDP.from_pairs(matrix, rewards, states, actions)
    for array in (
        rewards,
        states,
        actions,
        *([matrix] if kind is np.array else [matrix.data, matrix.indices, matrix.indptr]),
    ):
        array[:] = 0
    assert contents(model) == OUTCOMES


def test_a_model_cannot_be_changed():
    model = mk.MDP.from_function(lambda _: ["go"], lambda *_: [(1, "a", 0)], start="a")
    with pytest.raises(ValueError, match="read-only"):
        model.start[0] = 0
    with pytest.raises(TypeError):
        model.states[0] = "b"
    with pytest.raises(AttributeError):
        model.costs = True
    model.actions("a").clear()
    assert model.actions("a") == ["go"]


@pytest.mark.parametrize(
    ("matrix", "rewards", "states", "message"),
    [
        ([[1, 0], [0.5, 0.4]], [0, 0], [0, 1], r"state 1, action 'go': the probabilities sum to 0\.9,"),
        ([[1, 0], [0, 0]], [0, 0], [0, 1], "state 1, action 'go': the probabilities sum to 0,"),
        ([[1, 0], [2, -1]], [0, 0], [0, 1], "state 1, action 'go': the probability of moving to 1 is -1"),
        ([[1, 0], [np.nan, 1]], [0, 0], [0, 1], "moving to 0 is nan"),
        ([[1, 0], [0, 1]], [0, np.nan], [0, 1], "state 1, action 'go': the reward is nan"),
        ([[1, 0], [0, 1]], [0, 0], [1, 1], "Rows 0 and 1 are both for state 1"),
        ([[1, 0], [0, 1]], [0, 0], [0, 2], "Row 1 has the state 2"),
        ([[1, 0], [0, 1]], [0], [0, 1], r"rewards has shape \(1,\)"),
    ],
)
def test_faulty_pairs(matrix, rewards, states, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.MDP.from_pairs(matrix, rewards, states, ["go", "go"])


def test_rows_in_any_order(contents):
    rows = [(s, a, t, p, r) for (s, a), outcomes in OUTCOMES.items() for p, t, r in outcomes]
    for seed in range(10):
        model = mk.MDP.from_table(rows[at] for at in np.random.default_rng(seed).permutation(len(rows)))
        assert model.states == [0, 1, 2]
        assert {pair: sorted(found, key=lambda o: o[1]) for pair, found in contents(model).items()} == OUTCOMES


def test_named_states_and_actions_keep_their_order():
    model = mk.MDP.from_table([("b", "y", (0, 1), 1, 0), ("a", "x", "b", 1, 0), ("a", "y", "a", 1, 0)])
    assert (model.states, model.actions("a")) == (["b", "a", (0, 1)], ["x", "y"])
    assert "terminal: [(0, 1)]" in repr(model)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no transitions"),
        ([("a", "go", "a", 1, 0), ("a", "go", "a", 1)], "Row 1 is"),
        ([(["a"], "go", "a", 1, 0)], "Row 0 is"),
        ([("a", "go", float("nan"), 1, 0)], "Row 0 is"),
        ([("a", "go", 1, "a", 0)], "Row 0 is"),
        ([("ready", "go", "raedy", 1, 0)], "row 0: the next state 'raedy'"),
        ("model.csv", "use mdpkit.read"),
    ],
)
def test_faulty_rows(rows, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.MDP.from_table(rows)


def test_gymnasium():
    model = mk.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    assert model.states == [*range(16), "terminated"]
    assert model.start.tolist() == [1] + [0] * 16
    assert [outcome[1:] for outcome in model.outcomes(14, 2)] == [(14, 0), ("terminated", 1), (10, 0)]
    assert mk.solve(model, mk.Discounted(0.99)).start_value == pytest.approx(0.542026, abs=2e-6)
    with pytest.raises(mk.ModelError, match="no table of transitions"):
        mk.MDP.from_gymnasium(gymnasium.make("CartPole-v1"))


def stakes(capital):
    return [1] if 0 < capital < 10 else []


def toss(capital, stake):
    yield 0.5, capital + stake, capital + stake == 10
    yield 0.5, capital - stake, 0
    yield 0, -99, 0


def test_functions_are_explored_from_the_start():
    counts = []
    model = mk.MDP.from_function(stakes, toss, start={3: 0.5, 4: 0.5}, progress=counts.append)
    assert (model.states, model.terminal_states) == (list(range(11)), [0, 10])
    assert mk.solve(model, mk.Total()).start_value == pytest.approx(0.35)
    assert counts
    assert mk.MDP.from_function(stakes, toss, start=[3, 4]).start.tolist() == model.start.tolist()


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (lambda n, _: [(1, n + 1, 0)], "More than 100 states can be reached, such as 100"),
        (lambda n, _: [], "state 0, action 'go': there are no outcomes"),
        (lambda n, _: [(1, [n], 0)], "hashable"),
        (lambda n, _: [(0.5, n, 0)], r"state 0, action 'go': the probabilities sum to 0\.5"),
    ],
)
def test_faulty_functions(outcomes, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.MDP.from_function(lambda _: ["go"], outcomes, start=0, max_states=100)


RESIDUE = 1 - 0.9 - 0.1


def leaking(state, action):
    yield RESIDUE, 0, 1e200
    yield 1.0, 1, 1.0
    yield 1e-300, 2, 1.0


@pytest.mark.parametrize(
    "build",
    [
        lambda: mk.MDP.from_table([(0, 0, after, chance, reward) for chance, after, reward in leaking(0, 0)]),
        lambda: mk.MDP.from_pairs([[RESIDUE, 1, 1e-300]], [1], [0], [0]),
        lambda: mk.MDP.from_arrays([[[RESIDUE, 1, 1e-300]] * 3], [1] * 3, layout="action,state,next"),
        lambda: mk.MDP.from_function(lambda state: [0], leaking, start={0: 1 - RESIDUE, 1: RESIDUE}),
        lambda: mk.MDP.from_rule(lambda state: range(1), leaking, ranges=range(3), store=True),
        lambda: mk.MDP.from_rule(lambda state: range(1), leaking, ranges=range(3), store=False),
    ],
    ids=["rows", "pairs", "arrays", "function", "stored rule", "rule"],
)
def test_what_rounding_leaves_below_0_is_0_and_a_tiny_probability_stays(build):
    assert RESIDUE < 0
    assert build().outcomes(0, 0) == [(1, 1, 1), (1e-300, 2, 1)]
    assert mk.solve(build(), mk.Horizon(1)).value(0) == pytest.approx(1)


def test_a_state_with_no_feasible_action_is_no_way_out():
    rewards = [[0, -np.inf], [-np.inf, -np.inf]]
    with pytest.raises(mk.ModelError, match="State 1 has no feasible action"):
        mk.MDP.from_arrays(np.full((2, 2, 2), 0.5), rewards, layout="state,action,next")


@pytest.mark.parametrize("kind", [list, tuple])
def test_a_list_of_reward_vectors_is_not_guessed_to_be_by_state(kind):
    vectors, chances = kind(np.array([[1.0, 2.0], [3.0, 4.0]])), np.full((2, 2, 2), 0.5)
    with pytest.raises(mk.ModelError, match="by action or by state"):
        mk.MDP.from_arrays(chances, vectors, layout="action,state,next")
    assert mk.MDP.from_arrays(chances, np.column_stack(vectors), layout="action,state,next").outcomes(0, 1)[0][2] == 3


@pytest.mark.parametrize("form", [lambda row: [dict(enumerate(row))] * 3, lambda row: [row] * 3])
def test_a_policys_residue_is_zero_too(form):
    model = mk.MDP.from_arrays(CHANCES, REWARDS, layout="state,action,next")
    assert dict(mk.as_policy(model, form([-3e-17, 1.0]))) == {0: 1, 1: 1, 2: 1}
    with pytest.raises(mk.ModelError, match="must be from 0 to 1"):
        mk.as_policy(model, form([-1e-9, 1.0]))
