"""The constants that decide which method runs, and for how long. None of them can change what is proven.

Costs are counted in multiplications or in sweeps, never in seconds, so that every run takes the same path.
"""

MOST_DENSE_STATES = 99
"""Up to this many states, a discounted problem is solved by policy iteration with dense elimination."""

# How far each policy is evaluated, and when a search gives up.

ROUGHEST_EVALUATION = 0.1
"""Each evaluation shrinks the policy's residual at least to this share."""
PROGRESS = 0.9
"""A round has made progress if the residual falls below this share of its least so far."""
PATIENCE = 12
"""The rounds without progress after which a search on a table gives up."""
PATIENCE_WITHOUT_TABLE = 10_000
"""The same in sweeps, where no stronger method waits. Large models get 30·√states more."""
SETTLED_SHARE = 0.01
"""A policy has nearly settled if a round changes it in less than this share of the states."""
ROOM_TO_STEER = 0.7
"""The search aims at this share of the tolerance, which leaves room for a policy that is steered afterwards."""

# Jacobi sweeps.

FIRST_SWEEPS, FURTHER_SWEEPS = 8, 6
"""The sweeps before their rate is first judged, and between later looks."""
ROUND_OF_SWEEPS, MOST_SWEEPS = FIRST_SWEEPS + FURTHER_SWEEPS, 1000
"""The sweeps in a round in which they are slow, and the most in any."""
FAST_RATE, SLOW_RATE = 0.4, 0.08
"""In factors of e for each sweep. Above the first, extrapolation is needless; below the second, equations win."""
SLOW_ROUNDS = 3
"""The slow rounds in a row, on a settled policy, after which sweeps are given up."""
DEAR_IMPROVEMENT = 12
"""If improving the policy costs this many sweeps, one slow round is enough."""
DAMPING = 0.75
"""Without a discount, values move only this share of the way, or a periodic chain would never settle."""

# A policy's linear equations.

KRYLOV_ITERATION = 6
"""Roughly what an iteration of BiCGSTAB costs, in sweeps."""
KRYLOV_LIMIT = 100
"""The iterations that BiCGSTAB gets for one policy. Each failure doubles them."""
CHEAP_ELIMINATION, DEAREST_ELIMINATION = 1e6, 1e9
"""The multiplications that elimination may always take, and that it may never exceed."""
ELIMINATION_ALLOWANCE = 8.0
"""The sweeps that elimination may cost on top of that, until BiCGSTAB has proved dearer."""
MOST_EXACT_ROUNDS = 300
"""The rounds of exact policy iteration after which another order is tried."""

# Renumbering the states by value.

RENUMBERING = 30
"""Roughly what it costs, in steps of the Bellman operator."""
LEAST_EXCESS_TO_RENUMBER = 100
"""A residual that is within this factor of its goal is not worth it."""
LARGE_COMPONENT = 1000
"""With no discount, a strong component of more states is treated like a shortest-path problem from the start."""
