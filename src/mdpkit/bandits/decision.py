"""What an agent answers when it is asked to choose."""

from typing import Any

import msgspec
import numpy as np

from mdpkit.bandits.strategy import Arms

SAMPLES = 10_000
"""How many choices are simulated to estimate a probability that has no formula."""

MOST_SAMPLES = 10**7


class Decision(msgspec.Struct, frozen=True, gc=False):
    """A chosen `arm`, and the `id` under which the agent awaits its reward."""

    id: int
    arm: Any
    _probability: float
    _basis: Any
    """Where the probability has no formula, what is needed to estimate it later."""

    @property
    def probability(self) -> float:
        """The chance that this arm had. For Thompson sampling it is an estimate, made when it is asked for."""
        if self._basis is None:
            return self._probability
        strategy, position, draw, values, counts, pulls, memory = self._basis
        arms = Arms(values[:], counts[:], pulls[:], memory[:], [0.0] * len(values), [0.0] * 3)
        rng = np.random.default_rng(int(draw * 2**53))
        share = strategy.probabilities(arms, SAMPLES, rng)[position]
        return float(share * SAMPLES + 1) / (SAMPLES + 1)  # The real choice is a sample too, so this is never 0.

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        probability = "" if self._basis else f", probability={self._probability:.4g}"
        return f"Decision(id={self.id}, arm={self.arm!r}{probability})"
