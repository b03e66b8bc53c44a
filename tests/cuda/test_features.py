"""Loaders, autocast, the plugin and ``fuse`` give on every device what they give on the CPU."""

import copy
from types import SimpleNamespace

import pytest
import torch

import mpkernels
from mpkernels import dataloading, nn, ops
from mpkernels._fusion import scope
from mpkernels.plugin import _kernels, _structure
from tests.fusion.both import plain
from tests.fusion.test_fuse import FUSED, Gated, inputs
from tests.ops import cases


def trained(model, *arguments):
    """The outputs, and the gradient of each weight, on the host."""
    outputs = model(*arguments)
    outputs = [outputs] if torch.is_tensor(outputs) else outputs
    gradients = torch.autograd.grad(sum(x.sin().mean() for x in outputs), [*model.parameters()])
    return [x.detach().cpu() for x in (*outputs, *gradients)]


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_loader_brings_blocks_and_their_fields(device, workers):
    g = cases.uniform(50, 400, "cpu").graph
    g.ndata["x"] = x = torch.randn(50, 8)
    sampler = dataloading.NeighborSampler([3])
    loader = dataloading.DataLoader(
        g, torch.arange(20), sampler, device, batch_size=10, num_workers=workers
    )
    seen = []
    for sources, seeds, (block,) in loader:
        assert block.device == sources.device == seeds.device == block.srcdata["x"].device == device
        src, dst = (ids.cpu() for ids in block.edges())
        expected = torch.zeros(10, 8).index_add(0, dst, x[sources.cpu()][src])
        torch.testing.assert_close(ops.copy_u_sum(block, block.srcdata["x"]).cpu(), expected)
        seen += seeds.tolist()
    assert seen == list(range(20))


def test_a_batch_that_a_loader_made_runs_on_the_device(device):
    graphs = [mpkernels.rand_graph(n, 3 * n) for n in (4, 9, 6)]
    (batch,) = dataloading.GraphDataLoader(graphs, batch_size=3, pin_memory=device.type == "cuda")
    g = batch.to(device, non_blocking=True)
    g.ndata["degree"] = ops.copy_u_sum(g, torch.ones(19, 8, device=device))
    assert mpkernels.sum_nodes(g, "degree").tolist() == [[12] * 8, [27] * 8, [18] * 8]


@pytest.mark.slow_to_emulate
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", ["GraphConv", "GATConv"])
def test_autocast_trains_weights_in_float32(device, name, dtype):
    g, x = cases.uniform(30, 200, device).graph.add_self_loop(), torch.randn(30, 16, device=device)
    layer = (nn.GraphConv(16, 8) if name == "GraphConv" else nn.GATConv(16, 8, 2)).to(device)
    expected = trained(layer, g, x)
    with torch.autocast(device.type, dtype):
        assert ops.copy_u_sum(g, x @ x[:16]).dtype == dtype
        out, *gradients = trained(layer, g, x)
    assert {x.dtype for x in gradients} == {torch.float32}
    torch.testing.assert_close([out.float(), *gradients], expected, rtol=0.05, atol=0.05)


def test_the_plugin_runs_on_the_device_of_dgls_graph(device, monkeypatch):
    """On a stand-in for DGL's index, since DGL's build on PyPI has no CUDA."""
    case = cases.small(device)
    monkeypatch.setattr(_structure, "edges_of", lambda index, etype: case.graph.edges())
    metagraph = SimpleNamespace(find_edge=lambda etype: (0, 0))
    index = SimpleNamespace(_cache={}, metagraph=metagraph, num_nodes=lambda ntype: 7)
    x = case.field("u", (8,))
    unreached = (case.graph.in_degrees() == 0).cpu()[:, None]
    expected = case.expect("copy_u", "max", x.cpu()).masked_fill(unreached, -torch.inf)
    cases.assert_same(_kernels.gspmm(index, "copy_lhs", "max", x, None), expected)
    scores = _kernels.gsddmm(index, "dot", x, x, "u", "v")
    cases.assert_same(scores, case.expect("u_dot_v", None, x.cpu(), x.cpu()))
    assert scores.device == device


@pytest.mark.slow_to_emulate
def test_a_fused_model_trains_as_the_plain_one(device, monkeypatch):
    monkeypatch.setattr(scope, "THRESHOLD", 0)
    model, arguments = Gated().to(device), [x.to(device) for x in inputs()]
    with plain():
        expected = trained(model, *arguments)
    with mpkernels.explain() as report:
        actual = trained(mpkernels.fuse(copy.deepcopy(model)), *arguments)
    assert FUSED in str(report)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.slow_to_emulate
def test_udfs_run_as_edge_programs(device, monkeypatch):
    monkeypatch.setattr(scope, "THRESHOLD", 0)
    case = cases.hubs(300, device, num_nodes=9)

    def run(x):
        with case.graph.local_scope():
            case.graph.ndata["x"] = x
            case.graph.update_all(
                lambda edges: {"m": (edges.src["x"] - edges.dst["x"]).tanh()},
                lambda nodes: {"y": nodes.mailbox["m"].mean(1)},
            )
            return case.graph.ndata["y"]

    x = case.field("u", (8,))
    with plain():
        expected = cases.with_gradients(run, x)
    with mpkernels.explain() as report:
        actual = cases.with_gradients(run, x)
    assert "edge program" in str(report)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
