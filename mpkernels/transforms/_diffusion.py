"""Diffusion along weighted edges: as new edges, or as new features.

``A`` is the weighted adjacency matrix, with a row for each destination. Parallel edges add up.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._arguments import as_iterator, as_real, at_least, check_choice, checked_name
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.fields import edge_weights
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import Relation
from mpkernels._limits import check_room
from mpkernels._primitives.compute import compute
from mpkernels._structure.rewiring import connect, only_relation, rewired, single_graph
from mpkernels.transforms._classes import BaseTransform


class GCNNorm(BaseTransform):
    """Divides each edge's weight by the roots of the weighted in-degrees of both its ends.

    It sets the field ``eweight_name`` of the graph that it is given, in each edge type that stays
    within one node type. Where that field is missing, the weights start as 1.
    """

    def __init__(self, eweight_name: str = "w") -> None:
        self.eweight_name = checked_name(eweight_name)

    def __call__(self, g: DGLGraph) -> DGLGraph:
        square = [r for r in checked_graph(g)._relations if r.src == r.dst]
        results = [_normalised(r.adjacency, _weights(r, self.eweight_name)) for r in square]
        for relation, weights in zip(square, results, strict=True):
            relation.edges.write({self.eweight_name: weights})
        return g


class SIGNDiffusion(BaseTransform):
    """Sets the node fields ``out_feat_name + "_1"`` and so on, to ``k`` steps of a diffusion.

    It starts from the field ``in_feat_name``, with the weights ``eweight_name`` if there are any.
    The step ``diffuse_op`` is a weighted sum over the in-edges (``"raw"``), a weighted mean
    (``"rw"``), a sum with the weights of ``GCNNorm`` (``"gcn"``), or that with a share ``alpha`` of
    the start mixed in (``"ppr"``).
    """

    def __init__(
        self,
        k: int,
        in_feat_name: str = "feat",
        out_feat_name: str = "out_feat",
        eweight_name: str | None = None,
        diffuse_op: str = "raw",
        alpha: float = 0.2,
    ) -> None:
        check_choice("diffuse_op", diffuse_op, ("raw", "rw", "gcn", "ppr"))
        self.k = at_least(0, k, "k")
        self.in_feat_name = in_feat_name
        self.out_feat_name = out_feat_name
        self.eweight_name = checked_name(eweight_name)
        self.diffuse_op = diffuse_op
        self.alpha = as_real(alpha, "alpha")

    def __call__(self, g: DGLGraph) -> DGLGraph:
        relation = only_relation(g, "SIGNDiffusion")
        start = x = g._nodes[0].dense(self.in_feat_name)
        check_room(self.k * x.nbytes, "the steps of a diffusion", x.device)
        adjacency, weights = relation.adjacency, _weights(relation, self.eweight_name, x.dtype)
        if self.diffuse_op == "rw":
            scale = _degree_power(adjacency, weights, -1)
            weights = weights * scale.index_select(0, adjacency.dst)
        elif self.diffuse_op != "raw":
            weights = _normalised(adjacency, weights)
        fields = {}
        for step in range(1, self.k + 1):
            x = _step(adjacency, weights, x)
            if self.diffuse_op == "ppr":
                x = (1 - self.alpha) * x + self.alpha * start
            fields[f"{self.out_feat_name}_{step}"] = x
        g._nodes[0].write(fields)
        return g


def _weights(relation: Relation, name: str | None, dtype: torch.dtype = torch.float32) -> Tensor:
    """The field ``name``, or else ones of ``dtype``."""
    adjacency, edges, _, _ = relation
    if name in edges.fields:
        return edges.dense(name)
    return torch.ones(adjacency.num_edges, dtype=dtype, device=adjacency.device)


def _degree_power(adjacency: Adjacency, weights: Tensor, exponent: float) -> Tensor:
    """A power of each weighted in-degree. A degree of 0 gives 0, with a finite gradient."""
    degrees = compute(adjacency, "copy", "sum", ("e", weights, "the weights"))
    return degrees.where(degrees != 0, 1).pow(float(exponent)) * (degrees != 0)


def _normalised(adjacency: Adjacency, weights: Tensor) -> Tensor:
    scale = _degree_power(adjacency, weights, -0.5)
    return scale.index_select(0, adjacency.src) * weights * scale.index_select(0, adjacency.dst)


def _step(adjacency: Adjacency, weights: Tensor, x: Tensor) -> Tensor:
    return compute(adjacency, "mul", "sum", ("u", x, "the features"), ("e", weights, "the weights"))


class _Sparsified(BaseTransform):
    """Replaces the edges by the greatest entries of a dense function of ``A``."""

    def __init__(self, eweight_name: str, eps: float | None, avg_degree: int) -> None:
        self.eweight_name = checked_name(eweight_name)
        self.eps = None if eps is None else as_real(eps, "eps")
        self.avg_degree = at_least(1, avg_degree, "avg_degree") if eps is None else avg_degree

    def _diffuse(self, adjacency: Adjacency, weights: Tensor, identity: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, g: DGLGraph) -> DGLGraph:
        relation = only_relation(g, type(self).__name__)
        name, count = self.eweight_name, g.num_nodes()
        is_weighted = name in relation.edges.fields
        weights = edge_weights(relation.edges, name) if is_weighted else _weights(relation, name)
        weights = weights if weights.dtype is torch.float64 else weights.float()
        # An exponential holds several powers at once.
        check_room(10 * count**2 * weights.itemsize, "a dense diffusion matrix", g.device)
        identity = torch.eye(count, dtype=weights.dtype, device=g.device)
        matrix = self._diffuse(relation.adjacency, weights, identity)
        if not matrix.isfinite().all():
            raise DGLError(
                f"{type(self).__name__} has no finite result with these edge weights: see GCNNorm"
            )
        dst, src = (matrix >= self._threshold(matrix.detach())).nonzero().unbind(1)
        kept = rewired(relation, connect(src, dst, count, count), {name: matrix[dst, src]})
        return single_graph(g, [kept])

    def _threshold(self, matrix: Tensor) -> float | Tensor:
        if self.eps is not None:
            return self.eps
        if self.avg_degree >= len(matrix):
            return -math.inf
        return matrix.flatten().topk(self.avg_degree * len(matrix), sorted=False).values.min()


class PPR(_Sparsified):
    """Replaces the edges by the greatest entries of ``alpha (I - (1 - alpha) A)⁻¹``.

    That is personalised PageRank, if ``GCNNorm`` comes first. ``A`` has the weights
    ``eweight_name``, or else 1, and the entries become that field. Those of at least ``eps`` stay,
    or by default enough for ``avg_degree`` edges at a node. A batch becomes a single graph.
    """

    def __init__(
        self,
        alpha: float = 0.15,
        eweight_name: str = "w",
        eps: float | None = None,
        avg_degree: int = 5,
    ) -> None:
        super().__init__(eweight_name, eps, avg_degree)
        self.alpha = as_real(alpha, "alpha")

    def _diffuse(self, adjacency: Adjacency, weights: Tensor, identity: Tensor) -> Tensor:
        system = identity + _step(adjacency, (self.alpha - 1) * weights, identity)
        inverse, is_singular = torch.linalg.inv_ex(system)
        return inverse * (math.nan if is_singular else self.alpha)


class HeatKernel(_Sparsified):
    """As ``PPR`` with ``eweight_name``, ``eps`` and ``avg_degree``, for ``exp(t (A - I))``."""

    def __init__(
        self, t: float = 2.0, eweight_name: str = "w", eps: float | None = None, avg_degree: int = 5
    ) -> None:
        super().__init__(eweight_name, eps, avg_degree)
        self.t = as_real(t, "t")

    def _diffuse(self, adjacency: Adjacency, weights: Tensor, identity: Tensor) -> Tensor:
        exponent = self.t * (_step(adjacency, weights, identity) - identity)
        with torch.autocast(exponent.device.type, enabled=False):
            return exponent.matrix_exp() if exponent.isfinite().all() else exponent


class GDC(_Sparsified):
    """As ``PPR`` with ``eweight_name``, ``eps`` and ``avg_degree``, for ``Σ coefs[i] A^i``."""

    def __init__(
        self,
        coefs: Sequence[float],
        eweight_name: str = "w",
        eps: float | None = None,
        avg_degree: int = 5,
    ) -> None:
        super().__init__(eweight_name, eps, avg_degree)
        listed = as_iterator(coefs, "coefs must be a list of numbers")
        self.coefs = [as_real(coef, "each of coefs") for coef in listed]
        if not self.coefs:
            raise DGLError("coefs must hold at least one number")

    def _diffuse(self, adjacency: Adjacency, weights: Tensor, identity: Tensor) -> Tensor:
        power, total = identity, self.coefs[0] * identity
        for coef in self.coefs[1:]:
            power = _step(adjacency, weights, power)
            total = total + coef * power
        return total
