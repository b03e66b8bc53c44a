"""Message passing for PyTorch with DGL's API, on fused kernels."""

import importlib as _importlib
import typing as _typing

from mpkernels._run import run_if_asked as _run_if_asked

_run_if_asked()  # before torch, whose import takes seconds that the program would spend again

# ruff: noqa: E402
from mpkernels import dataloading, function, init, nn, ops, sampling, transforms
from mpkernels._backends.cpu.memory import empty_cache
from mpkernels._conversion import pytree as _pytree  # noqa: F401  registers graphs for torch.export
from mpkernels._conversion.batching import batch, slice_batch, unbatch
from mpkernels._conversion.construct import graph
from mpkernels._conversion.heterograph import block_to_graph, create_block, heterograph
from mpkernels._conversion.importing import (
    bipartite_from_networkx,
    bipartite_from_scipy,
    from_networkx,
    from_scipy,
)
from mpkernels._conversion.merging import to_heterogeneous, to_homogeneous
from mpkernels._conversion.random_graphs import rand_bipartite, rand_graph
from mpkernels._conversion.real_dgl import from_dgl, to_dgl
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._errors import not_offered as _not_offered
from mpkernels._files.api import load_graphs, save_graphs
from mpkernels._graphs.storage import EID, ETYPE, NID, NTYPE
from mpkernels._passing.propagation import (
    prop_edges,
    prop_edges_dfs,
    prop_nodes,
    prop_nodes_bfs,
    prop_nodes_topo,
)
from mpkernels._passing.readout import (
    broadcast_edges,
    broadcast_nodes,
    max_edges,
    max_nodes,
    mean_edges,
    mean_nodes,
    readout_edges,
    readout_nodes,
    softmax_edges,
    softmax_nodes,
    sum_edges,
    sum_nodes,
    topk_edges,
    topk_nodes,
)
from mpkernels._pickles import publish as _publish
from mpkernels._random import seed
from mpkernels._structure.export import to_networkx
from mpkernels._structure.mutation import add_edges, add_nodes, remove_edges, remove_nodes
from mpkernels._structure.renumbering import compact_graphs, reorder_graph, to_block
from mpkernels._structure.subgraphs import (
    edge_subgraph,
    edge_type_subgraph,
    in_subgraph,
    khop_in_subgraph,
    khop_out_subgraph,
    node_subgraph,
    node_type_subgraph,
    out_subgraph,
)
from mpkernels._structure.traversal import (
    bfs_edges_generator,
    bfs_nodes_generator,
    dfs_edges_generator,
    dfs_labeled_edges_generator,
    topological_nodes_generator,
)
from mpkernels.transforms import (
    AddReverse,
    AddSelfLoop,
    BaseTransform,
    Compose,
    DropEdge,
    DropNode,
    RemoveSelfLoop,
    RowFeatNormalizer,
    ToSimple,
    add_reverse_edges,
    add_self_loop,
    khop_graph,
    knn_graph,
    lap_pe,
    laplacian_pe,
    line_graph,
    metapath_reachable_graph,
    norm_by_dst,
    radius_graph,
    random_walk_pe,
    remove_self_loop,
    reverse,
    segmented_knn_graph,
    to_bfloat16,
    to_bidirected,
    to_double,
    to_float,
    to_half,
    to_simple,
)

__all__ = [
    "EID",
    "ETYPE",
    "NID",
    "NTYPE",
    "AddReverse",
    "AddSelfLoop",
    "BaseTransform",
    "Compose",
    "DGLError",
    "DGLGraph",
    "DropEdge",
    "DropNode",
    "RemoveSelfLoop",
    "RowFeatNormalizer",
    "ToSimple",
    "add_edges",
    "add_nodes",
    "add_reverse_edges",
    "add_self_loop",
    "batch",
    "bfs_edges_generator",
    "bfs_nodes_generator",
    "bipartite_from_networkx",
    "bipartite_from_scipy",
    "block_to_graph",
    "broadcast_edges",
    "broadcast_nodes",
    "compact_graphs",
    "compat",
    "create_block",
    "data",
    "dataloading",
    "dfs_edges_generator",
    "dfs_labeled_edges_generator",
    "distributed",
    "edge_subgraph",
    "edge_type_subgraph",
    "empty_cache",
    "from_dgl",
    "from_networkx",
    "from_scipy",
    "function",
    "graph",
    "heterograph",
    "in_subgraph",
    "init",
    "khop_graph",
    "khop_in_subgraph",
    "khop_out_subgraph",
    "knn_graph",
    "lap_pe",
    "laplacian_pe",
    "line_graph",
    "load_graphs",
    "max_edges",
    "max_nodes",
    "mean_edges",
    "mean_nodes",
    "metapath_reachable_graph",
    "nn",
    "node_subgraph",
    "node_type_subgraph",
    "norm_by_dst",
    "ops",
    "out_subgraph",
    "plugin",
    "prop_edges",
    "prop_edges_dfs",
    "prop_nodes",
    "prop_nodes_bfs",
    "prop_nodes_topo",
    "radius_graph",
    "rand_bipartite",
    "rand_graph",
    "random_walk_pe",
    "readout_edges",
    "readout_nodes",
    "remove_edges",
    "remove_nodes",
    "remove_self_loop",
    "reorder_graph",
    "reverse",
    "sampling",
    "save_graphs",
    "seed",
    "segmented_knn_graph",
    "slice_batch",
    "softmax_edges",
    "softmax_nodes",
    "sum_edges",
    "sum_nodes",
    "to_bfloat16",
    "to_bidirected",
    "to_block",
    "to_dgl",
    "to_double",
    "to_float",
    "to_half",
    "to_heterogeneous",
    "to_homogeneous",
    "to_networkx",
    "to_simple",
    "topk_edges",
    "topk_nodes",
    "topological_nodes_generator",
    "transforms",
    "unbatch",
]

_publish(__name__)

if _typing.TYPE_CHECKING:
    from mpkernels import compat, data, distributed, plugin

    __version__: str
else:  # hidden from type checkers, which would then accept any name

    def __getattr__(name: str) -> object:
        if name in ("compat", "data", "distributed", "plugin"):  # on first use: seldom needed
            return _importlib.import_module(f"mpkernels.{name}")
        if name == "__version__":  # on first use too: it is read from the disk
            metadata = _importlib.import_module("importlib.metadata")
            for installed in metadata.distributions(name="mpkernels"):  # none in a bare checkout
                return installed.version
        raise _not_offered("mpkernels", name)
