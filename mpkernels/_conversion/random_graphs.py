"""Random graphs."""

import numpy as np
import torch

from mpkernels._arguments import as_integer
from mpkernels._conversion.construct import checked_count, graph
from mpkernels._conversion.heterograph import bipartite
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Device
from mpkernels._limits import check_count
from mpkernels._random import draw_below, generator


def rand_graph(
    num_nodes: int, num_edges: int, idtype: torch.dtype = torch.int64, device: Device = "cpu"
) -> DGLGraph:
    """A graph whose edges are drawn uniformly without replacement, self-loops included."""
    count = checked_count(num_nodes, "num_nodes")
    edges = _distinct_pairs(count, count, num_edges)
    return graph(edges, num_nodes=count, idtype=idtype, device=device)


def rand_bipartite(
    utype: str,
    etype: str,
    vtype: str,
    num_src_nodes: int,
    num_dst_nodes: int,
    num_edges: int,
    idtype: torch.dtype = torch.int64,
    device: Device = "cpu",
) -> DGLGraph:
    """A graph of the one relation ``(utype, etype, vtype)``, with ``num_edges`` random edges.

    They are drawn uniformly without replacement from all pairs of a source and a destination.
    """
    num_src = checked_count(num_src_nodes, "num_src_nodes")
    num_dst = checked_count(num_dst_nodes, "num_dst_nodes")
    edges = _distinct_pairs(num_src, num_dst, num_edges)
    return bipartite((utype, etype, vtype), edges, (num_src, num_dst), idtype).to(device)


def _distinct_pairs(num_src: int, num_dst: int, num_edges: int) -> tuple[np.ndarray, np.ndarray]:
    num_edges, room = as_integer(num_edges, "num_edges"), num_src * num_dst
    check_count(num_edges, "edges")
    if num_edges > room:
        raise DGLError(f"these nodes have room for {room} distinct edges, but not {num_edges}")
    return divmod(draw_below(room, num_edges, generator(), replace=False), num_dst)
