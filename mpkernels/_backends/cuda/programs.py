"""Edge programs."""

from mpkernels._backends.program import Pass, PassKernel


def plan_pass(spec: Pass) -> PassKernel:
    raise NotImplementedError("Edge programs run only on the CPU")
