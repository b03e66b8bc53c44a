"""Sums and products of weighted graphs, beside real DGL and beside dense matrices."""

import pytest
import torch

import mpkernels as mp
from tests.graphs.structure import assert_sound, build
from tests.graphs.twins import assert_same


@pytest.fixture(autouse=True, params=["in NumPy", "as sparse matrices"])
def pairing(request, monkeypatch):
    if request.param != "in NumPy":
        monkeypatch.setattr("mpkernels.transforms._algebra._FEW", -1)


def simple(lib, seed, etype, counts, idtype=torch.int64):
    generator = torch.Generator().manual_seed(seed)
    places = torch.randperm(counts[0] * counts[1], generator=generator)[:12]
    ends = places // counts[1], places % counts[1]
    g = lib.heterograph({etype: ends}, dict(zip(etype[::2], counts, strict=True)), idtype)
    g.edata["w"] = torch.randn(12, generator=generator, requires_grad=True)
    return g


def dense(g):
    matrix = g.edata["w"].new_zeros(g.num_src_nodes(), g.num_dst_nodes())
    return matrix.index_put([ids.long() for ids in g.edges()], g.edata["w"].flatten(), True)


def summary(result, operands):
    """DGL's edges are in no order."""
    gradients = torch.autograd.grad(dense(result).square().sum(), [g.edata["w"] for g in operands])
    types = result.ntypes, result.canonical_etypes, result.idtype
    return types, result.num_edges(), dense(result), gradients


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize(("last", "count"), [("a", 5), ("c", 4)])
def test_products_and_their_gradients_are_dgls(dgl, last, count, idtype):
    def product(lib):
        first = simple(lib, 0, ("a", "x", "b"), (5, 6), idtype)
        second = simple(lib, 1, ("b", "y", last), (6, count), idtype)
        return summary(lib.adj_product_graph(first, second, "w", "xy"), [first, second])

    assert_same(product(mp), product(dgl))


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("etype", [("a", "x", "a"), ("a", "x", "b")])
def test_sums_and_their_gradients_are_dgls(dgl, etype, count):
    def total(lib):
        graphs = [simple(lib, seed, etype, (5, 5), torch.int32) for seed in range(count)]
        return summary(lib.adj_sum_graph(graphs, "w"), graphs)

    assert_same(total(mp), total(dgl))


@pytest.mark.parametrize("name", ["homogeneous", "batched", "no_edges", "empty"])
def test_parallel_edges_add_up(name, device):
    g = build(name, mp).to(device)
    product, total = mp.adj_product_graph(g, g, "w"), mp.adj_sum_graph([g, g], "w")
    assert_same([dense(product), dense(total)], [dense(g) @ dense(g), 2 * dense(g)])
    for result in product, total:
        assert not result.is_multigraph
        assert_sound(result)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int32])
def test_long_sums_are_exact(dtype):
    g = mp.graph(([0] * 32, [0] * 32))
    g.edata["w"] = torch.ones(32, dtype=dtype)
    for result in mp.adj_product_graph(g, g, "w"), mp.adj_sum_graph([g] * 32, "w"):
        assert_same(result.edata["w"], torch.tensor([1024], dtype=dtype))


def test_second_derivatives():
    def weights(w):
        g = build("homogeneous", mp)
        g.edata["w"] = w
        return mp.adj_sum_graph([g, mp.adj_product_graph(g, g, "w")], "w").edata["w"]

    assert torch.autograd.gradgradcheck(weights, torch.randn(6).double().requires_grad_())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda g: mp.adj_sum_graph([], "w"), "at least one graph"),
        (lambda g: mp.adj_sum_graph([g, build("batched", mp)], "w"), "of graph 1 are"),
        (lambda g: mp.adj_sum_graph([g], "x"), "no edge field 'x'"),
        (lambda g: mp.adj_product_graph(g, build("hetero", mp), "w"), "of one edge type"),
        (lambda g: mp.adj_product_graph(g, build("batched", mp), "w"), "matching inner sizes"),
        (lambda g: mp.adj_product_graph(g, simple(mp, 0, ("b", "x", "_N"), (4, 5)), "w"), "5 in B"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(mp.DGLError, match=cause):
        call(build("homogeneous", mp))
