"""The items of the built-in data sets: one graph, or many with their labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels.data._builtin import Alias, Builtin
from mpkernels.data._splits import Subset
from mpkernels.transforms import reorder_graph


def reordered(g: DGLGraph) -> DGLGraph:
    """With neighbours numbered close together, as DGL numbers the nodes of many sets."""
    return reorder_graph(g, "rcmk", "dst", store_ids=False)


class SingleGraphDataset(Builtin):
    """`dataset[0]` is the graph, after `transform`."""

    _graph: DGLGraph
    _g = _hg = Alias("_graph")
    num_classes: int

    def __len__(self) -> int:
        return 1

    def __getitem__(self, idx: int) -> DGLGraph:
        """The graph, after `transform`. Its index is 0."""
        if idx not in (0, -1):
            raise IndexError(f"{self.name} holds one graph, so there is none at index {idx}")
        return self._transformed(self._graph)

    def __iter__(self) -> Iterator[DGLGraph]:
        yield self[0]

    def __repr__(self) -> str:
        if not hasattr(self, "_graph"):  # A subclass's `process` may keep it elsewhere.
            return super().__repr__()
        sizes = f"{self._graph.num_nodes():,} nodes, {self._graph.num_edges():,} edges"
        classes = f", {self.num_classes} classes" if hasattr(self, "num_classes") else ""
        return f"{type(self).__name__}({sizes}{classes})"

    def _contents(self) -> tuple[list[DGLGraph], dict[str, Tensor]]:
        return [self._graph], {}

    def _restore(self, graphs: list[DGLGraph], labels: dict[str, Tensor]) -> None:
        (self._graph,) = graphs


class MultiGraphDataset(Builtin):
    """`dataset[i]` is a graph, after `transform`, and its label if the set has `labels`."""

    graphs: Any
    labels: Any = None
    _graphs = Alias("graphs")

    def __len__(self) -> int:
        return len(self.graphs)

    def __getitem__(self, idx: Any) -> Any:
        """A graph, after `transform`, with its label if any. Indices or a mask give a `Subset`."""
        idx = idx.tolist() if isinstance(idx, Tensor) else idx
        if np.ndim(idx) == 1:
            return Subset(self, np.arange(len(self))[idx])
        if isinstance(idx, slice):
            graphs = [self._transformed(self._member(i)) for i in range(len(self))[idx]]
            return self._item(graphs, idx)
        if not -len(self) <= idx < len(self):
            raise IndexError(f"{self.name} holds {len(self)} graphs, so none is at index {idx}")
        return self._item(self._transformed(self._member(idx % len(self))), idx)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} graphs)"

    def _member(self, index: int) -> DGLGraph:
        return self.graphs[index]

    def _item(self, g: Any, idx: Any) -> Any:
        return g if self.labels is None else (g, self.labels[idx])

    def _set_members(self, graphs: list[DGLGraph], labels: Any) -> None:
        if len(graphs) != len(labels):
            raise ValueError(f"there are {len(graphs)} graphs, but {len(labels)} labels")
        self.graphs, self.labels = graphs, labels

    def _contents(self) -> tuple[list[DGLGraph], dict[str, Tensor]]:
        return self.graphs, {"labels": self.labels}

    def _restore(self, graphs: list[DGLGraph], labels: dict[str, Tensor]) -> None:
        self._set_members(graphs, labels["labels"])
