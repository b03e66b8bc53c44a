"""GCN's normalisation, for a graph whose edges have weights."""

from torch import Tensor, nn

from mpkernels import ops
from mpkernels._arguments import as_real, check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._primitives.compute import compute
from mpkernels._torch import assert_async
from mpkernels._tracing import is_exported
from mpkernels.nn._checks import check_rows, sole_relation


class EdgeWeightNorm(nn.Module):
    """Divides each edge's weight by the total weight at its ends.

    Args:
        norm: ``"right"`` divides by the weight that enters the destination, and ``"both"`` by the
            root of that times the weight that leaves the source. ``"none"`` changes nothing.
        eps: Added to each total.
    """

    def __init__(self, norm: str = "both", eps: float = 0.0) -> None:
        super().__init__()
        check_choice("norm", norm, ("both", "right", "none"))
        self._norm, self._eps = norm, as_real(eps, "eps")

    def forward(self, graph: DGLGraph, edge_weight: Tensor) -> Tensor:
        """Maps ``[edges]`` to ``[edges]``. For ``"both"``, the weights must be positive."""
        return normalised(graph, edge_weight, self._norm, self._eps)

    def extra_repr(self) -> str:
        return f"norm={self._norm!r}, eps={self._eps}"


def normalised(graph: DGLGraph, weight: Tensor, norm: str = "both", eps: float = 0.0) -> Tensor:
    check_rows("edge_weight", weight, sole_relation(graph).adjacency.num_edges, "edges")
    if weight.dim() > 1:
        raise DGLError(f"edge_weight needs one dimension, but has shape {tuple(weight.shape)}")
    if norm == "none":
        return weight.clone()
    entering = ops.copy_e_sum(graph, weight) + eps
    if norm == "right":
        return ops.e_div_v(graph, weight, entering)
    adjacency = graph._adjacency
    if is_exported():
        assert_async((weight > 0).all(), "edge_weight must be positive to be normalised")
    elif (weight <= 0).any():
        raise DGLError(f"edge_weight must be positive to be normalised, but has {weight.min():g}")
    elif graph.is_block and (graph.out_degrees() != adjacency.degrees("u")).any():
        raise DGLError(
            "norm='both' needs all the edges that leave a source, but this is one part of a graph: "
            "normalise the weights before partitioning"
        )
    else:
        adjacency.csr("u")  # Cached on the graph, since the reversed view is temporary.
    leaving = compute(adjacency.reversed(), "copy", "sum", ("e", weight, "edge_weight")) + eps
    # No edge reads a total of 0, but its infinite rsqrt would make higher derivatives NaN.
    src, dst = (total.masked_fill(total == 0, 1).rsqrt() for total in (leaving, entering))
    return weight * ops.u_mul_v(graph, src, dst)
