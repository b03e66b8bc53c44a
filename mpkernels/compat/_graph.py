"""``dgl.DGLGraph``: our graph class, plus a constructor and a reader of DGL's pickles."""

import warnings
from typing import Any

import mpkernels
from mpkernels._errors import DGLWarning
from mpkernels.compat._pickles import read_state


class _StandIn(type):
    """Makes ``dgl.DGLGraph`` act as every graph's class. Its subclasses are ordinary classes."""

    def __instancecheck__(cls, instance: object) -> bool:
        if cls is DGLBlock:
            return isinstance(instance, mpkernels.DGLGraph) and instance.is_block
        return issubclass(type(instance), cls)

    def __subclasscheck__(cls, subclass: type) -> bool:
        if cls is DGLGraph:
            return issubclass(subclass, mpkernels.DGLGraph)
        return super().__subclasscheck__(subclass)

    # Programs add methods to the class, or patch them, and expect all graphs to follow.
    def __setattr__(cls, name: str, value: object) -> None:
        type.__setattr__(_owner(cls, name), name, value)

    def __delattr__(cls, name: str) -> None:
        type.__delattr__(_owner(cls, name), name)


def _owner(cls: type, name: str) -> type:
    return mpkernels.DGLGraph if cls is DGLGraph and name not in vars(cls) else cls


class DGLGraph(mpkernels.DGLGraph, metaclass=_StandIn):
    """A graph as it was made before DGL 0.5: empty, or from edges, SciPy or NetworkX."""

    __module__ = "dgl"
    __slots__ = ()

    def __init__(
        self, gidx: Any = ([], []), multigraph: object = None, readonly: object = None, **old: Any
    ) -> None:
        if old:
            warnings.warn(f"DGLGraph ignores {', '.join(old)}", DGLWarning, 2)
        if hasattr(gidx, "tocoo"):
            g = mpkernels.from_scipy(gidx)
        elif hasattr(gidx, "is_directed"):
            g = mpkernels.from_networkx(gidx)
        else:
            g = mpkernels.graph(gidx)
        DGLGraph.__setstate__(self, g.__getstate__())

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict) and "_node_frames" in state:
            state = read_state(state, issubclass(type(self), DGLBlock))
        super().__setstate__(state)
        # From here on it is like any other graph, and its pickles load without dgl.
        if type(self) in (DGLGraph, DGLBlock):
            self.__class__ = mpkernels.DGLGraph  # type: ignore[assignment]


class DGLBlock(DGLGraph):
    """DGL's class of blocks, which its pickles name."""

    __module__ = "dgl.heterograph"
    __slots__ = ()
