"""The methods that our graphs and loaders have once we have the name ``dgl``."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._sparse.graphs import adj, adjacency_matrix
from mpkernels.compat._old_names import or_external
from mpkernels.compat._sharing import shared_memory
from mpkernels.dataloading import DataLoader


def materialize_data(g: DGLGraph) -> DGLGraph:
    """Gathers now the fields that would be gathered at their first read."""
    for table in g._tables():
        table.fields = dict(table.fields)
    return g


def enable_cpu_affinity(
    loader: DataLoader, loader_cores: Any = None, compute_cores: Any = None, verbose: bool = True
) -> AbstractContextManager[None]:
    """The operating system keeps choosing the cores."""
    return nullcontext()


def attach_data(loader: DataLoader, name: str, data: Any) -> NoReturn:
    raise DGLError(
        f"attach_data is not offered by mpkernels. Make {name!r} a field of the graph, or index it "
        "in the sampler"
    )


METHODS: dict[type, dict[str, Any]] = {
    DGLGraph: {
        "adj": or_external(adj),
        "adjacency_matrix": or_external(adjacency_matrix),
        "materialize_data": materialize_data,
        "shared_memory": shared_memory,
    },
    DataLoader: {"attach_data": attach_data, "enable_cpu_affinity": enable_cpu_affinity},
}
