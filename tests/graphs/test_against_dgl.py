"""The same calls on our graphs and on real DGL's: signatures, values, order and types."""

import inspect

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch

import mpkernels as mp
from tests.graphs.twins import after, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")


def build(lib, sizes, idtype):
    torch.manual_seed(1)
    graphs = []
    for num_nodes, num_edges in sizes:
        src, dst = torch.randint(num_nodes, (2, num_edges))
        g = lib.graph((src.to(idtype), dst.to(idtype)), num_nodes=num_nodes)
        g.ndata.update(h=torch.randn(num_nodes, 3), a=torch.rand(num_nodes, 1))
        g.edata.update(w=torch.randn(num_edges, 3), b=torch.rand(num_edges, 1))
        graphs.append(g)
    return lib.batch(graphs) if len(graphs) > 1 else graphs[0]


def message(edges):
    return {"m": edges.src["h"] - edges.dst["h"] * edges.data["w"], "id": edges.edges()[2]}


def reduce(nodes):
    return {"out": nodes.mailbox["m"][:, -1] + nodes.data["h"], "id": nodes.nodes()}


def apply(nodes):
    return {"h": nodes.data["h"] * 2, "new": nodes.data.get("out", nodes.data["a"]) + 1}


def declared(g):
    g.set_batch_num_nodes(torch.tensor([g.num_nodes(), 0], dtype=g.idtype))
    g.set_batch_num_edges({("_N", "_E", "_N"): torch.tensor([g.num_edges(), 0], dtype=g.idtype)})
    return g


