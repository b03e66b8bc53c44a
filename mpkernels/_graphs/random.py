"""The library's own random numbers, and random graphs."""

import os

import numpy as np
import torch

from mpkernels._adjacency.ids import as_integer, check_count
from mpkernels._errors import DGLError
from mpkernels._graphs.construct import Device, graph
from mpkernels._graphs.graph import DGLGraph

_seeds = _child_seeds = np.random.SeedSequence()
_generator = np.random.default_rng(_seeds)


def _start(seeds: np.random.SeedSequence) -> None:
    global _seeds, _generator
    _seeds, _generator = seeds, np.random.default_rng(seeds)


def _split_off_stream() -> None:
    global _child_seeds
    _child_seeds = _seeds.spawn(1)[0]  # the parent's own numbers stay as they were


def _adopt_stream() -> None:
    _start(_child_seeds)


# Or every forked loader worker would draw the same graphs, in every epoch.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_split_off_stream, after_in_child=_adopt_stream)


def seed(val: int) -> None:
    """Fixes the random numbers that ``rand_graph`` draws. Those of torch and NumPy are apart."""
    _start(np.random.SeedSequence(as_integer(val, "the seed") % 2**64))


def rand_graph(
    num_nodes: int, num_edges: int, idtype: torch.dtype = torch.int64, device: Device = "cpu"
) -> DGLGraph:
    """A graph whose edges are drawn evenly, without repeats, from all pairs, self-loops too."""
    num_nodes, num_edges = as_integer(num_nodes, "num_nodes"), as_integer(num_edges, "num_edges")
    check_count(num_nodes, "nodes")
    check_count(num_edges, "edges")
    if num_edges > num_nodes**2:
        raise DGLError(
            f"{num_nodes} nodes have room for {num_nodes**2} distinct edges, but not {num_edges}"
        )
    pairs = _generator.choice(num_nodes**2, num_edges, replace=False)
    return graph(divmod(pairs, num_nodes), num_nodes=num_nodes, idtype=idtype, device=device)
