"""The methods that our graphs, loaders and samplers have once we have the name ``dgl``."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._passing.udf import EdgeBatch
from mpkernels._sparse.graphs import adj, adjacency_matrix
from mpkernels.compat import _old_names
from mpkernels.compat._old_names import or_external
from mpkernels.compat._sharing import shared_memory
from mpkernels.dataloading import DataLoader, EdgePredictionSampler
from mpkernels.dataloading._edge_prediction import _graph_of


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


def build_neg_graph(sampler: Any, g: DGLGraph, seed_edges: Any) -> DGLGraph:
    return _graph_of(g, sampler.negative_sampler(g, seed_edges))


METHODS: dict[type, dict[str, Any]] = {
    DGLGraph: {
        **_old_names.METHODS,
        "adj": or_external(adj),
        "adjacency_matrix": or_external(adjacency_matrix),
        "materialize_data": materialize_data,
        "shared_memory": shared_memory,
    },
    DataLoader: {"attach_data": attach_data, "enable_cpu_affinity": enable_cpu_affinity},
    # Private in DGL, but published models use them.
    EdgeBatch: {"_etype": property(lambda edges: edges.canonical_etype)},
    EdgePredictionSampler: {"_build_neg_graph": build_neg_graph},
}
