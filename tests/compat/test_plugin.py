"""Real DGL with the plugin gives what it gives without, and on our kernels."""

import contextlib
import copy
import gc
import pickle
import sys
import weakref
from itertools import permutations
from unittest import mock

import pytest
import torch

from benchmarks import plugin as benchmark
from mpkernels import DGLError, plugin
from mpkernels._backends import cpu
from mpkernels.plugin._structure import relation_of
from tests.graphs.twins import CATALOGUE, EDGES, node_data

ONE_RELATION = ["homogeneous", "int32", "batched", "no_edges", "bipartite", "block"]
HETERO = ["relations", "hetero_batch"]
REDUCERS = ["sum", "mean", "max", "min"]
MESSAGES = ["copy_u", "copy_e"] + [
    f"{lhs}_{op}_{rhs}"
    for op in ("add", "sub", "mul", "div", "dot")
    for lhs, rhs in permutations("uve", 2)
]


@contextlib.contextmanager
def only_our_kernels(dgl):
    """The plugin, with DGL's own kernels out of reach."""
    kernels = [name for name in vars(dgl._sparse_ops) if name.startswith("_CAPI_DGLKernel")]
    plugin.enable()
    try:
        with mock.patch.multiple(dgl._sparse_ops, **dict.fromkeys(kernels)):
            yield
    finally:
        plugin.disable()


@pytest.fixture
def enabled(dgl):
    with only_our_kernels(dgl):
        yield


def outcome(dgl, name, program, gradients=True):
    """What ``program`` returns for a graph, and the gradients of the fields ``h`` and ``w``."""
    g = CATALOGUE[name](dgl)
    for etype in g.canonical_etypes:
        g.edges[etype].data["w"] = g.edges[etype].data["w"] * torch.tensor([1.0, -2.0])
    leaves = [data["h"] for data, _ in node_data(g).values()]
    leaves += [g.edges[etype].data["w"] for etype in g.canonical_etypes]
    for leaf in leaves:
        leaf.requires_grad_()
    torch.manual_seed(0)
    out = program(g)
    if not gradients:
        return out
    loss = sum(part.sin().sum() for part in (out.values() if isinstance(out, dict) else [out]))
    return out, torch.autograd.grad(loss, leaves, materialize_grads=True)


def assert_unchanged(dgl, name, program, gradients=True):
    want = outcome(dgl, name, program, gradients)
    with only_our_kernels(dgl):
        torch.testing.assert_close(outcome(dgl, name, program, gradients), want)


def builtin(dgl, name):
    sides = name.split("_")[1:] if name.startswith("copy") else name.split("_")[::2]
    return getattr(dgl.function, name)(*["w" if side == "e" else "h" for side in sides], "m")


def updating(dgl, message, reducer, *node_function):
    def program(g):
        reduce = getattr(dgl.function, reducer)("m", "out")
        g.update_all(builtin(dgl, message), reduce, *node_function)
        return g.dstdata["out"]

    return program


def applying(dgl, message, *edges):
    def program(g):
        g.apply_edges(builtin(dgl, message), *edges)
        return g.edata["m"]

    return program


@pytest.mark.parametrize("message", MESSAGES)
def test_every_builtin(dgl, message):
    assert_unchanged(dgl, "bipartite", applying(dgl, message))
    for reducer in REDUCERS:
        assert_unchanged(dgl, "bipartite", updating(dgl, message, reducer))


@pytest.mark.parametrize("name", ONE_RELATION)
def test_every_kind_of_graph(dgl, name):
    has_edges = (
        name != "no_edges"
    )  # without any, DGL's gradient of max reads a row that is not there
    assert_unchanged(dgl, name, applying(dgl, "u_dot_v"))
    assert_unchanged(dgl, name, updating(dgl, "u_mul_e", "mean"))
    assert_unchanged(dgl, name, updating(dgl, "copy_u", "max"), gradients=has_edges)
    assert_unchanged(dgl, name, lambda g: dgl.ops.copy_u_min(g, g.srcdata["h"]), gradients=False)


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_a_graph_restricted_to_one_format(dgl, form):
    want = outcome(dgl, "homogeneous", applying(dgl, "u_mul_e"))
    with only_our_kernels(dgl):
        got = outcome(dgl, "homogeneous", lambda g: applying(dgl, "u_mul_e")(g.formats(form)))
    torch.testing.assert_close(got, want)


