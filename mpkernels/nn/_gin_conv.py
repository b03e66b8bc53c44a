"""The graph isomorphism layer of Xu, Hu, Leskovec and Jegelka, and its form for edge features."""

import torch
from torch import Tensor, nn

from mpkernels import function as fn
from mpkernels import ops
from mpkernels._arguments import as_real, check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._passing.udf import EdgeBatch
from mpkernels.nn._checks import check_edge_rank, check_input, check_rows
from mpkernels.nn._features import Features, split_features
from mpkernels.nn._old_pickles import ChangedInDGL
from mpkernels.nn._shared import (
    Transform,
    finish,
    in_dtype_of,
    overrides_message,
    reduce_neighbours,
)


class GINConv(ChangedInDGL):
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
        self.eps = _eps(init_eps, learn_eps)

    def forward(self, graph: DGLGraph, feat: Features, edge_weight: Tensor | None = None) -> Tensor:
        """Maps a row for each source to a row for each destination.

        ``edge_weight`` scales each message.
        """
        src, dst = _alike_features(graph, feat)
        check_edge_rank("edge_weight", edge_weight, src)
        received = reduce_neighbours(graph._adjacency, self._aggregator_type, src, edge_weight)
        return finish(_update(self, received, dst), self.apply_func, self.activation)

    def extra_repr(self) -> str:
        return f"aggregator_type={self._aggregator_type!r}"


class GINEConv(nn.Module):
    """``out[v] = apply_func((1 + eps) * x[v] + sum over e = u→v of relu(x[u] + edge_feat[e]))``.

    Args:
        apply_func: Usually a small multilayer perceptron.
        init_eps: The first value of ``eps``.
        learn_eps: Whether ``eps`` is a parameter. If not, it is a buffer.
    """

    def __init__(
        self, apply_func: Transform | None = None, init_eps: float = 0, learn_eps: bool = False
    ) -> None:
        super().__init__()
        self.apply_func = apply_func
        self.eps = _eps(init_eps, learn_eps)

    def message(self, edges: EdgeBatch) -> dict[str, Tensor]:
        """Gives ``"m"`` from the sources' ``"hn"`` and the edges' ``"he"``."""
        return {"m": (edges.src["hn"] + edges.data["he"]).relu()}

    _formula = message

    def forward(self, graph: DGLGraph, node_feat: Features, edge_feat: Tensor) -> Tensor:
        """Maps rows of one width, for the sources and the edges, to a row for each destination."""
        src, dst = _alike_features(graph, node_feat)
        check_rows("edge_feat", edge_feat, graph.num_edges(), "edges")
        check_edge_rank("edge_feat", edge_feat, src)
        edge_feat = in_dtype_of(src, edge_feat, "edge_feat")
        if overrides_message(self):
            graph = graph.local_var()
            graph.srcdata["hn"], graph.edata["he"] = src, edge_feat
            graph.update_all(self.message, fn.sum("m", "neigh"))
            received = graph.dstdata["neigh"]
        else:
            received = ops.copy_e_sum(graph, ops.u_add_e(graph, src, edge_feat).relu_())
        return finish(_update(self, received, dst), self.apply_func)


def _update(layer: GINConv | GINEConv, received: Tensor, own: Tensor) -> Tensor:
    """The input of ``apply_func``."""
    out = received.addcmul(own, 1 + layer.eps)
    check_input(out, layer.apply_func)
    return out


def _eps(value: float, learned: bool) -> Tensor:
    eps = torch.tensor([as_real(value, "init_eps")], dtype=torch.float32)
    return nn.Parameter(eps) if learned else nn.Buffer(eps)


def _alike_features(graph: DGLGraph, feat: Features) -> tuple[Tensor, Tensor]:
    src, dst = split_features(graph, feat)
    if src.shape[1:] != dst.shape[1:]:
        raise DGLError(
            "sources and destinations need rows of one shape, "
            f"but feat has shapes {tuple(src.shape)} and {tuple(dst.shape)}"
        )
    return src, dst
