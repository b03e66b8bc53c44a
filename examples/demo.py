"""Train on Zachary's karate club, then race plain torch and try `fuse`. Needs no data."""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch
import torch.nn.functional as F
from common import Curves, accuracy, peak_bytes, positive
from plain_torch import TorchGATConv, TorchGraphConv
from torch import Tensor, nn

import mpkernels
import mpkernels.function as fn
from mpkernels import DGLGraph
from mpkernels.data import KarateClubDataset
from mpkernels.nn import GATConv, GraphConv

FEATURES, WIDTH, HEADS, CLASSES, DEGREE = 32, 32, 4, 8, 20
RACES = {
    "GCN": ("plain torch", "mpkernels"),
    "GAT": ("plain torch", "mpkernels"),
    "NGCF": ("mpkernels", "with fuse"),
}
Graph = DGLGraph | list[Tensor]  # Ours, or what plain torch takes in its place.


class TwoLayers(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, g: Graph, x: Tensor) -> Tensor:
        h = F.elu(self.first(g, x).flatten(1))
        return self.second(g, h).flatten(1)


class NGCFConv(nn.Module):
    """As DGL programs often have it: the messages are made with plain torch, for every edge."""

    def __init__(self, in_feats: int, out_feats: int) -> None:
        super().__init__()
        self.W1, self.W2 = nn.Linear(in_feats, out_feats), nn.Linear(in_feats, out_feats)

    def forward(self, g: DGLGraph, h: Tensor) -> Tensor:
        src, dst = g.edges()
        g.edata["m"] = self.W1(h[src]) + self.W2(h[src] * h[dst])
        g.update_all(fn.copy_e("m", "m"), fn.mean("m", "h"))
        return g.ndata["h"]


class Result(NamedTuple):
    seconds: float  # The median epoch.
    peak_bytes: int
    loss: float
    accuracy: float


def train(
    model: nn.Module, g: Graph, x: Tensor, labels: Tensor, known: Tensor, epochs: int
) -> Result:
    """Learn from the nodes in the mask `known`, and score on the others."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    curves, times = Curves(epochs, "training"), []
    for _ in range(epochs):
        start = time.perf_counter()
        loss = F.cross_entropy(model(g, x)[known], labels[known])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
        curves.record(loss=loss.item())
    with torch.no_grad():
        score = accuracy(model(g, x)[~known], labels[~known])
    return Result(statistics.median(times), peak_bytes(), loss.item(), score)


def karate_club() -> None:
    g = KarateClubDataset(transform=mpkernels.add_self_loop)[0]
    members = g.num_nodes()
    leaders = torch.isin(g.nodes(), torch.tensor([0, members - 1]))
    model = TwoLayers(GraphConv(members, 16), GraphConv(16, 2))
    result = train(model, g, torch.eye(members), g.ndata["label"], leaders, epochs=100)
    others = members - 2
    print(f"Zachary's karate club: {members} members split between two leaders.")
    print(
        "Told only who the leaders are, a GCN picks the right side for "
        f"{round(result.accuracy * others)} of the other {others}.\n"
    )


def communities(num_edges: int) -> tuple[Tensor, Tensor, Tensor]:
    """Edges, features and labels. Features hint at a node's class; most edges stay within it."""
    num_nodes = CLASSES * -(-num_edges // (DEGREE * CLASSES))
    nodes = torch.arange(num_nodes)
    labels = nodes % CLASSES
    src, dst = torch.randint(num_nodes, (2, num_edges - num_nodes))
    dst = torch.where(torch.rand(len(src)) < 0.6, dst - labels[dst] + labels[src], dst)
    edges = torch.cat([torch.stack([src, dst]), nodes.expand(2, -1)], dim=1)
    x = torch.randn(num_nodes, FEATURES) + 0.2 * torch.randn(CLASSES, FEATURES)[labels]
    return edges, x, labels


def race(name: str, way: str, args: argparse.Namespace) -> Result:
    """Train one model one way. The seed gives both ways the same graph and first weights."""
    torch.manual_seed(args.seed)
    edges, x, labels = communities(args.edges)
    known = torch.arange(len(x)) < len(x) // 2
    plain = way == "plain torch"
    if name == "NGCF":
        model = TwoLayers(NGCFConv(FEATURES, WIDTH), NGCFConv(WIDTH, CLASSES))
    elif name == "GCN":
        gcn = TorchGraphConv if plain else GraphConv
        model = TwoLayers(gcn(FEATURES, WIDTH), gcn(WIDTH, CLASSES))
    else:
        gat = TorchGATConv if plain else GATConv
        model = TwoLayers(gat(FEATURES, WIDTH // HEADS, HEADS), gat(WIDTH, CLASSES, 1))
    if way == "with fuse":
        mpkernels.fuse(model)
    if plain:
        prepare = TorchGraphConv.prepare if name == "GCN" else TorchGATConv.prepare
        return train(model, prepare(edges, len(x)), x, labels, known, args.epochs)
    return train(model, mpkernels.graph((edges[0], edges[1])), x, labels, known, args.epochs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=positive, default=1_000_000)
    parser.add_argument("--epochs", type=positive, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.edges < DEGREE * CLASSES:
        parser.error(f"--edges must be at least {DEGREE * CLASSES}")
    torch.manual_seed(args.seed)
    karate_club()

    threads = torch.get_num_threads()
    print(f"A generated graph of {args.edges:,} edges: {args.epochs} epochs, threads: {threads}.")
    print("Each row is a process of its own, and its memory includes Python and torch.")
    print("NGCF is written in DGL's style, and its two rows differ by mpkernels.fuse(model).\n")
    print(f"{'':<18}{'an epoch':>12}{'peak memory':>14}{'last loss':>12}{'accuracy':>11}")
    # Peak memory never falls, so each run needs a fresh process. A spawned one would inherit ours.
    fresh = multiprocessing.get_context("forkserver")
    for name, ways in RACES.items():
        for way in ways:
            with ProcessPoolExecutor(1, fresh) as process:
                result = process.submit(race, name, way, args).result()
            print(
                f"{name:<5}{way:<13}{result.seconds * 1000:>9,.0f} ms"
                f"{result.peak_bytes / 2**20:>10,.0f} MiB"
                f"{result.loss:>12.4f}{result.accuracy:>11.4f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