def test_the_other_ways_to_pass_messages(dgl):
    fn = dgl.function

    def program(g):
        g.pull([0, 1], fn.u_mul_e("h", "w", "m"), fn.sum("m", "pulled"))
        g.send_and_recv([0, 2, 4], fn.u_add_v("h", "h", "m"), fn.max("m", "sent"))
        g.update_all(lambda edges: {"m": edges.src["h"].exp()}, fn.mean("m", "python"))
        return {name: g.ndata[name] for name in ("pulled", "sent", "python")}

    assert_unchanged(dgl, "homogeneous", program)
    assert_unchanged(dgl, "homogeneous", applying(dgl, "e_sub_v", [4, 1]))
    doubled = updating(dgl, "u_dot_v", "sum", lambda nodes: {"out": 2 * nodes.data["out"]})
    assert_unchanged(dgl, "homogeneous", doubled)


@pytest.mark.parametrize("norm_by", ["dst", "src"])
@pytest.mark.parametrize("name", ["int32", "bipartite", *HETERO])
def test_edge_softmax(dgl, name, norm_by):
    from dgl.nn.functional import edge_softmax  # bound before the plugin is on

    # DGL's heterogeneous gradient sums by destination whatever norm_by is.
    gradients = name not in HETERO or norm_by == "dst"
    assert_unchanged(dgl, name, lambda g: edge_softmax(g, g.edata["w"], norm_by=norm_by), gradients)


def test_edge_softmax_of_some_edges(dgl):
    ids = torch.tensor([4, 0, 2])
    assert_unchanged(dgl, "homogeneous", lambda g: dgl.ops.edge_softmax(g, g.edata["w"][ids], ids))


@pytest.mark.parametrize("name", HETERO)
@pytest.mark.parametrize("message", ["copy_u", "copy_e", "u_mul_e", "e_add_v"])
def test_all_types_at_once(dgl, name, message):
    def program(reducer):
        def run(g):
            g.update_all(builtin(dgl, message), getattr(dgl.function, reducer)("m", "out"))
            return {dst: g.nodes[dst].data["out"] for _, _, dst in g.canonical_etypes}

        return run

    # DGL is no oracle for these gradients: see the next test.
    assert_unchanged(dgl, name, applying(dgl, message), gradients=False)
    for reducer in ("sum", "max", "min"):
        assert_unchanged(dgl, name, program(reducer), gradients=False)


@pytest.mark.parametrize("reducer", ["sum", "max"])
def test_the_gradients_of_all_types_at_once(dgl, enabled, reducer):
    g = CATALOGUE["relations"](dgl)

    def run(h, *weights):
        return getattr(dgl.ops, f"u_mul_e_{reducer}")(g, [h], list(weights))[0]

    inputs = [g.ndata["h"], *g.edata["w"].values()]
    assert torch.autograd.gradcheck(run, [each.requires_grad_() for each in inputs])


@pytest.mark.parametrize("reducer", ["sum", "max"])
def test_a_relation_without_edges_changes_nothing(dgl, enabled, reducer):
    """On its own kernels DGL computes nothing at all if that relation is the first."""
    whole = CATALOGUE["hetero_int32"](dgl)
    assert whole.num_edges(whole.etypes[0]) == 0
    part = whole.edge_type_subgraph(whole.etypes[1:])
    for g in (whole, part):
        g.update_all(
            dgl.function.u_mul_e("h", "w", "m"), getattr(dgl.function, reducer)("m", "out")
        )
    assert whole.nodes["user"].data["out"].any()
    torch.testing.assert_close(whole.ndata["out"], part.ndata["out"])


def test_a_relation_that_misses_a_node_does_not_win_its_max(dgl):
    def program(g):
        each = dgl.function.copy_u("h", "m"), dgl.function.max("m", "out")
        g.ndata["h"] = -g.ndata["h"].abs()
        g.multi_update_all(dict.fromkeys(g.etypes, each), "max")
        assert (g.ndata["out"] < 0).all()
        return g.ndata["out"]

    assert_unchanged(dgl, "relations", program)


