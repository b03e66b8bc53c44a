"""The plain form of each op gives what the kernels give, on graphs of any size."""

import math
from itertools import product

import pytest
import torch

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import ops
from tests.deploy.running import RUNTIMES, assert_portable
from tests.torch_features.models import needs_recent_torch

pytestmark = needs_recent_torch
each_runtime = pytest.mark.parametrize("runtime", RUNTIMES)

REDUCERS = ("sum", "mean", "max", "min")
OPERATORS = ("add", "sub", "mul", "div", "dot", "lshift", "rshift")


def fields(g):
    return g, torch.randn(g.num_nodes(), 2, 3), torch.rand(g.num_edges(), 3) + 1


def integers(g):
    return g, torch.randint(-9, 9, (g.num_nodes(), 2, 3)), torch.randint(1, 4, (g.num_edges(), 3))


def builtins(g, x, w):
    messages = [getattr(ops, f"u_{op}_e")(g, x, w) for op in OPERATORS]
    return *messages, *[ops.gspmm(g, "sub", r, x, w[:, 0]) for r in REDUCERS]


@pytest.mark.slow
@each_runtime
@pytest.mark.parametrize("arguments", [fields, integers])
def test_each_operator_and_reducer(arguments, runtime):
    assert_portable(builtins, arguments, runtime)


@pytest.mark.slow
@each_runtime
def test_infinities_nan_and_extreme_scores(runtime):
    def model(g, w):
        reduced = [getattr(ops, f"copy_e_{r}")(g, w) for r in ("max", "min")]
        return *reduced, ops.edge_softmax(g, w), ops.edge_softmax(g, w, norm_by="src")

    def arguments(g):
        values = torch.tensor([-math.inf, -math.inf, -1e4, 1e4, 1, math.nan])
        return g, torch.stack([values[torch.randint(n, (g.num_edges(),))] for n in (2, 5, 6)], 1)

    assert_portable(model, arguments, runtime)


@pytest.mark.slow
@each_runtime
def test_half_precision_is_summed_in_float32(runtime):
    def arguments(g):
        return g, torch.ones(g.num_edges(), dtype=torch.float16)

    assert_portable(ops.copy_e_sum, arguments, runtime, others=[[(1, 4096)]])


@pytest.mark.slow
@each_runtime
def test_attention(runtime):
    def model(g, x, w):
        return (
            ops.dot_attention(g, x, x, x, bias=w[:, :2], get_attention=True),
            ops.gat_attention(g, x[..., 0], x[..., 1], x, edge_weight=w[:, 0]),
            ops.gatv2_attention(g, x, x, x, torch.ones(2, 3)),
            ops.dot_attention(g, x, x, x, dropout=1.0),
        )

    assert_portable(model, fields, runtime)


@pytest.mark.slow
@each_runtime
def test_readouts_segments_and_queries(runtime):
    def model(g, x, w):
        g.ndata["x"], g.edata["w"] = x, w
        readouts = product([(mp.readout_nodes, "x"), (mp.readout_edges, "w")], REDUCERS)
        return (
            [readout(g, field, op=reducer) for (readout, field), reducer in readouts],
            mp.softmax_nodes(g, "x"),
            mp.broadcast_edges(g, mp.sum_nodes(g, "x")),
            ops.segment_reduce(g.batch_num_edges(), w, "max"),
            ops.segment_softmax(g.batch_num_nodes(), x),
            ops.sampled_op(x, x, *g.edges(), op="dot"),
            (g.in_degrees(), g.out_degrees(), g.batch_num_nodes(), x / g.num_nodes()),
        )

    assert_portable(model, fields, runtime)


@pytest.mark.slow
@each_runtime
@pytest.mark.parametrize("types", [2, 5])
def test_typed_products(types, runtime):
    matrices = torch.randn(types, 3, 4)

    def arguments(g):
        return g, torch.randn(g.num_edges(), 3), torch.randint(types, (g.num_edges(),))

    def model(g, w, t):
        lengths = (t[:, None] == torch.arange(types)).long().sum(0)
        return ops.gather_mm(w, matrices, idx_b=t), ops.segment_mm(w, matrices, lengths)

    assert_portable(model, arguments, runtime)


@each_runtime
def test_python_messages_and_len(runtime):
    def message(edges):
        return {"m": (edges.src["x"] - edges.dst["x"]).view(len(edges), 6) * edges.data["w"][:, :1]}

    def model(g, x, w):
        with g.local_scope():
            g.ndata["x"], g.edata["w"] = x, w
            g.update_all(message, fn.sum("m", "h"), lambda nodes: {"h": nodes.data["h"].tanh()})
            return {"h": g.ndata["h"] + x.new_ones(len(x), 1)}

    assert_portable(model, fields, runtime)


def two_types(members):
    def member(nodes, edges):
        counts = {"user": nodes, "item": nodes + 3}
        etypes = [("user", "buys", "item"), ("item", "meets", "user"), ("user", "meets", "user")]
        ends = {
            (u, e, v): tuple(torch.randint(max(counts[t], 1), (edges,)) for t in (u, v))
            for u, e, v in etypes
        }
        return mp.heterograph(ends, counts)

    return mp.batch([member(*sizes) for sizes in members])


@pytest.mark.slow
@each_runtime
def test_a_heterogeneous_graph(runtime):
    names = "buys", "meets"
    conv = mp.nn.HeteroGraphConv({name: mp.nn.SAGEConv(3, 3, "mean") for name in names})

    def model(g, x):
        g = g.local_var()
        g.ndata["h"] = conv(g, x)
        functions = fn.copy_u("h", "m"), fn.max("m", "a")
        g.multi_update_all(dict.fromkeys(g.canonical_etypes, functions), "sum")
        g.update_all(fn.copy_u("a", "m"), fn.sum("m", "b"))
        g.apply_edges(fn.u_dot_v("h", "h", "s"))
        weights = ops.edge_softmax(g, dict(g.edata["s"]))
        sliced = mp.sum_edges(g["buys"], "s")
        return mp.mean_nodes(g, "b", ntype="user"), list(weights.values()), sliced

    def arguments(g):
        return g, {ntype: torch.randn(g.num_nodes(ntype), 3) for ntype in g.ntypes}

    assert_portable(model, arguments, runtime, make=two_types)


@pytest.mark.slow
@each_runtime
def test_sampled_blocks(runtime):
    layers = [mp.nn.SAGEConv(3, 3, "mean"), mp.nn.GATConv(3, 2, 2, allow_zero_in_degree=True)]
    g = mp.rand_graph(200, 900)
    g.ndata["x"] = torch.randn(200, 3)

    def model(blocks):
        return layers[1](blocks[1], layers[0](blocks[0], blocks[0].srcdata["x"]))

    def sample(seeds):
        return mp.dataloading.NeighborSampler([3, 3]).sample(g, torch.arange(seeds))[2]

    assert_portable(model, lambda blocks: (blocks,), runtime, 5, [1, 40], sample)
