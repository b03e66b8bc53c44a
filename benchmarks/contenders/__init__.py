"""Each library's ways to compute the ops. A library is credited with its fastest."""

import importlib
import os
import sys
from types import ModuleType

import torch

from benchmarks.contenders.base import Contender
from benchmarks.contenders.dgl_api import DglApi, SortedDglApi, id_types
from benchmarks.contenders.torch_sparse import TorchSparse, TorchSparseReduce
from benchmarks.graphs import Edges

MODULES = {"dgl": "dgl", "torch": "torch", "pyg": "torch_geometric"}


def load(peer: str) -> ModuleType:
    if peer == "dgl":
        os.environ["DGLBACKEND"] = "pytorch"
        # GraphBolt needs a binary built for this very torch, and nothing here uses it.
        sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
    module = importlib.import_module(MODULES[peer])
    if peer == "dgl":
        module.utils.set_num_threads(torch.get_num_threads())
    return module


def ways_of(peer: str, edges: Edges) -> list[Contender]:
    if peer == "dgl":
        dgl = load(peer)
        return [way(dgl, edges, ids) for way in (SortedDglApi, DglApi) for ids in id_types(dgl)]
    if peer == "torch":
        return [TorchSparseReduce(edges), TorchSparse(edges)]
    from benchmarks.contenders import pyg

    return [pyg.PygFused(edges), pyg.PygScatter(edges), pyg.PygSegments(edges), *_layers(edges)]


def gpu_ways_of(peer: str, edges: Edges) -> list[Contender]:
    """On a GPU, torch's sparse product is cuSPARSE's and takes no reducer."""
    if peer == "torch":
        return [TorchSparse(edges)]
    from benchmarks.contenders import pyg

    return [pyg.PygSums(edges), pyg.PygScatterAll(edges), pyg.PygSegments(edges), *_layers(edges)]


def _layers(edges: Edges) -> list[Contender]:
    from benchmarks.contenders import pyg_layers as pyg

    attention = [pyg.PygAttention(edges, offsets) for offsets in (False, True)]
    return [*attention, pyg.PygConvolutions(edges), pyg.PygMatrixConvolutions(edges)]
