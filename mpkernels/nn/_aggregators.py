"""The statistics that PNA and DGN take of each node's messages."""

from collections.abc import Callable
from functools import cached_property, partial

from torch import Tensor

from mpkernels import ops
from mpkernels._backends.contraction import computed_type
from mpkernels._dglgraph import DGLGraph
from mpkernels._primitives.compute import compute

_TINY = 1e-30
"""Keeps the derivative of a root, and a quotient, finite at 0."""


class Mailboxes:
    """Every node's messages, as one row for each edge. What several statistics need is kept."""

    def __init__(self, graph: DGLGraph, messages: Tensor, own: Tensor, eig: Tensor | None) -> None:
        # Half precision would lose _TINY.
        self.messages = messages.to(computed_type(messages.dtype))
        self.graph, self.own, self.eig = graph, own, eig

    @cached_property
    def mean(self) -> Tensor:
        return ops.copy_e_mean(self.graph, self.messages)

    @cached_property
    def deviations(self) -> Tensor:
        return ops.e_sub_v(self.graph, self.messages, self.mean)

    @cached_property
    def variance(self) -> Tensor:
        return self._reduce_product("mean", self.deviations, self.deviations)

    def moment(self, order: int) -> Tensor:
        """The signed root of a central moment."""
        moment = self._reduce_product("mean", self.deviations ** (order - 1), self.deviations)
        if order % 2:  # Two messages have no odd moment, and the root would magnify its rounding.
            moment = moment * (self.graph.in_degrees() > 2)[:, None]
        return moment.sign() * (moment.abs() + _TINY) ** (1 / order)

    def average(self, column: int) -> Tensor:
        """The mean, weighted by how much an eigenvector changes along each edge."""
        return self._reduce_product("sum", self.messages, self._flow(column).abs())

    def derivative(self, column: int) -> Tensor:
        """The size of the derivative in the direction of an eigenvector's gradient."""
        flow = self._flow(column)
        arriving = self._reduce_product("sum", self.messages, flow)
        return (arriving - ops.copy_e_sum(self.graph, flow) * self.own).abs()

    def _flow(self, column: int) -> Tensor:
        assert self.eig is not None
        field = self.eig[:, column, None].to(self.messages.dtype)
        change = ops.u_sub_v(self.graph, field, field)
        return ops.e_div_v(self.graph, change, ops.copy_e_sum(self.graph, change.abs()) + _TINY)

    def _reduce_product(self, reducer: str, a: Tensor, b: Tensor) -> Tensor:
        return compute(self.graph._adjacency, "mul", reducer, ("e", a, "a"), ("e", b, "b"))


Aggregator = Callable[[Mailboxes], Tensor]

AGGREGATORS: dict[str, Aggregator] = {
    "mean": lambda mail: mail.mean,
    "sum": lambda mail: ops.copy_e_sum(mail.graph, mail.messages),
    "max": lambda mail: ops.copy_e_max(mail.graph, mail.messages),
    "min": lambda mail: ops.copy_e_min(mail.graph, mail.messages),
    "var": lambda mail: mail.variance,
    "std": lambda mail: (mail.variance + _TINY).sqrt(),
    **{f"moment{order}": partial(Mailboxes.moment, order=order) for order in (3, 4, 5)},
}

DIRECTIONAL: dict[str, Aggregator] = {
    f"dir{column + 1}-{kind}": partial(method, column=column)
    for column in range(3)
    for kind, method in (("av", Mailboxes.average), ("dx", Mailboxes.derivative))
}

SCALERS = {"identity": 0, "amplification": 1, "attenuation": -1}
"""The power of ``log(degree + 1) / delta`` that each scaler multiplies by."""
