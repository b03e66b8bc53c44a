"""Layers that make a graph from points."""

from typing import Any

from torch import Tensor, nn

from mpkernels._dglgraph import DGLGraph
from mpkernels.transforms import knn_graph, radius_graph, segmented_knn_graph


class KNNGraph(nn.Module):
    """Connects each point to its ``k`` nearest, as in a layer of DGCNN."""

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = k

    def forward(
        self,
        x: Tensor,
        algorithm: str = "bruteforce-blas",
        dist: str = "euclidean",
        exclude_self: bool = False,
    ) -> DGLGraph:
        """The ``knn_graph`` of ``[points, width]``, or a batch for ``[sets, points, width]``."""
        return knn_graph(x, self.k, algorithm, dist, exclude_self)


class SegmentedKNNGraph(nn.Module):
    """``KNNGraph`` for sets of points that differ in size."""

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = k

    def forward(
        self,
        x: Tensor,
        segs: Any,
        algorithm: str = "bruteforce-blas",
        dist: str = "euclidean",
        exclude_self: bool = False,
    ) -> DGLGraph:
        """The ``segmented_knn_graph`` of consecutive sets of rows, whose sizes are ``segs``."""
        return segmented_knn_graph(x, self.k, segs, algorithm, dist, exclude_self)


class RadiusGraph(nn.Module):
    """Connects the points that are at most ``r`` apart. The arguments are ``radius_graph``'s."""

    def __init__(
        self,
        r: float,
        p: float = 2,
        self_loop: bool = False,
        compute_mode: str = "donot_use_mm_for_euclid_dist",
    ) -> None:
        super().__init__()
        self.r, self.p, self.self_loop, self.compute_mode = r, p, self_loop, compute_mode

    def forward(self, x: Tensor, get_distances: bool = False) -> Any:
        """The graph of ``[points, width]``, and with ``get_distances`` its edges' lengths."""
        return radius_graph(x, self.r, self.p, self.self_loop, self.compute_mode, get_distances)
