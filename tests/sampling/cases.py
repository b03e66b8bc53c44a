"""Graphs for either library, and what tests compare of them."""

import numpy as np
import torch
from scipy import stats

BUYS, BOUGHT = ("user", "buys", "item"), ("item", "bought", "user")
FOLLOWS = ("user", "follows", "user")


def homogeneous(lib, idtype=torch.int64):
    """Parallel edges, self-loops, a node without edges, and weights of which some are 0."""
    rng = torch.Generator().manual_seed(1)
    src, dst = torch.randint(11, (2, 60), generator=rng)
    g = lib.graph((src.to(idtype), dst.to(idtype)), num_nodes=12)
    g.ndata["x"] = torch.randn(12, 3, generator=rng)
    g.edata["w"] = torch.rand(60, generator=rng) * (torch.arange(60) % 4 > 0)
    g.edata["score"] = torch.randn(60, generator=rng)
    g.edata["kept"] = g.edata["w"] > 0.5
    return g


def hetero(lib, idtype=torch.int64):
    rng = torch.Generator().manual_seed(2)
    users, others, items = (torch.randint(n, (25,), generator=rng).to(idtype) for n in (8, 8, 5))
    edges = {BUYS: (users, items), BOUGHT: (items, users), FOLLOWS: (users[:12], others[:12])}
    g = lib.heterograph(edges, {"user": 8, "item": 5})
    g.nodes["user"].data["x"] = torch.randn(8, 3, generator=rng)
    g.edges["buys"].data["w"] = (torch.arange(25) % 3).float()
    for etype in g.etypes:
        g.edges[etype].data["score"] = torch.randn(g.num_edges(etype), generator=rng)
    return g


def contents(g):
    """A graph, a subgraph or a block in its old ids, whatever the order of its nodes and edges."""

    def rows(data, *columns):
        names = sorted(data)
        columns = [*columns, *(data[name] for name in names)]
        values = sorted(zip(*(column.tolist() for column in columns), strict=True))
        return [(name, data[name].dtype) for name in names], values

    def old(data, ids):
        return data["_ID"][ids.long()] if "_ID" in data else ids

    sources, destinations = (g.srcnodes, g.dstnodes) if g.is_block else (g.nodes, g.nodes)
    found = {"kind": (g.is_block, g.idtype, g.ntypes, g.canonical_etypes)}
    for etype in g.canonical_etypes:
        u, v = sources[etype[0]].data, destinations[etype[2]].data
        src, dst = g.edges(etype=etype)
        found[etype] = rows(u), rows(v), rows(g.edges[etype].data, old(u, src), old(v, dst))
    return found


def assert_distributed_as(outcomes, chances):
    """A chi-square test. Outcomes are places in ``chances``, and a chance of 0 must never come."""
    chances = np.asarray(chances, float)
    counts = np.bincount(np.asarray(outcomes), minlength=len(chances))
    possible = chances > 0
    assert not counts[~possible].any()
    expected = chances[possible] / chances.sum() * counts.sum()
    assert stats.chisquare(counts[possible], expected).pvalue > 1e-4
