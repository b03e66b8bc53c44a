"""Classify molecules or proteins with GIN on batches, by ten-fold cross-validation."""

import argparse

import torch
import torch.nn.functional as F
from common import Curves, accuracy, flags, plot
from torch import Tensor, nn

import mpkernels
from mpkernels import DGLGraph
from mpkernels.data import TUDataset
from mpkernels.dataloading import GraphDataLoader
from mpkernels.nn import GINConv, SumPooling

FOLDS = 10
Sample = tuple[DGLGraph, Tensor]


def mlp(in_width: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(in_width, width, bias=False),
        nn.BatchNorm1d(width),
        nn.ReLU(inplace=True),
        nn.Linear(width, width, bias=False),
        nn.BatchNorm1d(width),
        nn.ReLU(inplace=True),
    )


class GIN(nn.Module):
    """Xu et al. 2019. The input and each of four layers are summed over a graph, and each votes."""

    def __init__(self, num_kinds: int, num_classes: int, width: int = 32) -> None:
        super().__init__()
        widths = [num_kinds] + [width] * 4
        self.layers = nn.ModuleList(GINConv(mlp(w, width), "sum") for w in widths[:-1])
        self.heads = nn.ModuleList(nn.Linear(w, num_classes) for w in widths)
        self.pool = SumPooling()
        self.dropout = nn.Dropout(0.5)

    def forward(self, g: DGLGraph) -> Tensor:
        states = [g.ndata["feat"]]
        for layer in self.layers:
            states.append(layer(g, states[-1]))
        votes = [head(self.pool(g, h)) for head, h in zip(self.heads, states, strict=True)]
        return self.dropout(torch.stack(votes)).sum(0)


def load(name: str) -> list[Sample]:
    """Graphs whose only field is each node's kind, one-hot, since batching copies every field."""
    dataset = TUDataset(name)
    num_kinds = 1 + max(int(g.ndata["node_labels"].max()) for g, _ in dataset)
    samples = []
    for full, label in dataset:
        g = mpkernels.graph(full.edges(), num_nodes=full.num_nodes())
        g.ndata["feat"] = F.one_hot(full.ndata["node_labels"][:, 0], num_kinds).float()
        samples.append((g, label[0]))
    return samples


def stratified_folds(labels: Tensor) -> Tensor:
    """A fold for each sample: shuffle, line up by class, and deal like cards."""
    shuffled = torch.randperm(len(labels))
    by_class = shuffled[labels[shuffled].argsort(stable=True)]
    return by_class.argsort() % FOLDS


def fit(
    model: GIN, train: list[Sample], val: list[Sample], curves: Curves, args: argparse.Namespace
) -> None:
    loader = GraphDataLoader(train, batch_size=128, shuffle=True)
    val_graph = mpkernels.batch([g for g, _ in val]).to(args.device)
    val_labels = torch.stack([label for _, label in val]).to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, fused=True)
    # The paper halves the rate six times in the course of its 350 epochs.
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, max(1, args.epochs // 7), gamma=0.5)

    for _ in range(args.epochs):
        model.train()
        total_loss = 0.0
        for g, labels in loader:
            loss = F.cross_entropy(model(g.to(args.device)), labels.to(args.device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total_loss += loss.item() * len(labels)
        schedule.step()

        model.eval()
        with torch.no_grad():
            score = accuracy(model(val_graph), val_labels)
        curves.record(training_loss=total_loss / len(train), validation_accuracy=score)


def main() -> None:
    args = flags(__doc__, ["MUTAG", "PROTEINS", "NCI1"], epochs=140).parse_args()
    torch.manual_seed(args.seed)
    samples = load(args.dataset)
    labels = torch.stack([label for _, label in samples])
    num_kinds, num_classes = samples[0][0].ndata["feat"].shape[1], len(labels.unique())
    folds = stratified_folds(labels).tolist()

    runs = []
    for fold in range(FOLDS):
        train = [sample for sample, f in zip(samples, folds, strict=True) if f != fold]
        val = [sample for sample, f in zip(samples, folds, strict=True) if f == fold]
        runs.append(Curves(args.epochs, f"fold {fold + 1} of {FOLDS}"))
        fit(GIN(num_kinds, num_classes).to(args.device), train, val, runs[-1], args)

    if args.plot:
        plot(args.plot, *runs)
    # The published protocol has no test set: it reports the one epoch with the best mean.
    scores = torch.tensor([run.history["validation_accuracy"] for run in runs])
    best = int(scores.mean(0).argmax())
    print(f"Mean validation accuracy at the last epoch {scores[:, -1].mean():.4f}")
    print(
        f"Best epoch {best + 1}, where the folds' standard deviation is {scores[:, best].std():.4f}"
    )
    print(f"Mean validation accuracy at the best epoch {scores[:, best].mean():.4f}")


if __name__ == "__main__":
    main()
