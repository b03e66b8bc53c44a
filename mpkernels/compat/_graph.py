"""``dgl.DGLGraph``: our graph class, plus a constructor and a reader of DGL's pickles."""

from typing import Any

import mpkernels
from mpkernels.compat._pickles import read_state


class _StandIn(type):
    """Makes every graph an instance of ``dgl.DGLGraph``. Its subclasses are ordinary classes."""

    def __instancecheck__(cls, instance: object) -> bool:
        return issubclass(type(instance), cls)

    def __subclasscheck__(cls, subclass: type) -> bool:
        if cls is DGLGraph:
            return issubclass(subclass, mpkernels.DGLGraph)
        return super().__subclasscheck__(subclass)


class DGLGraph(mpkernels.DGLGraph, metaclass=_StandIn):
    """A graph as it was made before DGL 0.5: empty, or from edges, SciPy or NetworkX."""

    __module__ = "dgl"
    __slots__ = ()

    def __init__(
        self, gidx: Any = ([], []), multigraph: object = None, readonly: object = None
    ) -> None:
        if hasattr(gidx, "tocoo"):
            g = mpkernels.from_scipy(gidx)
        elif hasattr(gidx, "is_directed"):
            g = mpkernels.from_networkx(gidx)
        else:
            g = mpkernels.graph(gidx)
        DGLGraph.__setstate__(self, g.__getstate__())

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict) and "_node_frames" in state:
            state = read_state(state, isinstance(self, DGLBlock))
        super().__setstate__(state)
        # From here on it is like any other graph, and its pickles load without the name.
        if type(self) in (DGLGraph, DGLBlock):
            self.__class__ = mpkernels.DGLGraph  # type: ignore[assignment]


class DGLBlock(DGLGraph):
    """What DGL's pickles call a block."""

    __module__ = "dgl.heterograph"
    __slots__ = ()
