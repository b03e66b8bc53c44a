"""The same graphs in mpkernels and in real DGL, and comparisons that take either.

``CATALOGUE[name](library)`` builds a graph. All have the float64 node field ``h`` of width 2 and
the edge field ``w`` of width 1, in every type.
"""

from collections.abc import Mapping

import networkx as nx
import numpy as np
import torch

import mpkernels as mp

# Parallel edges (2 and 5), a self-loop (3) and a node with no edges (3), in no order.
EDGES = [2, 0, 2, 1, 0, 2], [1, 2, 0, 1, 1, 0]
HETERO = {
    ("user", "plays", "game"): ([0, 1, 1, 3, 1], [0, 2, 0, 1, 2]),
    ("user", "follows", "user"): EDGES,
    ("studio", "makes", "game"): ([1, 0, 1], [0, 1, 2]),
    ("game", "bores", "user"): ([], []),
}
COUNTS = {"user": 4, "game": 3, "studio": 2}


def filled(g):
    """``g`` with the fields ``h`` and ``w``, which depend only on its sizes."""
    generator = torch.Generator().manual_seed(g.num_nodes() + g.num_edges())
    for data, count in node_data(g).values():
        data["h"] = torch.randn(count, 2, generator=generator, dtype=torch.float64)
    for etype in g.canonical_etypes:
        weights = torch.randn(g.num_edges(etype), 1, generator=generator, dtype=torch.float64)
        g.edges[etype].data["w"] = weights
    return g


def _homogeneous(library, **options):
    return filled(library.graph(EDGES, num_nodes=4, **options))


def _hetero(library, **options):
    return filled(library.heterograph(HETERO, COUNTS, **options))


def _batched(library):
    others = library.graph(([], []), num_nodes=2), library.graph(([0, 1, 2], [1, 2, 0]))
    return library.batch([_homogeneous(library), *map(filled, others)])


def _hetero_batch(library):
    small = library.heterograph(dict.fromkeys(HETERO, ([0], [1])), dict.fromkeys(COUNTS, 2))
    return library.batch([_hetero(library), filled(small)])


def _relations(library):
    edges = {("atom", "single", "atom"): EDGES, ("atom", "double", "atom"): ([3, 0], [0, 3])}
    return filled(library.heterograph(edges))


CATALOGUE = {
    "homogeneous": _homogeneous,
    "int32": lambda library: _homogeneous(library, idtype=torch.int32),
    "batched": _batched,
    "no_edges": lambda library: filled(library.graph(([], []), num_nodes=3)),
    "empty": lambda library: filled(library.graph(([], []))),
    "bipartite": lambda library: filled(
        library.heterograph({("user", "plays", "game"): EDGES}, {"user": 4, "game": 3})
    ),
    "block": lambda library: filled(library.create_block(EDGES, 4, 3)),
    "relations": _relations,
    "hetero": _hetero,
    "hetero_int32": lambda library: _hetero(library, idtype=torch.int32),
    "hetero_batch": _hetero_batch,
    "hetero_block": lambda library: filled(
        library.create_block(HETERO, COUNTS, {"user": 3, "game": 3})
    ),
}
HOMOGENEOUS = ["homogeneous", "int32", "batched", "no_edges", "empty"]
WITH_EDGES = [name for name in CATALOGUE if name not in ("empty", "no_edges")]
BLOCKS = ["block", "hetero_block"]
GRAPHS = [name for name in CATALOGUE if name not in BLOCKS]


def two_sided(**edge):
    source = nx.MultiDiGraph()
    source.add_nodes_from([(5, {"x": 0.5}), (1, {"x": 1.5})], bipartite=0)
    source.add_nodes_from([(9, {"y": [1, 2]}), (2, {"y": [3, 4]}), (3, {"y": [5, 6]})], bipartite=1)
    for i, (u, v) in zip([2, 0, 3, 1], [(5, 9), (5, 2), (1, 3), (5, 9)], strict=True):
        source.add_edge(u, v, id=i, w=i / 2)
    if edge:
        source.add_edge(**edge)
    return source


def twins(name, dgl):
    """Our graph of that name, and DGL's."""
    return CATALOGUE[name](mp), CATALOGUE[name](dgl)


def node_types(g):
    """Names that tell a block's sources from its destinations."""
    if not g.is_block:
        return g.ntypes
    return [f"SRC/{name}" for name in g.srctypes] + [f"DST/{name}" for name in g.dsttypes]


def node_data(g):
    return {name: (g.nodes[name].data, g.num_nodes(name)) for name in node_types(g)}


def assert_same_graph(got, want, batch=True, **tolerances):
    """Equal in types and their order, id type, edges, fields and, if ``batch``, batch sizes."""

    def types(g):
        return g.is_block, g.idtype, g.ntypes, g.srctypes, g.dsttypes, g.canonical_etypes

    def tensors(g):
        summary = {
            "nodes": {name: count for name, (_, count) in node_data(g).items()},
            "ndata": {name: dict(data) for name, (data, _) in node_data(g).items()},
            "edges": {etype: g.edges(etype=etype) for etype in g.canonical_etypes},
            "edata": {etype: dict(g.edges[etype].data) for etype in g.canonical_etypes},
        }
        if batch and not g.is_block:
            summary["node counts"] = [g.batch_num_nodes(name).long() for name in g.ntypes]
            summary["edge counts"] = [g.batch_num_edges(t).long() for t in g.canonical_etypes]
        return summary

    assert types(got) == types(want)
    torch.testing.assert_close(tensors(got), tensors(want), **tolerances)


def assert_same(got, want):
    """Equal graphs, tensors or plain values, of the same types and in the same containers."""
    if isinstance(got, mp.DGLGraph):
        assert_same_graph(got, want)
    elif isinstance(got, Mapping):
        assert set(got) == set(want)
        for key in got:
            assert_same(got[key], want[key])
    elif isinstance(got, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        assert type(got) is type(want)
        if isinstance(got, torch.Tensor | np.ndarray):
            torch.testing.assert_close(got, want)
        else:
            assert got == want


def after(g, method, *args, **kwargs):
    """``g``, once a method has changed it."""
    getattr(g, method)(*args, **kwargs)
    return g
