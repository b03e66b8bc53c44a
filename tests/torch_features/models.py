"""Models that every feature is tried on. Each maps a graph and ``[nodes, WIDTH]`` to a tensor."""

import pytest
import torch
from torch import nn

import mpkernels
import mpkernels.function as fn
from mpkernels import nn as layers
from mpkernels import ops

WIDTH = 4
needs_recent_torch = pytest.mark.skipif(
    torch.__version__ < "2.13", reason="older torch traces too little Python: see docs/pytorch.md"
)


class Handwritten(nn.Module):
    """Message passing as DGL's users write it."""

    def __init__(self):
        super().__init__()
        self.project = nn.Linear(WIDTH, 6)

    def forward(self, g, x):
        with g.local_scope():
            g.ndata["h"] = self.project(x).view(-1, 2, 3)
            g.apply_edges(fn.u_dot_v("h", "h", "score"))
            g.edata["a"] = ops.edge_softmax(g, g.edata.pop("score"))
            g.update_all(fn.u_mul_e("h", "a", "m"), fn.sum("m", "sum"))
            g.update_all(fn.u_div_e("h", "a", "m"), fn.mean("m", "mean"))
            g.update_all(fn.copy_u("h", "m"), fn.max("m", "max"))
            g.update_all(lambda edges: {"m": edges.src["h"].sin()}, fn.min("m", "min"))
            h = g.ndata["sum"] + g.ndata["mean"].tanh() + g.ndata["max"] + g.ndata["min"]
            g.ndata["h"] = h.flatten(1) / (g.in_degrees() + g.out_degrees())[:, None]
            centre = mpkernels.broadcast_nodes(g, mpkernels.mean_nodes(g, "h"))
            g.ndata["h"] = (g.ndata["h"] - centre) * mpkernels.softmax_nodes(g, "h")
            total = mpkernels.sum_nodes(g, "h") / g.batch_num_nodes()[:, None]
            return (total + mpkernels.max_nodes(g, "h")).view(g.batch_size, 2, 3)


class Convolutions(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolutions = nn.ModuleList(
            [
                layers.GraphConv(WIDTH, WIDTH),
                *(layers.SAGEConv(WIDTH, WIDTH, kind) for kind in ("mean", "gcn", "pool")),
                layers.GINConv(nn.Linear(WIDTH, WIDTH), learn_eps=True),
            ]
        )
        self.pools = nn.ModuleList([layers.SumPooling(), layers.AvgPooling(), layers.MaxPooling()])

    def forward(self, g, x):
        for convolution in self.convolutions:
            x = x + convolution(g, x).tanh()
        return torch.cat([pool(g, x) for pool in self.pools], 1)


class Attentions(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.dropout = dropout
        self.attentions = nn.ModuleList(
            [
                layers.GATConv(WIDTH, 2, 2, attn_drop=dropout, residual=True),
                layers.GATv2Conv(WIDTH, 2, 2, attn_drop=dropout),
                layers.DotGatConv(WIDTH, 2, 2),
            ]
        )

    def forward(self, g, x):
        for attention in self.attentions:
            x = x + attention(g, x).flatten(1).tanh()
        h = x.view(-1, 2, 2)
        bias, weight = ops.u_sub_v(g, x[:, :2], x[:, 2:]), ops.copy_u(g, x[:, 0])
        return ops.dot_attention(g, h, h, h, bias=bias, edge_weight=weight, dropout=self.dropout)


MODELS = [Handwritten, Convolutions, Attentions]


def graph(nodes):
    """Every node has an in-edge, and no two edges tie."""
    pairs = (torch.rand(nodes, nodes) < 3 / nodes) | torch.eye(nodes, dtype=torch.bool)
    edges = pairs.nonzero()
    return mpkernels.graph(tuple(edges[torch.randperm(len(edges))].T))


def sample(*sizes, dtype=torch.float32):
    """A fresh graph, or a batch of one for each size, and its features."""
    g = graph(*sizes) if len(sizes) == 1 else mpkernels.batch([graph(size) for size in sizes])
    return g, torch.randn(g.num_nodes(), WIDTH, dtype=dtype, requires_grad=True)


def step(model, g, x, call=None):
    """The output of ``call``, and the gradients of ``x`` and of the model's parameters."""
    out = (model if call is None else call)(g, x)
    return out, torch.autograd.grad(out.sin().sum(), [x, *model.parameters()])


def assert_same_step(call, model, g, x):
    """``call`` goes first, so that it meets the graph before any cache is built."""
    torch.testing.assert_close(step(model, g, x, call), step(model, g, x), rtol=1e-4, atol=1e-4)