def test_dgls_own_gat_trains_to_the_same_weights(dgl):
    def train(g):
        layer = dgl.nn.GATConv(2, 3, 2, attn_drop=0.2, residual=True).double()
        g, optimizer = dgl.add_self_loop(g), torch.optim.SGD(layer.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            layer(g, g.ndata["h"]).square().mean().backward()
            optimizer.step()
        return layer.state_dict()

    assert_unchanged(dgl, "homogeneous", train, gradients=False)


def test_any_pair_of_builtins_is_one_kernel(dgl, enabled):
    with mock.patch("mpkernels._backends.cpu.kernels.empty", wraps=cpu.memory.empty) as results:
        updating(dgl, "u_dot_v", "mean")(CATALOGUE["homogeneous"](dgl))
    assert results.call_count == 1


@pytest.mark.parametrize("name", ["homogeneous", "hetero"])
def test_a_graph_is_sorted_once(dgl, enabled, name):
    g, fn = CATALOGUE[name](dgl), dgl.function
    etype = g.canonical_etypes[-1]
    with mock.patch.object(cpu, "sort_edges", wraps=cpu.sort_edges) as sort_edges:
        for each in (g, g, g.local_var()):
            each.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"), etype=etype)
            dgl.ops.edge_softmax(each[etype], each.edges[etype].data["w"])
    assert sort_edges.call_count == 1


def test_a_cache_made_in_inference_mode_serves_training(dgl, enabled):
    g, h = dgl.graph(EDGES, num_nodes=4), torch.ones(4, requires_grad=True)
    with torch.inference_mode():
        dgl.ops.copy_u_max(g, h)
    dgl.ops.copy_u_max(g, h)[:3].sum().backward()
    assert h.grad.tolist() == [1, 0, 2, 0]


def test_a_mutation_renews_the_cache(dgl, enabled):
    def received(g):
        return dgl.ops.copy_e_sum(g, torch.ones(g.num_edges())).tolist()

    g = dgl.graph(([0, 1], [1, 2]))
    before = g.clone()
    assert received(g) == [0, 1, 1]
    g.add_edges([0], [2])
    assert received(g) == [0, 1, 2]
    g.remove_edges([0])
    assert received(g) == [0, 0, 2]
    g.add_nodes(1)
    assert received(g) == [0, 0, 2, 0]
    g.remove_nodes([0])
    assert received(g) == [0, 1, 0]
    assert received(before) == [0, 1, 1]


def test_the_cache_goes_with_its_graph_and_into_no_pickle(dgl, enabled):
    g = dgl.graph(EDGES)
    size = len(pickle.dumps(g))
    dgl.ops.copy_u_sum(g, torch.ones(3))
    assert len(pickle.dumps(g)) == pytest.approx(size, abs=20)  # they hold addresses in digits
    assert dgl.ops.copy_u_sum(copy.deepcopy(g), torch.ones(3)).tolist() == [2, 3, 1]
    cached = weakref.ref(relation_of(g._graph)._adjacency)
    del g
    gc.collect(1)
    assert cached() is None


def test_errors_are_of_dgls_class(dgl, enabled):
    g = CATALOGUE["homogeneous"](dgl)
    with pytest.raises(dgl.DGLError, match="has 9 rows, but there are 4 source nodes"):
        dgl.ops.copy_u_sum(g, torch.ones(9))
    with pytest.raises(dgl.DGLError, match="Invalid message"):
        g.update_all(dgl.function.copy_u("h", "m"), dgl.function.sum("other", "out"))


def test_disable_restores_everything_however_often_it_was_enabled(dgl):
    owners = [dgl.core, dgl.ops.spmm, dgl.ops.sddmm, sys.modules["dgl.ops.edge_softmax"]]
    owners.append(dgl.heterograph_index.HeteroGraphIndex)
    before = [dict(vars(owner)) for owner in owners]
    plugin.enable()
    plugin.enable()
    during = [dict(vars(owner)) for owner in owners]
    plugin.disable()
    plugin.disable()
    assert all(old != new for old, new in zip(before, during, strict=True))
    assert [dict(vars(owner)) for owner in owners] == before


def test_an_unknown_release_is_refused(dgl, monkeypatch):
    monkeypatch.setattr(dgl, "__version__", "0.9.1")
    with pytest.raises(DGLError, match=r"this is DGL 0\.9\.1"):
        plugin.enable()


def test_the_benchmark_runs(dgl, capsys):
    benchmark.main(["--graph", "tiny", "--repeats", "1", "--threads", str(torch.get_num_threads())])
    assert "same results" in capsys.readouterr().out
