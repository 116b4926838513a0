"""The rows of a model that has no table in this process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mdpkit.model.choices import Choices
from mdpkit.model.labels import Labels
from mdpkit.model.policies.policy import Policy
from mdpkit.model.table import StateRows, Table
from mdpkit.model.timing import Time
from mdpkit.planning.operators.interface import Operator
from mdpkit.scale.blocks import Block
from mdpkit.scale.partition import Partition
from mdpkit.support.arrays import Flags, Floats
from mdpkit.support.errors import ModelError

_SHARED = "A table that is shared among ranks can only be solved. To follow a policy, read it in one process."


@dataclass(frozen=True, eq=False)
class BlockRows:
    """A `RowSource` that reads a block at a time.

    Attributes:
        action_labels: One for each of `partition.whole.actions`.
        new_operator: Takes the partition, the discount and the sign of the rewards.
        foreign: Gives the rows of another rank's state.
    """

    partition: Partition
    states: Labels
    action_labels: Labels
    new_operator: Callable[[Partition, float, float], Operator]
    foreign: Callable[[range], Block] | None = None
    metric_names: tuple[str, ...] = ("reward",)
    time: Time = "steps"
    acting: Flags = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "acting", self.partition.communicator.gather(self.partition.acting))

    @property
    def sizes(self) -> tuple[int, int]:
        return self.partition.whole.pairs, self.partition.whole.transitions

    def operator(self, discount: float, sign: float) -> Operator:
        return self.new_operator(self.partition, discount, sign)

    def measured(self, of: str | Mapping[str, float]) -> "BlockRows":
        raise ModelError("A weighted sum of metrics cannot be solved on a GPU or on several ranks.")

    @property
    def choices(self) -> Choices:
        raise ModelError(_SHARED)

    def table_of(self, policy: Policy) -> Table:
        """A table with just the pairs that `policy` takes at any step, and one for each state where it takes none."""
        raise ModelError(_SHARED)

    def rows(self, state: int) -> StateRows:
        block = self._block(state)
        return StateRows(np.searchsorted(self.partition.whole.actions, block.action), *block.dynamics.outcomes())

    def rewards(self, state: int) -> tuple[Floats, None]:
        return self._block(state).reward, None

    def reward_samples(self) -> list[Floats]:
        return [np.array([sizes.typical(), sizes.largest]) for sizes in self.partition.whole.sizes]

    def _block(self, state: int) -> Block:
        one = range(state, state + 1)
        if self.foreign and state not in self.partition.own:
            return self.foreign(one)
        return next(self.partition.source.blocks(one))
