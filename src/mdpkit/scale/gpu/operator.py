"""The operator of a rule on a GPU, where the search keeps its arrays."""

import logging
from typing import Any

import numpy as np

from mdpkit.planning.operators.interface import Residuals, Step
from mdpkit.planning.problem import Decisions
from mdpkit.scale.gpu.device import Gpu
from mdpkit.scale.partition import Partition
from mdpkit.scale.rules.loops import ALL_RIVALS, NO_RIVALS, QuickSweep
from mdpkit.scale.rules.operator import RuleOperator, residuals_of
from mdpkit.support.arrays import Floats


class GpuOperator(RuleOperator):
    """A step on the GPU counts only if its rows hash like those that the CPU checked. Otherwise the CPU takes it."""

    def __init__(self, gpu: Gpu, partition: Partition, discount: float, sign: float) -> None:
        super().__init__(partition, discount, sign)
        self._gpu = gpu

    def to_device(self, array: Any) -> Any:
        return self._gpu.cupy.asarray(array)

    def to_host(self, array: Any) -> Any:
        return self._gpu.cupy.asnumpy(array)

    def quick_sweep(self, rivals: int, values: Floats, policy: Decisions, out: Floats) -> list[Residuals]:
        switched = self._gpu.sweep(0, QuickSweep(rivals, self.sign, self.discount, values, policy, out))
        return [residuals_of(values, out, switched)]

    def step(self, values: Floats, policy: Decisions, out: Floats, threshold: float = 0.0) -> Step:
        chosen, rivals = (policy.copy(), ALL_RIVALS) if self.only is None else (self.only.copy(), NO_RIVALS)
        if self._gpu.step(QuickSweep(rivals, self.sign, self.discount, values, chosen, out)) == self._gpu.rows_hash:
            switched = int(np.count_nonzero(chosen != policy))
            policy[:] = chosen
            return self.joined([residuals_of(values, out, switched)], out)
        logging.getLogger("mdpkit").info("The GPU does not give the very same rows, so the CPU proves the bounds.")
        on_cpu, chosen = RuleOperator(self.partition, self.discount, self.sign), self.to_host(policy)
        on_cpu = on_cpu if self.only is None else on_cpu.following(self.to_host(self.only))
        step = on_cpu.step(self.to_host(values), chosen, np.empty(len(chosen)), threshold)
        policy[:], out[:] = self.to_device(chosen), self.to_device(step.backed_up)
        return step._replace(backed_up=out)


def gpu_operator(gpu: Gpu | None, partition: Partition, discount: float, sign: float) -> RuleOperator:
    """On the `gpu`, unless the model has been pickled, which leaves that behind."""
    return RuleOperator(partition, discount, sign) if gpu is None else GpuOperator(gpu, partition, discount, sign)
