"""Positional encodings as objects. Each sets fields of the graph that it gets, and returns it."""

from mpkernels._arguments import checked_name
from mpkernels._dglgraph import DGLGraph
from mpkernels.transforms._classes import BaseTransform
from mpkernels.transforms._encodings import lap_pe, random_walk_pe, svd_pe


class RandomWalkPE(BaseTransform):
    """Sets the node field ``feat_name`` to ``random_walk_pe`` with ``k`` and ``eweight_name``."""

    def __init__(self, k: int, feat_name: str = "PE", eweight_name: str | None = None) -> None:
        self.k = k
        self.feat_name = checked_name(feat_name)
        self.eweight_name = eweight_name

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g.ndata[self.feat_name] = random_walk_pe(g, self.k, self.eweight_name)
        return g


class LapPE(BaseTransform):
    """Sets the node field ``feat_name`` to ``lap_pe`` with ``k`` and ``padding``.

    With an ``eigval_name``, that field gets the eigenvalues in each row.
    """

    def __init__(
        self, k: int, feat_name: str = "PE", eigval_name: str | None = None, padding: bool = False
    ) -> None:
        self.k = k
        self.feat_name = checked_name(feat_name)
        self.eigval_name = checked_name(eigval_name)
        self.padding = padding

    def __call__(self, g: DGLGraph) -> DGLGraph:
        vectors, values = lap_pe(g, self.k, self.padding, return_eigval=True)
        fields = {self.eigval_name: values.repeat(len(vectors), 1)} if self.eigval_name else {}
        g.ndata.update(fields | {self.feat_name: vectors})
        return g


class LaplacianPE(LapPE):
    """DGL's older name for ``LapPE``."""


class SVDPE(BaseTransform):
    """Sets the field ``feat_name`` to ``svd_pe`` with ``k``, ``padding`` and ``random_flip``."""

    def __init__(
        self, k: int, feat_name: str = "svd_pe", padding: bool = False, random_flip: bool = True
    ) -> None:
        self.k = k
        self.feat_name = checked_name(feat_name)
        self.padding = padding
        self.random_flip = random_flip

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g.ndata[self.feat_name] = svd_pe(g, self.k, self.padding, self.random_flip)
        return g
