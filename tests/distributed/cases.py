"""A graph, ways to cut it, and models that run on the whole or on a part."""

import torch
import torch.nn.functional as F
from torch import nn

import mpkernels as mp
import mpkernels.function as fn
from mpkernels.nn import DotGatConv, GATConv, GATv2Conv, GINConv, GraphConv, SAGEConv

NUM_NODES, ISLAND, WIDTH = 60, 48, 4
NODES = torch.arange(NUM_NODES)


def whole_graph():
    """A directed multigraph. The nodes from ``ISLAND`` on are cut off, and none of them trains."""
    rng = torch.Generator().manual_seed(0)
    mainland = torch.randint(ISLAND, (2, 200), generator=rng)
    island = torch.randint(ISLAND, NUM_NODES, (2, 30), generator=rng)
    hub = torch.stack([NODES[:ISLAND] * 0, NODES[:ISLAND]])
    edges = torch.cat([mainland, island, hub, NODES.expand(2, -1)], 1)
    g = mp.graph(tuple(edges[:, torch.randperm(edges.shape[1], generator=rng)]))
    g.ndata["x"] = torch.randn(NUM_NODES, WIDTH, generator=rng, dtype=torch.float64)
    g.ndata["label"] = torch.randint(WIDTH, (NUM_NODES,), generator=rng)
    g.ndata["train"] = (NODES % 4 != 1) & (NODES < ISLAND)
    g.edata["w"] = torch.rand(g.num_edges(), 1, generator=rng, dtype=torch.float64)
    return g


# For each number of ranks, assignments by name. None leaves the choice to METIS.
CUTS = {
    1: {"whole": None},
    2: {
        "metis": None,
        "no boundary at all": (NODES >= ISLAND).long(),
        "a boundary but no training nodes": (NODES % 4 == 1).long(),
    },
    3: {
        "metis": None,
        "scattered": NODES % 3,
        "one part with no boundary": torch.where(NODES < ISLAND, NODES % 2 * 2, 1),
        "an empty part": 1 + NODES % 2,
    },
}


class ByHand(nn.Module):
    def __init__(self, message, reduce):
        super().__init__()
        self.fc, self.message, self.reduce = nn.Linear(WIDTH, WIDTH), message, reduce

    def forward(self, g, x, edge_weight):
        with g.local_scope():
            g.srcdata["h"] = self.fc(x) * g.out_degrees()[:, None].double().rsqrt()
            g.dstdata["own"], g.edata["w"] = x[: g.num_dst_nodes()], edge_weight
            g.update_all(self.message, self.reduce)
            return g.dstdata["out"] + g.dstdata["own"]


def _message(edges):
    return {"m": (edges.src["h"] * edges.dst["own"]).tanh() * edges.data["w"]}


def _last_two(nodes):
    return {"out": nodes.mailbox["m"][:, -2:].sum(1)}  # depends on the order of the edges


# Each layer, and whether it takes the edges' weights.
LAYERS = {
    "GraphConv": (lambda: GraphConv(WIDTH, WIDTH, norm="both"), False),
    "GraphConv, weighted": (lambda: GraphConv(WIDTH, WIDTH, norm="left"), True),
    "SAGEConv, mean": (lambda: SAGEConv(WIDTH, WIDTH, "mean"), True),
    "SAGEConv, gcn": (lambda: SAGEConv(WIDTH, WIDTH, "gcn"), False),
    "SAGEConv, pool": (lambda: SAGEConv(WIDTH, WIDTH, "pool"), False),
    "GINConv": (lambda: GINConv(nn.Linear(WIDTH, WIDTH), learn_eps=True), True),
    "GATConv": (lambda: GATConv(WIDTH, 2, 2, residual=True), True),
    "GATv2Conv": (lambda: GATv2Conv(WIDTH, 2, 2), False),
    "DotGatConv": (lambda: DotGatConv(WIDTH, 2, 2), False),
    "builtins": (lambda: ByHand(fn.u_mul_e("h", "w", "m"), fn.max("m", "out")), True),
    "Python functions": (lambda: ByHand(_message, _last_two), True),
}


class Whole:
    """What a part offers, for a graph that is in one piece."""

    def __init__(self, graph):
        self.graph = graph

    exchange = sum = gather = staticmethod(lambda tensor: tensor)


class Network(nn.Module):
    def __init__(self, name):
        super().__init__()
        torch.manual_seed(0)
        make, self.weighted = LAYERS[name]
        self.layers = nn.ModuleList([make(), make()]).double()

    def forward(self, part, h, w):
        for layer in self.layers:
            weights = {"edge_weight": w} if self.weighted else {}
            h = layer(part.graph, part.exchange(h), **weights).flatten(1).tanh()
        return h


def loss_of(part, logits):
    train, label = part.graph.dstdata["train"], part.graph.dstdata["label"]
    own = F.cross_entropy(logits[train], label[train], reduction="sum")
    return part.sum(own) / part.sum(train.sum())


def outcome(part, name, size):
    """The whole graph's output, loss and gradients, as one of ``size`` ranks finds them."""
    g, network = part.graph, Network(name)
    x, w = (field.clone().requires_grad_() for field in (g.dstdata["x"], g.edata["w"]))
    logits = network(part, x, w)
    loss = loss_of(part, logits)
    # Every rank starts from the same loss, so the gradients add up to `size` times its own.
    x_grad, w_grad, *grads = torch.autograd.grad(
        loss / size, [x, w, *network.parameters()], create_graph=True, materialize_grads=True
    )
    penalty = part.sum(x_grad.square().sum())
    second = torch.autograd.grad(penalty / size, x)[0]
    edge_ids = g.edata.get(mp.EID, torch.arange(len(w)))
    all_edges = w.new_zeros(int(part.sum(torch.tensor(len(w)))), 1)
    found = {
        "logits": part.gather(logits),
        "loss": loss,
        "gradient of the input": part.gather(x_grad),
        "gradient of the edge field": part.sum(all_edges.index_copy(0, edge_ids, w_grad)),
        "gradient of the parameters": part.sum(torch.cat([grad.flatten() for grad in grads])),
        "second derivative": part.gather(second),
    }
    return {key: value.detach() for key, value in found.items()}
