"""Message passing for PyTorch with DGL's API, on fused kernels."""

import importlib as _importlib
import typing as _typing

from mpkernels import dataloading, function, init, nn, ops, transforms
from mpkernels._errors import DGLError
from mpkernels._errors import not_offered as _not_offered
from mpkernels._graphs.batching import batch, slice_batch, unbatch
from mpkernels._graphs.construct import from_networkx, from_scipy, graph
from mpkernels._graphs.export import to_networkx
from mpkernels._graphs.graph import DGLGraph
from mpkernels._graphs.random import rand_graph, seed
from mpkernels._graphs.readout import (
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
from mpkernels._graphs.storage import EID, ETYPE, NID, NTYPE
from mpkernels._graphs.transforms import add_self_loop, remove_self_loop, reverse, to_bidirected
from mpkernels._graphs.typed_construct import block_to_graph, create_block, heterograph

__all__ = [
    "EID",
    "ETYPE",
    "NID",
    "NTYPE",
    "DGLError",
    "DGLGraph",
    "add_self_loop",
    "batch",
    "block_to_graph",
    "broadcast_edges",
    "broadcast_nodes",
    "create_block",
    "data",
    "dataloading",
    "from_networkx",
    "from_scipy",
    "function",
    "graph",
    "heterograph",
    "init",
    "max_edges",
    "max_nodes",
    "mean_edges",
    "mean_nodes",
    "nn",
    "ops",
    "rand_graph",
    "readout_edges",
    "readout_nodes",
    "remove_self_loop",
    "reverse",
    "seed",
    "slice_batch",
    "softmax_edges",
    "softmax_nodes",
    "sum_edges",
    "sum_nodes",
    "to_bidirected",
    "to_networkx",
    "topk_edges",
    "topk_nodes",
    "transforms",
    "unbatch",
]

if _typing.TYPE_CHECKING:
    from mpkernels import data
else:  # hidden from type checkers, which would then accept any name

    def __getattr__(name: str) -> object:
        if name == "data":  # on first use, since it imports SciPy
            return _importlib.import_module("mpkernels.data")
        raise _not_offered("mpkernels", name)
