"""TWIRLS's propagation: steps of gradient descent on an energy, with reweighted edges."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._arguments import as_integer, as_real, checked_chance
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._tensors import check_dense
from mpkernels.nn._checks import check_matrix, check_node_features
from mpkernels.nn._options import check_room_for_modules, check_sizes
from mpkernels.nn._shared import degree_scale, reduce_neighbours


class Propagate(nn.Module):
    """A step with the Jacobi preconditioner ``lam D + (1 - lam) I``."""

    def forward(self, degrees: Tensor, alp: float, lam: float) -> tuple[float, Tensor, Tensor]:
        """The factors of the last rows, of both ends of an edge, and of the input."""
        diagonal = lam * degrees + (1 - lam)
        return 1 - alp, diagonal.rsqrt(), alp / diagonal


class PropagateNoPrecond(nn.Module):
    """A plain step, on the normalised Laplacian. It gives the same three factors."""

    def forward(self, degrees: Tensor, alp: float, lam: float) -> tuple[float, Tensor, Tensor]:
        return 1 - alp - alp * lam, degrees.rsqrt(), degrees.new_full((), alp)


class Attention(nn.Module):
    """Weighs an edge by ``distance ** (p - 2)``, up to ``1 / tau``. Cuts it below ``1 / T``."""

    def __init__(self, tau: float, T: float, p: float, attn_dropout: float = 0.0) -> None:
        super().__init__()
        self.tau, self.T, self.p, self.attn_dropout = tau, T, p, attn_dropout

    def forward(self, g: DGLGraph, rows: Tensor, etas: Tensor | None) -> tuple[Tensor, Tensor]:
        """The edges' weights, and the nodes' weighted degrees before dropout."""
        g = g.local_var()
        g.ndata["y"] = rows if etas is None else rows * etas
        g.apply_edges(lambda e: {"d": (e.src["y"] - e.dst["y"]).square().sum(1, keepdim=True)})
        inverse = (g.edata["d"] + 1e-7).pow(1 - self.p / 2).clamp(min=self.tau)
        weight = inverse.reciprocal()
        weight = (weight.masked_fill(inverse > self.T, 0) if self.T > 0 else weight) + 1e-9
        degrees = ops.copy_e_sum(g, weight)
        degrees = degrees.masked_fill(degrees == 0, 1)
        return F.dropout(weight, self.attn_dropout, self.training), degrees


class TWIRLSUnfoldingAndAttention(nn.Module):
    """The propagation of ``TWIRLSConv`` alone, which smooths rows while it keeps them near ``X``.

    Args:
        d: The width of the input, which only ``use_eta`` needs.
        alp: The step size. 0 stands for ``1 / (lam + 1)``.
        lam: The weight of smoothness, against that of staying near the input.
        prop_step: The number of steps.
        attn_aft: The edges are reweighted after so many steps. Below 1, they never are.
        tau: The inverse of the largest weight of an edge.
        T: If it is positive, edges whose weight falls below its inverse are cut.
        p: An edge's weight is the distance between its ends' rows, to the power ``p - 2``.
        use_eta: Whether to learn a scale for each column in those distances.
        init_att: Whether to reweight the edges before the first step too.
        attn_dropout: The rate of dropout on the weights.
        precond: Whether to use the Jacobi preconditioner.
    """

    def __init__(
        self,
        d: int,
        alp: float,
        lam: float,
        prop_step: int,
        attn_aft: int = -1,
        tau: float = 0.2,
        T: float = -1,
        p: float = 1,
        use_eta: bool = False,
        init_att: bool = False,
        attn_dropout: float = 0,
        precond: bool = True,
    ) -> None:
        super().__init__()
        check_sizes(d=d, prop_step=prop_step)
        check_room_for_modules("prop_step", prop_step, 0)
        self.lam, self.tau, self.p = as_real(lam, "lam"), as_real(tau, "tau"), as_real(p, "p")
        if not self.lam >= 0:
            raise DGLError(f"lam must be at least 0, but got {lam}")
        self.alp = float(alp) if as_real(alp, "alp") > 0 else 1 / (self.lam + 1)
        self.d, self.prop_step, self.attn_aft = d, prop_step, as_integer(attn_aft, "attn_aft")
        self.use_eta, self.init_att = use_eta, init_att
        step = Propagate if precond else PropagateNoPrecond
        self.prop_layers = nn.ModuleList(step() for _ in range(prop_step))
        options = self.tau, as_real(T, "T"), self.p, checked_chance(attn_dropout, "attn_dropout")
        self.init_attn = Attention(*options) if init_att else None
        self.attn_layer = Attention(*options) if attn_aft >= 0 else None
        self.etas = nn.Parameter(torch.ones(d)) if use_eta else None

    def forward(self, g: DGLGraph, X: Tensor) -> Tensor:
        """Maps ``[nodes, width]`` to the same shape."""
        check_node_features(g, X, "X")
        check_dense(X, "X")
        attentions = {self.attn_aft or -1: self.attn_layer, 0: self.init_attn}
        check_matrix("X", X, self.d if self.use_eta and any(attentions.values()) else None)
        rows, weight, degrees = X, None, degree_scale(g.in_degrees(), 1, X)
        for done, step in enumerate(self.prop_layers):
            if attention := attentions.get(done):
                weight, degrees = attention(g, rows, self.etas)
            kept, ends, pull = step(degrees, self.alp, self.lam)
            summed = reduce_neighbours(g._adjacency, "sum", rows * ends, weight)
            rows = (pull * X).add(rows, alpha=kept).addcmul(summed, ends, value=self.alp * self.lam)
        return rows
