"""The layer of Yang and others, from iteratively reweighted least squares."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels._arguments import check_choice, checked_chance
from mpkernels._dglgraph import DGLGraph
from mpkernels._tracing import is_eager
from mpkernels.nn._checks import check_dims, check_node_features
from mpkernels.nn._options import check_room_for_modules, check_sizes
from mpkernels.nn._unfolding import TWIRLSUnfoldingAndAttention

_NORMS = {"batch": nn.BatchNorm1d, "layer": nn.LayerNorm}


class MLP(nn.Module):
    """Dense layers. Each has a norm, ReLU and dropout before it, the first only if asked."""

    def __init__(self, widths: list[int], dropout: float, norm: str, init_activate: bool) -> None:
        super().__init__()
        self.dropout, self.norm, self.init_activate = dropout, norm, init_activate
        layers = [nn.Linear(*pair) for pair in pairwise(widths)]
        self.layers = nn.ModuleList(layers)
        if norm != "none":
            self.norms = nn.ModuleList(map(_NORMS[norm], widths[not init_activate : -1]))
        for layer in layers:
            nn.init.xavier_normal_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        for place, layer in enumerate(self.layers, 0 if self.init_activate else -1):
            if place >= 0:
                x = x if self.norm == "none" else self.norms[place](x)
                x = F.dropout(x.relu(), self.dropout, self.training)
            x = layer(x)
        return x


class TWIRLSConv(nn.Module):
    """TWIRLS: an MLP, then ``TWIRLSUnfoldingAndAttention``, then another MLP.

    Every node gets exactly one self-loop. The arguments that are not listed are the unfolding's.

    Args:
        input_d: The width of the input.
        output_d: The width of the output.
        hidden_d: The width between two dense layers.
        num_mlp_before: The number of dense layers before the unfolding. With none, and without
            attention or input dropout, the unfolding is kept until the edges or features change.
        num_mlp_after: The number of dense layers after it.
        norm: What follows each hidden layer: ``"batch"``, ``"layer"`` or ``"none"``.
        attention: Whether to reweight the edges after half of the steps.
        attn_bef: Whether to reweight them before the first step.
        dropout: The rate of dropout between dense layers.
        inp_dropout: The rate of dropout on the input.
    """

    cached_unfolding: Any = None
    _cached_for: tuple[Tensor, ...] = ()

    def __init__(
        self,
        input_d: int,
        output_d: int,
        hidden_d: int,
        prop_step: int,
        num_mlp_before: int = 1,
        num_mlp_after: int = 1,
        norm: str = "none",
        precond: bool = True,
        alp: float = 0,
        lam: float = 1,
        attention: bool = False,
        tau: float = 0.2,
        T: float = -1,
        p: float = 1,
        use_eta: bool = False,
        attn_bef: bool = False,
        dropout: float = 0.0,
        attn_dropout: float = 0.0,
        inp_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        before, after = num_mlp_before, num_mlp_after
        check_sizes(1, input_d=input_d, output_d=output_d, hidden_d=hidden_d)
        check_sizes(prop_step=prop_step, num_mlp_before=before, num_mlp_after=after)
        check_room_for_modules("num_mlp_before + num_mlp_after", before + after, hidden_d**2)
        check_choice("norm", norm, (*_NORMS, "none"))
        dropout = checked_chance(dropout, "dropout")
        self.input_d, self.inp_dropout = input_d, checked_chance(inp_dropout, "inp_dropout")
        self.cacheable = not (before or attention or self.inp_dropout)
        widths = [input_d, *[hidden_d] * (before + after - 1), output_d][: before + after + 1]
        self.mlp_bef = MLP(widths[: before + 1], dropout, norm, False)
        # Where nothing reads the unfolding's etas, DGL's checkpoints have hidden_d of them.
        width = widths[before] if attention or attn_bef else hidden_d
        self.prop_step, self.attn_aft = steps = prop_step, prop_step // 2 if attention else -1
        self.unfolding = TWIRLSUnfoldingAndAttention(
            width, alp, lam, *steps, tau, T, p, use_eta, attn_bef, attn_dropout, precond
        )
        self.mlp_aft = MLP(widths[before:], dropout, norm, bool(before and after))
        # Programs and subclasses read these. Setting one changes nothing.
        self.output_d, self.hidden_d, self.norm, self.dropout = output_d, hidden_d, norm, dropout
        self.num_mlp_before, self.num_mlp_after, self.precond = before, after, precond
        self.alp, self.lam, self.tau, self.T, self.p, self.use_eta = alp, lam, tau, T, p, use_eta
        self.attention, self.init_att, self.attn_dropout = attention, attn_bef, attn_dropout
        self.size_bef_unf = hidden_d if after else output_d
        self.size_aft_unf = hidden_d if before else input_d

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        """Maps ``[nodes, input_d]`` to ``[nodes, output_d]``."""
        check_node_features(graph, feat)
        check_dims("feat", feat, "nodes", self.input_d)
        is_constant = self.cacheable and not (feat.requires_grad or self.unfolding.init_att)
        if is_constant and self.mlp_aft.layers and is_eager():
            return self.mlp_aft(self._unfold_once(graph, feat))
        hidden = self.mlp_bef(F.dropout(feat, self.inp_dropout, self.training))
        return self.mlp_aft(self._unfold(graph, hidden))

    def _unfold(self, graph: DGLGraph, rows: Tensor) -> Tensor:
        return self.unfolding(graph.remove_self_loop().add_self_loop(), rows)

    def _unfold_once(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        inputs, kept = (graph._adjacency.src, graph._adjacency.dst, feat), self._cached_for
        if not (kept and all(map(_is_same, inputs, kept))):
            with torch.inference_mode(False):  # so that it serves for training too
                self.cached_unfolding = self._unfold(graph, copy := feat.clone())
            self._cached_for = *inputs[:2], copy
        return self.cached_unfolding


def _is_same(a: Tensor, b: Tensor) -> bool:
    return a is b or ((a.dtype, a.device) == (b.dtype, b.device) and a.equal(b))
