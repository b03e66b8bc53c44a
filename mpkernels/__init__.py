"""Message passing for PyTorch with DGL's API, on fused kernels."""

import importlib as _importlib
import typing as _typing

from mpkernels._run import run_if_asked as _run_if_asked

_run_if_asked()  # before torch, whose import takes seconds that the program would spend again

# ruff: noqa: E402
from mpkernels import dataloading as dataloading
from mpkernels import function as function
from mpkernels import init as init
from mpkernels import nn as nn
from mpkernels import ops as ops
from mpkernels import sampling as sampling
from mpkernels import transforms as transforms
from mpkernels._adjacency.ids import ALL as ALL
from mpkernels._backends.cpu.memory import empty_cache as empty_cache
from mpkernels._conversion import pytree as _pytree  # noqa: F401  registers graphs for torch.export
from mpkernels._conversion.batching import batch as batch
from mpkernels._conversion.batching import slice_batch as slice_batch
from mpkernels._conversion.batching import unbatch as unbatch
from mpkernels._conversion.construct import graph as graph
from mpkernels._conversion.heterograph import block_to_graph as block_to_graph
from mpkernels._conversion.heterograph import create_block as create_block
from mpkernels._conversion.heterograph import heterograph as heterograph
from mpkernels._conversion.importing import bipartite_from_networkx as bipartite_from_networkx
from mpkernels._conversion.importing import bipartite_from_scipy as bipartite_from_scipy
from mpkernels._conversion.importing import from_networkx as from_networkx
from mpkernels._conversion.importing import from_scipy as from_scipy
from mpkernels._conversion.merging import to_heterogeneous as to_heterogeneous
from mpkernels._conversion.merging import to_homogeneous as to_homogeneous
from mpkernels._conversion.pyg import from_pyg as from_pyg
from mpkernels._conversion.pyg import to_pyg as to_pyg
from mpkernels._conversion.random_graphs import rand_bipartite as rand_bipartite
from mpkernels._conversion.random_graphs import rand_graph as rand_graph
from mpkernels._conversion.real_dgl import from_dgl as from_dgl
from mpkernels._conversion.real_dgl import to_dgl as to_dgl
from mpkernels._conversion.union import merge as merge
from mpkernels._dglgraph import DGLGraph as DGLGraph
from mpkernels._errors import DGLError as DGLError
from mpkernels._errors import not_offered as _not_offered
from mpkernels._files.api import load_graphs as load_graphs
from mpkernels._files.api import save_graphs as save_graphs
from mpkernels._fusion.api import fuse as fuse
from mpkernels._fusion.api import fuse_modules_if_asked as _fuse_modules_if_asked
from mpkernels._fusion.report import explain as explain
from mpkernels._graphs.storage import EID as EID
from mpkernels._graphs.storage import ETYPE as ETYPE
from mpkernels._graphs.storage import NID as NID
from mpkernels._graphs.storage import NTYPE as NTYPE
from mpkernels._passing.propagation import prop_edges as prop_edges
from mpkernels._passing.propagation import prop_edges_dfs as prop_edges_dfs
from mpkernels._passing.propagation import prop_nodes as prop_nodes
from mpkernels._passing.propagation import prop_nodes_bfs as prop_nodes_bfs
from mpkernels._passing.propagation import prop_nodes_topo as prop_nodes_topo
from mpkernels._passing.readout import broadcast_edges as broadcast_edges
from mpkernels._passing.readout import broadcast_nodes as broadcast_nodes
from mpkernels._passing.readout import max_edges as max_edges
from mpkernels._passing.readout import max_nodes as max_nodes
from mpkernels._passing.readout import mean_edges as mean_edges
from mpkernels._passing.readout import mean_nodes as mean_nodes
from mpkernels._passing.readout import readout_edges as readout_edges
from mpkernels._passing.readout import readout_nodes as readout_nodes
from mpkernels._passing.readout import softmax_edges as softmax_edges
from mpkernels._passing.readout import softmax_nodes as softmax_nodes
from mpkernels._passing.readout import sum_edges as sum_edges
from mpkernels._passing.readout import sum_nodes as sum_nodes
from mpkernels._passing.readout import topk_edges as topk_edges
from mpkernels._passing.readout import topk_nodes as topk_nodes
from mpkernels._pickles import publish as _publish
from mpkernels._random import seed as seed
from mpkernels._structure.export import to_networkx as to_networkx
from mpkernels._structure.subgraphs import edge_subgraph as edge_subgraph
from mpkernels._structure.subgraphs import edge_type_subgraph as edge_type_subgraph
from mpkernels._structure.subgraphs import in_subgraph as in_subgraph
from mpkernels._structure.subgraphs import khop_in_subgraph as khop_in_subgraph
from mpkernels._structure.subgraphs import khop_out_subgraph as khop_out_subgraph
from mpkernels._structure.subgraphs import node_subgraph as node_subgraph
from mpkernels._structure.subgraphs import node_type_subgraph as node_type_subgraph
from mpkernels._structure.subgraphs import out_subgraph as out_subgraph
from mpkernels._structure.traversal import bfs_edges_generator as bfs_edges_generator
from mpkernels._structure.traversal import bfs_nodes_generator as bfs_nodes_generator
from mpkernels._structure.traversal import dfs_edges_generator as dfs_edges_generator
from mpkernels._structure.traversal import (
    dfs_labeled_edges_generator as dfs_labeled_edges_generator,
)
from mpkernels._structure.traversal import (
    topological_nodes_generator as topological_nodes_generator,
)
from mpkernels._untraced import hide_structure_from_dynamo as _hide_structure_from_dynamo
from mpkernels.ops._edgewise import copy_u as copy_u
from mpkernels.ops._edgewise import copy_v as copy_v
from mpkernels.ops._edgewise import u_add_v as u_add_v
from mpkernels.ops._edgewise import u_div_v as u_div_v
from mpkernels.ops._edgewise import u_dot_v as u_dot_v
from mpkernels.ops._edgewise import u_mul_v as u_mul_v
from mpkernels.ops._edgewise import u_sub_v as u_sub_v
from mpkernels.transforms import *  # noqa: F403
from mpkernels.transforms._fields import apply_each as apply_each
from mpkernels.transforms._homophily import adjusted_homophily as adjusted_homophily
from mpkernels.transforms._homophily import edge_homophily as edge_homophily
from mpkernels.transforms._homophily import edge_label_informativeness as edge_label_informativeness
from mpkernels.transforms._homophily import linkx_homophily as linkx_homophily
from mpkernels.transforms._homophily import node_homophily as node_homophily
from mpkernels.transforms._homophily import node_label_informativeness as node_label_informativeness

_publish(__name__)
_hide_structure_from_dynamo()
_fuse_modules_if_asked()

if _typing.TYPE_CHECKING:
    from mpkernels import compat as compat
    from mpkernels import data as data
    from mpkernels import deploy as deploy
    from mpkernels import distributed as distributed
    from mpkernels import geometry as geometry
    from mpkernels import optim as optim
    from mpkernels import plugin as plugin
    from mpkernels import random as random
    from mpkernels import sparse as sparse

    __version__: str
else:  # hidden from type checkers, which would then accept any name
    # These are imported on first use, since most programs need none of them.
    _LAZY = (
        "compat",
        "data",
        "deploy",
        "distributed",
        "geometry",
        "optim",
        "plugin",
        "random",
        "sparse",
    )
    __all__.extend(_LAZY)  # noqa: F405  publish made the list

    def __getattr__(name: str) -> object:
        if name in _LAZY:
            return _importlib.import_module(f"mpkernels.{name}")
        if name == "__version__":  # on first use too: it is read from the disk
            metadata = _importlib.import_module("importlib.metadata")
            for installed in metadata.distributions(name="mpkernels"):  # none in a bare checkout
                return installed.version
        raise _not_offered("mpkernels", name)