CALLS = {
    "counts": lambda _, g: [
        *(g.num_nodes(), g.number_of_nodes("_N"), g.num_edges(), g.number_of_edges("_E")),
        *(g.num_src_nodes(), g.number_of_dst_nodes(), g.batch_size, g.is_block),
        *(g.batch_num_nodes(), g.batch_num_edges()),
    ],
    "edges": lambda _, g: [g.edges(), g.all_edges("eid"), g.edges("uv", "srcdst")],
    "degrees": lambda _, g: [g.in_degrees(), g.out_degrees(), g.in_degrees(2), g.out_degrees([3])],
    "find_edges": lambda _, g: [g.find_edges([5, 0, 5]), g.find_edges(1)],
    "adj_tensors": lambda _, g: [g.adj_tensors(fmt) for fmt in ("coo", "csr", "csc")],
    "adj_external": lambda _, g: [g.adj_external(t).to_dense() for t in (False, True)],
    "adj_scipy": lambda _, g: [
        g.adj_external(t, scipy_fmt=fmt).toarray() for t in (False, True) for fmt in ("coo", "csr")
    ],
    "copies": lambda _, g: [g.int(), g.long(), g.clone(), g.local_var(), g.cpu()],
    "builtins": lambda lib, g: after(
        g, "update_all", lib.function.u_mul_e("h", "b", "m"), lib.function.max("m", "out")
    ),
    "python": lambda _, g: after(g, "update_all", message, reduce),
    "python_message": lambda lib, g: after(g, "update_all", message, lib.function.mean("m", "h")),
    "python_reduce": lambda lib, g: after(g, "update_all", lib.function.copy_e("w", "m"), reduce),
    "node_function": lambda _, g: after(g, "update_all", message, reduce, apply),
    "apply_edges": lambda lib, g: after(g, "apply_edges", lib.function.u_dot_v("h", "h", "w")),
    "some_edges": lambda lib, g: after(
        g, "apply_edges", lib.function.e_sub_v("w", "h", "w"), [4, 1]
    ),
    "some_edges_python": lambda _, g: after(g, "apply_edges", message, [4, 1]),
    "apply_nodes": lambda _, g: after(g, "apply_nodes", apply),
    "some_nodes": lambda _, g: after(g, "apply_nodes", apply, [3, 0]),
    "add_self_loop": lambda lib, g: [
        *(lib.add_self_loop(g), g.add_self_loop(["b"], 2.5)),
        *(lib.transforms.add_self_loop(g, fill_data=fill) for fill in ("sum", "mean", "max")),
    ],
    "remove_self_loop": lambda lib, g: [lib.remove_self_loop(g), g],
    "reverse": lambda lib, g: [g.reverse(), lib.reverse(g, False, True), g.reverse().in_degrees()],
    "to_bidirected": lambda lib, g: [lib.to_bidirected(g), lib.to_bidirected(g, copy_ndata=True)],
    "batch": lambda lib, g: [lib.batch([g, g]), lib.batch([g, g], ndata=["a"], edata=None)],
    "unbatch": lambda lib, g: [lib.unbatch(g), lib.slice_batch(g, g.batch_size - 1, True)],
    "splits": lambda lib, g: lib.unbatch(
        lib.batch([g, g]), torch.tensor([g.num_nodes()] * 2), torch.tensor([g.num_edges()] * 2)
    ),
    "declared": lambda lib, g: lib.unbatch(declared(g)),
    "node_readouts": lambda lib, g: [
        *(lib.sum_nodes(g, "h"), lib.mean_nodes(g, "h", "a"), lib.max_nodes(g, "h", "a")),
        *(lib.readout_nodes(g, "h", op="min"), lib.softmax_nodes(g, "h")),
        lib.broadcast_nodes(g, torch.randn(g.batch_size, 2)),
    ],
    "edge_readouts": lambda lib, g: [
        *(lib.sum_edges(g, "w", "b"), lib.mean_edges(g, "w"), lib.max_edges(g, "w")),
        *(lib.readout_edges(g, "w", op="min"), lib.softmax_edges(g, "w")),
        lib.broadcast_edges(g, torch.randn(g.batch_size, 2)),
    ],
    "topk": lambda lib, g: [
        *(lib.topk_nodes(g, "h", 2), lib.topk_nodes(g, "h", 2, sortby=1)),
        *(lib.topk_edges(g, "w", 3, descending=False), lib.topk_edges(g, "w", 3, sortby=-1)),
        *(lib.topk_nodes(g, "h", 9)[0], lib.topk_nodes(g, "h", 9, sortby=0)[0]),
    ],
}


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("sizes", [[(7, 20)], [(3, 9), (8, 4), (2, 3)]], ids=["one", "batch"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_results(dgl, call, sizes, idtype):
    assert_same(*(call(lib, build(lib, sizes, idtype)) for lib in (mp, dgl)))


@pytest.mark.parametrize("fmt", ["coo", "csr", "csc"])
def test_from_scipy(dgl, fmt):
    matrix = scipy.sparse.random(9, 9, 0.3, fmt, random_state=0)
    assert_same(mp.from_scipy(matrix, "w"), dgl.from_scipy(matrix, "w"))


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_from_networkx(dgl, kind):
    source = kind()
    for u, v in (torch.randint(9, (40, 2)) * 7).tolist():
        source.add_edge(u, v, w=np.array([u, v / 2]), count=u + v)
    for node, data in source.nodes(data=True):
        data.update(x=node / 2, y=torch.randn(2))
    attrs = ["x", "y"], ["w", "count"] if source.is_directed() else None
    assert_same(mp.from_networkx(source, *attrs), dgl.from_networkx(source, *attrs))


def test_to_networkx(dgl):
    got, want = (build(lib, [(7, 20)], torch.int64).to_networkx(["a"], ["b"]) for lib in (mp, dgl))
    assert type(got) is type(want)
    assert list(got.nodes(data=True)) == list(want.nodes(data=True))
    assert list(got.edges(data=True, keys=True)) == list(want.edges(data=True, keys=True))


def test_signatures(dgl):
    def parameters(function, skip):
        listed = list(inspect.signature(function).parameters.values())[skip:]
        return [(p.name, p.kind, str(p.default)) for p in listed]

    owners = [(mp, dgl, 0), (mp.DGLGraph, dgl.DGLGraph, 1), (mp.transforms, dgl.transforms, 0)]
    for ours, theirs, skip in owners:
        for name, function in inspect.getmembers(ours, inspect.isfunction):
            if name[0] != "_" and name not in (
                "from_dgl",
                "to_dgl",
                "empty_cache",
                "explain",
                "fuse",
                "from_pyg",
                "to_pyg",
            ):
                assert parameters(function, skip) == parameters(getattr(theirs, name), skip), name
    loaders = mp.dataloading.GraphDataLoader, dgl.dataloading.GraphDataLoader
    assert parameters(loaders[0].__init__, 1) == parameters(loaders[1].__init__, 1)
