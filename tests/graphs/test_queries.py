"""Neighbours, edge lookups, filters, initialisers and pinning."""

import pickle

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import mpkernels as mp
from mpkernels import DGLError
from tests.graphs.twins import CATALOGUE, WITH_EDGES, assert_same, twins


def busiest(g):
    return max(g.canonical_etypes, key=g.num_edges)


def positive(batch):
    return batch.data["h"][:, 0] > 0


def rising(edges):
    return edges.src["h"][:, 0] < edges.dst["h"][:, 0] + edges.data["w"][:, 0]


QUERIES = {
    "in_edges": lambda g, t: [
        *(g.in_edges([1, 0, 1], form, t) for form in ("uv", "eid", "all")),
        *(g.in_edges(2, etype=t), g.in_edges([], "all", t)),
    ],
    "out_edges": lambda g, t: [
        *(g.out_edges([2, 3, 0], form, t) for form in ("uv", "eid", "all")),
        g.out_edges(torch.tensor(1, dtype=g.idtype), etype=t),
    ],
    "neighbours": lambda g, t: [g.predecessors(1, t), g.successors(2, t), g.successors(3, t)],
    "edge_ids": lambda g, t: [
        *(g.edge_ids(0, 2, etype=t), g.edge_ids([1, 0], [1, 2], etype=t)),
        *(g.edge_ids(0, [2, 1], etype=t), g.edge_ids([], [], etype=t)),
    ],
    "all_edge_ids": lambda g, t: [
        g.edge_ids(u, v, True, t) for u, v in [(2, 0), ([2, 3, 0, 2], [0, 0, 1, 0]), (2, [1, 0])]
    ],
    "has_nodes": lambda g, t: [g.has_nodes(v, t[0]) for v in (0, 99, [99, 3], [])],
    "has_edges_between": lambda g, t: [
        g.has_edges_between(u, v, t) for u, v in [(2, 0), (3, 0), ([0, 1], [2, 0]), ([0, 3], 1)]
    ],
    "filter_nodes": lambda g, t: [
        g.filter_nodes(positive, ntype=t[0]),
        g.filter_nodes(positive, torch.tensor([3, 0, 1, 2], dtype=g.idtype), t[0]),
    ],
    "filter_edges": lambda g, t: [
        g.filter_edges(rising, edges, t).to(g.idtype)  # of all edges, DGL's are int64
        for edges in ("__ALL__", [5, 0, 2, 3], ([0, 1], [2, 1]))
    ],
}


@pytest.mark.parametrize("name", WITH_EDGES)
@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_queries(dgl, query, name):
    ours, theirs = twins(name, dgl)
    assert_same(query(ours, busiest(ours)), query(theirs, busiest(ours)))


def test_queries_without_edges(dgl):
    def ask(g):
        return g.in_edges([2, 0], "all"), g.has_edges_between([0], [1]), g.edge_ids(0, 1, True)

    assert_same(*map(ask, twins("no_edges", dgl)))


def test_answers_are_copies(g):
    def ask():
        return [*g.in_edges(1, "all"), *g.out_edges(2, "all"), *g.edge_ids(2, 0, True)]

    g = g.int()
    before = [ids.clone() for ids in ask()]
    for ids in ask():
        ids.fill_(99)
    assert_same(ask(), before)


def test_a_query_makes_nothing_of_the_size_of_the_graph():
    sizes = []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and not func.is_view:
                sizes.append(result.numel())
            return result

    def ask():
        g.in_edges([3, 4]), g.successors(5), g.has_edges_between(1, 2), g.edge_ids(1, 2, True)

    g = mp.graph(tuple(torch.randint(5000, (2, 20000))))
    ask()
    with Sizes():
        ask()
    assert 0 < max(sizes) < 100


