"""What bad input raises, and what a name that we lack does."""

import reprlib
from collections.abc import Callable
from typing import NoReturn

from torch import Tensor


class DGLError(Exception):
    """Bad input to a graph, an op or a layer. The message names the cause."""


class DGLWarning(UserWarning):
    """Programs name it in their warning filters, as ``dgl.base.DGLWarning``."""


class _Brief(reprlib.Repr):
    def repr_instance(self, x: object, level: int) -> str:
        # Printing a tensor whose storage was freed would crash.
        return f"a {x.dtype} tensor" if isinstance(x, Tensor) else repr(x)

    def repr_str(self, x: str, level: int) -> str:
        return repr(x)


def shown(value: object) -> str:
    """A bad argument, for a message."""
    return _Brief().repr(value)[:80]


A_GRAPH = "a graph"
"""The owner of a graph's attributes. Any other owner is a module's path."""

_KEEP_DGL = "If DGL 2.1 has it, keep DGL, and use `python -m mpkernels run --plugin`"


def _by_name(groups: dict[str, str]) -> dict[str, str]:
    return {name: text for names, text in groups.items() for name in names.split()}


# These say only what to use for a name that is lacking. They never decide whether it is.
_FOR_MODULES = _by_name(
    {
        "graphbolt": "Use dataloading.DataLoader with a sampler",
        "distributed DistDataLoader DistNodeDataLoader DistEdgeDataLoader": (
            "Use mpkernels.distributed.partition and load_part, or DataLoader with use_ddp=True"
        ),
        "NodeCollator EdgeCollator NodeDataLoader": "Use dataloading.DataLoader",
        "EdgeDataLoader": "Use dataloading.DataLoader with as_edge_prediction_sampler",
        "contrib nodeflow NodeFlow": "Use dataloading.NeighborSampler and its blocks",
        "LazyFeature storages": "Use set_node_lazy_features and its kin, or fields of the graph",
        "mxnet tensorflow": "Use the layers for PyTorch, in nn",
        "CuGraphGATConv": "Use GATConv",
        "CuGraphRelGraphConv": "Use RelGraphConv",
        "CuGraphSAGEConv": "Use SAGEConv",
        "from_cugraph": "Use graph((src, dst))",
        "to_cugraph": "Use g.edges()",
        "ndarray": "Use torch's tensors",
        "backend": "Use torch's own function",
        "model_zoo": "Use dgllife",
        "batch_hetero BatchedDGLGraph": "Use batch",
        "unbatch_hetero": "Use unbatch",
        "bipartite hetero_from_relations": "Use heterograph",
        "to_homo": "Use to_homogeneous",
        "to_hetero": "Use to_heterogeneous",
        "as_heterograph as_immutable_graph": "Use the graph as it is",
    }
)
_FOR_GRAPHS = _by_name(
    {
        "to_cugraph": "Use edges()",
        "get_node_storage": "Use ndata",
        "get_edge_storage": "Use edata",
        "in_degree": "Use in_degrees",
        "out_degree": "Use out_degrees",
        "add_edge": "Use add_edges",
        "edge_id": "Use edge_ids",
        "has_node": "Use has_nodes",
        "has_edge_between": "Use has_edges_between",
        "adjacency_matrix_scipy": "Use adj_external with scipy_fmt",
        "from_networkx": "Use the function from_networkx",
        "from_scipy_sparse_matrix": "Use the function from_scipy",
        "readonly": "Leave the call out",
        "send recv": "Use send_and_recv",
        "group_apply_edges": "Use apply_edges, and edge_softmax to normalise by node",
        "register_message_func register_reduce_func register_apply_node_func": (
            "Pass the function to update_all"
        ),
        "register_apply_edge_func": "Pass the function to apply_edges",
        "parent_nid": "Use ndata[NID]",
        "parent_eid": "Use edata[EID]",
    }
)


def advice(owner: str, name: str, otherwise: str = _KEEP_DGL) -> str:
    """What to use in place of a name of DGL's that ``owner`` lacks."""
    if owner == A_GRAPH:
        table, parts = _FOR_GRAPHS, [name]
    else:
        table, parts = _FOR_MODULES, [name, *reversed(owner.split("."))]
    for part in parts:
        if part in table:
            return table[part]
        if part.startswith("_") and not part.endswith("_"):
            return "It is private to DGL, so use a public name"
    return otherwise


def not_offered(owner: str, name: str) -> AttributeError:
    lack = f"{owner} has no attribute {name!r}. If DGL has it, it is not offered by mpkernels"
    return AttributeError(f"{lack}. {advice(owner, name, '')}".removesuffix(". "))


def refuse_other_names(module: str) -> Callable[[str], NoReturn]:
    """A ``__getattr__`` for a module that has only some of DGL's names."""

    def refuse(name: str) -> NoReturn:
        raise not_offered(module, name)

    return refuse
