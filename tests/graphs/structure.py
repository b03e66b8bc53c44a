"""What the tests of mutation, subgraphs and traversal share."""

import inspect

import torch

import mpkernels as mp
from tests.graphs.twins import CATALOGUE, assert_same_graph, filled


def some(count, seed=0):
    """Over half of the ids below ``count``, in no order."""
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    return order[: count // 2 + 1].tolist()


def some_nodes(g, seed=0):
    nodes = {ntype: some(g.num_nodes(ntype), seed) for ntype in g.ntypes}
    return nodes if len(nodes) > 1 else nodes[g.ntypes[0]]


def some_edges(g, seed=0):
    edges = {etype: some(g.num_edges(etype), seed) for etype in g.canonical_etypes}
    return edges if len(edges) > 1 else edges[g.canonical_etypes[0]]


def tangle(library, seed=0):
    """A random multigraph, large enough for an order of results not to agree by chance."""
    src, dst = torch.randint(30, (2, 70), generator=torch.Generator().manual_seed(seed))
    return filled(library.graph((src, dst), num_nodes=32))


def build(name, library):
    return tangle(library) if name == "tangle" else CATALOGUE[name](library)


def assert_agree(name, dgl, make):
    """``make(library, g)`` gives the same graph in both libraries, and leaves ours alone."""
    g = build(name, mp)
    result = make(mp, g)
    assert_same_graph(result, make(dgl, build(name, dgl)))
    assert_same_graph(g, build(name, mp))
    assert_sound(result)


def assert_sound(g):
    """What kernels trust: private int32 ids in range, and a row for each node and edge."""
    for adjacency, edges, src, dst in g._relations:
        for ids, count, table in (
            (adjacency.src, adjacency.num_src, g._nodes[src]),
            (adjacency.dst, adjacency.num_dst, g._nodes[dst]),
        ):
            assert (ids.dtype, ids.is_contiguous(), ids.is_inference()) == (
                torch.int32,
                True,
                False,
            )
            assert (count, len(ids)) == (table.rows.total, edges.rows.total)
            assert ((ids >= 0) & (ids < count)).all()
    for table in g._tables():
        assert {len(value) for value in table.fields.values()} <= {table.rows.total}


def assert_same_signature(ours, theirs, skip=0):
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in found][skip:]

    assert parameters(ours) == parameters(theirs)