@pytest.mark.parametrize(
    ("cause", "call"),
    [
        ("below 4, but found 4", lambda g: g.in_edges([4])),
        ("form must be", lambda g: g.out_edges(0, "vu")),
        ("one node, but got 2", lambda g: g.successors([0, 1])),
        ("no edge from node 3 to node 1", lambda g: g.edge_ids([0, 3], 1)),
        ("2 sources but 3 destinations", lambda g: g.has_edges_between([0, 1], [0, 1, 2])),
        ("but found 9", lambda g: g.has_edges_between(9, 0)),
        ("at least 0", lambda g: g.has_nodes(-1)),
        (
            r"shape \(4,\), but got bool\[4, 2\]",
            lambda g: g.filter_nodes(lambda n: n.data["h"] > 0),
        ),
        ("expected a predicate", lambda g: g.filter_edges("w")),
        ("must be a function", lambda g: g.set_n_initializer(0)),
        ("formats must be some of", lambda g: g.formats("dense")),
        ("only a graph on a GPU", lambda g: g.cpu().record_stream(None)),
        ("only a graph on the CPU", lambda g: g.to("meta").pin_memory_()),
    ],
)
def test_errors(g, cause, call):
    with pytest.raises(DGLError, match=cause):
        call(g)


def numbered(shape, dtype, ctx, id_range):
    return torch.arange(id_range.start, id_range.stop, dtype=dtype, device=ctx).view(shape) + 7


def test_initializers(dgl):
    def fill(lib, g):
        g.set_n_initializer(numbered)
        g.set_n_initializer(lib.init.zero_initializer, "zeros")
        g.set_e_initializer(numbered, "a")
        g = g.local_var()
        g.nodes[1].data.update({"a": torch.ones(1), "zeros": torch.ones(1)})
        g.edges[1].data.update({"a": torch.ones(1), "zeros": torch.ones(1)})
        g.update_all(lib.function.copy_u("a", "m"), lambda n: {"b": n.mailbox["m"].sum(1)})
        return g

    assert_same(*map(fill, (mp, dgl), twins("homogeneous", dgl)))


def test_an_initializer_is_pickled_and_stays_with_its_copy(g):
    other = g.clone()
    other.set_n_initializer(numbered)
    for graph, want in [(g, [1, 0, 0, 0]), (pickle.loads(pickle.dumps(other)), [1, 8, 9, 10])]:
        graph.nodes[0].data["a"] = torch.ones(1, device=g.device)
        assert graph.ndata["a"].tolist() == want


def test_an_initializer_must_give_the_shape(g):
    g.set_e_initializer(lambda *_: torch.ones(2))
    with pytest.raises(DGLError, match=r"'a' must give a tensor of shape \(6,\), but gave"):
        g.edges[0].data["a"] = torch.ones(1, device=g.device)
    assert "a" not in g.edata


def test_a_scope_undoes_initializers(g):
    with g.local_scope():
        g.set_n_initializer(lambda shape, *_: torch.ones(shape))
        g.set_e_initializer(lambda shape, *_: torch.ones(shape))
    g.nodes[0].data["a"] = g.edges[0].data["a"] = torch.zeros(1, device=g.device)
    assert not g.ndata["a"].any() and not g.edata["a"].any()


def test_pinning_moves_everything_and_back(monkeypatch):
    """Stands in for CUDA's pinned memory with shared memory, which a tensor also knows of."""
    g, want = CATALOGUE["hetero"](mp), CATALOGUE["hetero"](mp)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(DGLError, match="needs CUDA"):
        g.pin_memory_()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda x: x.clone().share_memory_())
    monkeypatch.setattr(torch.Tensor, "is_pinned", torch.Tensor.is_shared)
    g.create_formats_()
    weights = g.edges["plays"].data["w"].requires_grad_()
    for method, pinned in [(g.pin_memory_, True), (g.unpin_memory_, False)]:
        assert method() is g
        adjacency = g["plays"]._adjacency
        held = [adjacency.src, *adjacency.csrs["v"], g.ndata["h"]["user"], g]
        assert [part.is_pinned() for part in held] == [pinned] * 6
        assert g.edges["plays"].data["w"] is weights
        assert_same(g, want)
