"""The graph isomorphism layer of Xu, Hu, Leskovec and Jegelka."""

import torch
from torch import Tensor, nn

from mpkernels._errors import DGLError
from mpkernels._graphs.graph import DGLGraph
from mpkernels.nn._shared import Features, Transform, finish, reduce_neighbours, split_features
from mpkernels.ops._messages import check_choice


class GINConv(nn.Module):
    """GIN: ``out[v] = activation(apply_func((1 + eps) * feat[v] + sum over u→v of feat[u]))``.

    Args:
        apply_func: Usually a small multilayer perceptron.
        aggregator_type: ``"sum"``, or ``"mean"`` or ``"max"`` in its place.
        init_eps: The first value of ``eps``.
        learn_eps: Whether ``eps`` is a parameter. If not, it is a buffer.
        activation: Applied last.
    """

    def __init__(
        self,
        apply_func: Transform | None = None,
        aggregator_type: str = "sum",
        init_eps: float = 0,
        learn_eps: bool = False,
        activation: Transform | None = None,
    ) -> None:
        super().__init__()
        check_choice("aggregator_type", aggregator_type, ("sum", "mean", "max"))
        self.apply_func = apply_func
        self._aggregator_type = aggregator_type
        self.activation = activation
        eps = torch.tensor([init_eps], dtype=torch.float32)
        self.eps = nn.Parameter(eps) if learn_eps else nn.Buffer(eps)

    def forward(self, graph: DGLGraph, feat: Features, edge_weight: Tensor | None = None) -> Tensor:
        """Maps a row for each source to a row for each destination.

        ``edge_weight`` scales each message.
        """
        src, dst = split_features(graph, feat)
        if src.shape[1:] != dst.shape[1:]:
            raise DGLError(
                "sources and destinations need rows of one shape, "
                f"but feat has shapes {tuple(src.shape)} and {tuple(dst.shape)}"
            )
        received = reduce_neighbours(graph, self._aggregator_type, src, edge_weight)
        return finish(received.addcmul(dst, 1 + self.eps), self.apply_func, self.activation)

    def extra_repr(self) -> str:
        return f"aggregator_type={self._aggregator_type!r}"
