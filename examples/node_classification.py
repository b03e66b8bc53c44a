"""Predict the topic of each paper in a citation graph, from 20 labelled papers a topic."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from common import CITATION_SETS, Curves, accuracy, flags, plot
from torch import Tensor, nn

import mpkernels
from mpkernels import DGLGraph
from mpkernels.nn import GATConv, GraphConv, SAGEConv


class GCN(nn.Module):
    """Kipf and Welling 2017, or the same network with another `layer`."""

    dropout = 0.5

    def __init__(self, num_words: int, num_classes: int, layer: Callable = GraphConv) -> None:
        super().__init__()
        self.first = layer(num_words, 16)
        self.second = layer(16, num_classes)

    def forward(self, g: DGLGraph, x: Tensor) -> Tensor:
        h = self.first(g, x).relu()
        return self.second(g, F.dropout(h, self.dropout, self.training))


class GAT(nn.Module):
    """Veličković et al. 2018."""

    dropout = 0.6

    def __init__(self, num_words: int, num_classes: int) -> None:
        super().__init__()
        self.first = GATConv(num_words, 8, num_heads=8, attn_drop=self.dropout)
        self.second = GATConv(8 * 8, num_classes, num_heads=1, attn_drop=self.dropout)

    def forward(self, g: DGLGraph, x: Tensor) -> Tensor:
        h = F.elu(self.first(g, x)).flatten(1)
        return self.second(g, F.dropout(h, self.dropout, self.training)).mean(1)


SAGE_LAYER = partial(SAGEConv, aggregator_type="mean")  # Hamilton, Ying and Leskovec 2017
MODELS = {"gcn": GCN, "gat": GAT, "sage": partial(GCN, layer=SAGE_LAYER)}


def main() -> None:
    parser = flags(__doc__, CITATION_SETS, epochs=200)
    parser.add_argument("--model", choices=MODELS, default="gcn", help="the network")
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    dataset = CITATION_SETS[args.dataset](transform=mpkernels.AddSelfLoop())
    g = dataset[0].to(args.device)
    x, labels = g.ndata["feat"], g.ndata["label"]
    train, val, test = (g.ndata[f"{split}_mask"] for split in ("train", "val", "test"))
    model = MODELS[args.model](x.shape[1], dataset.num_classes).to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)

    # Most of x is zeros, which dropout cannot change. Drawing for them would be most of the work.
    words, noisy_x = x.nonzero(as_tuple=True), x.clone()
    counts = x[words]

    curves = Curves(args.epochs, args.model)
    best_score, best_logits = -1.0, torch.empty(0)
    for _ in range(args.epochs):
        model.train()
        noisy_x[words] = F.dropout(counts, model.dropout)
        loss = F.cross_entropy(model(g, noisy_x)[train], labels[train])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        model.eval()
        with torch.no_grad():
            logits = model(g, x)
        score = accuracy(logits[val], labels[val])
        if score > best_score:
            best_score, best_logits = score, logits
        curves.record(training_loss=loss.item(), validation_accuracy=score)

    if args.plot:
        plot(args.plot, curves)
    print(f"Best validation accuracy {best_score:.4f}")
    print(f"Test accuracy at that epoch {accuracy(best_logits[test], labels[test]):.4f}")


if __name__ == "__main__":
    main()
