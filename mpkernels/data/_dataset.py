"""What the data sets of one graph have in common."""

from collections.abc import Callable, Iterator

from mpkernels._dglgraph import DGLGraph

Transform = Callable[[DGLGraph], DGLGraph]


class SingleGraphDataset:
    """One graph with a class for each node. `dataset[0]` is the graph, after `transform`."""

    def __init__(
        self,
        name: str,
        graph: DGLGraph,
        num_classes: int,
        transform: Transform | None,
        verbose: bool,
    ) -> None:
        self.name = name
        self.num_classes = num_classes
        self._graph = graph
        self._transform = transform
        if verbose:
            print(self)

    def __len__(self) -> int:
        return 1

    def __getitem__(self, idx: int) -> DGLGraph:
        """The graph, after `transform`. Its index is 0."""
        if idx not in (0, -1):
            raise IndexError(f"{self.name} holds one graph, so there is none at index {idx}")
        return self._graph if self._transform is None else self._transform(self._graph)

    def __iter__(self) -> Iterator[DGLGraph]:
        yield self[0]

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self._graph.num_nodes():,} nodes, "
            f"{self._graph.num_edges():,} edges, {self.num_classes} classes)"
        )
