"""Train GraphSAGE on sampled neighbourhoods, as a graph too large for one step demands."""

import time
from itertools import pairwise

import torch
import torch.nn.functional as F
from common import CITATION_SETS, Curves, accuracy, flags, peak_bytes, plot, positive
from torch import Tensor, nn

import mpkernels
from mpkernels import DGLGraph
from mpkernels.dataloading import DataLoader, MultiLayerFullNeighborSampler, NeighborSampler
from mpkernels.nn import SAGEConv

SPLITS = ("train", "val", "test")


class SAGE(nn.Module):
    """Hamilton, Ying and Leskovec 2017, with a layer for each block."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(SAGEConv(a, b, "mean") for a, b in pairwise(widths))

    def apply_layer(self, depth: int, block: DGLGraph, h: Tensor) -> Tensor:
        return self.layers[depth](block, F.dropout(h.relu(), 0.5, self.training) if depth else h)

    def forward(self, blocks: list[DGLGraph], h: Tensor) -> Tensor:
        for depth, block in enumerate(blocks):
            h = self.apply_layer(depth, block, h)
        return h

    @torch.no_grad()
    def infer(self, g: DGLGraph, device: torch.device) -> Tensor:
        """Every node's logits from all its neighbours: a layer at a time, so nothing is redone."""
        sampler = MultiLayerFullNeighborSampler(1)
        loader = DataLoader(g, g.nodes(), sampler, device=device, batch_size=20_000)
        h = g.ndata["feat"]
        for depth in range(len(self.layers)):
            parts = (self.apply_layer(depth, b, h[ids.cpu()].to(device)) for ids, _, (b,) in loader)
            h = torch.cat([part.cpu() for part in parts])
        return h


def generated(num_edges: int, num_classes: int = 16, width: int = 64) -> DGLGraph:
    """Communities in which a node's own features say little, and its neighbours' together more.

    There are 25 edges to a node, and half of them come from its own class.
    """
    size = max(num_edges // (25 * num_classes), 25)  # enough nodes for every split to get some
    num_nodes = size * num_classes
    dst = torch.randint(num_nodes, (num_edges,), dtype=torch.int32)
    src = torch.randint(num_nodes, (num_edges,), dtype=torch.int32)
    own = slice(num_edges // 2)
    src[own] += dst[own] % num_classes - src[own] % num_classes
    g = mpkernels.graph((src, dst), num_nodes=num_nodes, idtype=torch.int64)

    features = torch.randn(size, num_classes, width).add_(0.25 * torch.randn(num_classes, width))
    g.ndata["feat"], g.ndata["label"] = features.flatten(0, 1), g.nodes() % num_classes
    tenths = torch.randint(10, (num_nodes,))
    g.ndata.update({f"{split}_mask": tenths == i for i, split in enumerate(SPLITS)})
    return g


def main() -> None:
    parser = flags(__doc__, ["pubmed", "cora", "citeseer", "generated"], epochs=100)
    add = parser.add_argument
    add("--edges", type=positive, default=50_000_000, help="the size of the generated graph")
    add("--fanouts", type=positive, nargs="+", default=[10, 10], help="neighbours for each layer")
    add("--batch-size", type=positive, default=1024, help="nodes in a step")
    add("--workers", type=int, default=0, help="processes that sample")
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    mpkernels.seed(args.seed)

    if args.dataset == "generated":
        g = generated(args.edges)
    else:
        g = CITATION_SETS[args.dataset](transform=mpkernels.AddSelfLoop())[0]
    print(f"{g.num_nodes():,} nodes and {g.num_edges():,} edges")
    labels = g.ndata["label"]
    train, val, test = (g.ndata[f"{split}_mask"].nonzero().flatten() for split in SPLITS)
    hidden = [64] * (len(args.fanouts) - 1)
    model = SAGE([g.ndata["feat"].shape[1], *hidden, int(labels.max()) + 1]).to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)

    # The graph stays on the host. Only each step's blocks go to the device.
    loader = DataLoader(
        g,
        train,
        NeighborSampler(args.fanouts),
        device=args.device,
        batch_size=args.batch_size,
        shuffle=True,
        num_workers=args.workers,
    )

    curves, start = Curves(args.epochs, "sage"), time.perf_counter()
    best_score, test_score = -1.0, 0.0
    for _ in range(args.epochs):
        model.train()
        losses = []
        for _, _, blocks in loader:
            logits = model(blocks, blocks[0].srcdata["feat"])
            loss = F.cross_entropy(logits, blocks[-1].dstdata["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())

        logits = model.eval().infer(g, args.device)
        score = accuracy(logits[val], labels[val])
        if score > best_score:
            best_score, test_score = score, accuracy(logits[test], labels[test])
        curves.record(training_loss=sum(losses) / len(losses), validation_accuracy=score)

    if args.plot:
        plot(args.plot, curves)
    print(f"{time.perf_counter() - start:.1f} seconds, peak memory {peak_bytes() / 2**30:.2f} GiB")
    print(f"Best validation accuracy {best_score:.4f}")
    print(f"Test accuracy at that epoch {test_score:.4f}")


if __name__ == "__main__":
    main()
