"""The halo exchange: owners send rows to the ranks that need them, and get gradients back."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._primitives.compute import compute
from mpkernels._structure.rewiring import connect
from mpkernels.distributed._ranks import Ranks

_Map = Callable[[Tensor], Tensor]


class Halo:
    """Which rows a rank receives and which it sends.

    It does not refer to the graph, whose fields may refer to it through autograd.
    """

    def __init__(self, ranks: Ranks, own: Tensor, halo: Tensor, sizes: list[int]) -> None:
        """``own`` is this rank's sorted node ids. ``halo`` has ``sizes[r]`` ids of rank ``r``."""
        # Each rank asks the owners for its halo, and so learns what to send.
        self._ranks, self._sizes = ranks, sizes
        self._sizes_sent = ranks.exchange_rows(torch.tensor(sizes, device=halo.device)).tolist()
        wanted = halo.new_empty(sum(self._sizes_sent))
        ranks.all_to_all(halo, sizes, wanted, self._sizes_sent)
        rows = torch.searchsorted(own, wanted)
        with ranks.failing_together():
            if (rows == len(own)).any() or not own[rows].equal(wanted):
                raise DGLError(f"A file is damaged: part {ranks.rank} lacks a node of a halo")
        self.sent = connect(rows, rows, len(own), len(own))  # a self-loop for each row sent

    def exchange(self, rows: Tensor) -> Tensor:
        """The own nodes' rows, and then the halo's."""
        sources = rows.new_empty(len(rows) + sum(self._sizes), *rows.shape[1:])
        own, halo = sources.tensor_split([len(rows)])
        own.copy_(rows)
        sent = compute(self.sent, "copy", None, ("v", rows, "rows"))
        self._ranks.all_to_all(sent, self._sizes_sent, halo, self._sizes)
        return sources

    def exchange_backward(self, sources: Tensor) -> Tensor:
        """The transpose: each own row plus its rows in others' halos, summed in order of rank."""
        own, halo = sources.tensor_split([self.sent.num_dst])
        returned = sources.new_empty(self.sent.num_edges, *sources.shape[1:])
        self._ranks.all_to_all(halo, self._sizes, returned, self._sizes_sent)
        return compute(self.sent, "copy", "sum", ("e", returned, "gradient")).add_(own)


class LinearMap(torch.autograd.Function):
    """A linear map whose gradient is its transpose, which gives derivatives of every order.

    It is one step of the backward pass whatever the sizes, so a rank with nothing to send still
    makes the call that the others wait for.
    """

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, linear: _Map, transpose: _Map) -> Tensor:
        ctx.maps = transpose, linear
        return linear(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return LinearMap.apply(gradient, *ctx.maps), None, None
