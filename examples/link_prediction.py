"""Predict citations that were hidden from the graph, by the dot product of two papers' vectors."""

import torch
import torch.nn.functional as F
from common import CITATION_SETS, Curves, flags, plot, roc_auc
from torch import Tensor, nn

import mpkernels
import mpkernels.function as fn
from mpkernels import DGLGraph
from mpkernels.nn import GraphConv


class Encoder(nn.Module):
    """The graph auto-encoder of Kipf and Welling 2016."""

    def __init__(self, num_words: int) -> None:
        super().__init__()
        self.first = GraphConv(num_words, 128)
        self.second = GraphConv(128, 64)

    def forward(self, g: DGLGraph, x: Tensor) -> Tensor:
        return self.second(g, self.first(g, x).relu())


def score(pairs: DGLGraph, h: Tensor) -> Tensor:
    """A logit for each edge of `pairs`."""
    with pairs.local_scope():
        pairs.ndata["h"] = h
        pairs.apply_edges(fn.u_dot_v("h", "h", "score"))
        return pairs.edata["score"].squeeze(1)


def split_links(g: DGLGraph) -> list[Tensor]:
    """85%, 5% and 10% of the links, each as `[2, count]`.

    A link is one pair u < v, so its two directions cannot land in different parts.
    """
    edges = torch.stack(g.edges())
    links = edges[:, edges[0] < edges[1]]
    count = links.shape[1]
    shuffled = links[:, torch.randperm(count)]
    return list(shuffled.tensor_split([int(0.85 * count), int(0.9 * count)], dim=1))


def non_links(g: DGLGraph, count: int) -> Tensor:
    """`count` different pairs u < v that no edge of `g` joins, drawn uniformly."""
    n, (src, dst) = g.num_nodes(), g.edges()
    keys = torch.empty(0, dtype=torch.int64)
    while len(keys) < count:
        u, v = torch.randint(n, (2, 4 * count))
        allowed = (u < v) & ~torch.isin(u * n + v, src * n + dst)
        keys = torch.cat([keys, (u * n + v)[allowed]]).unique()
    keys = keys[torch.randperm(len(keys))[:count]]
    return torch.stack([keys // n, keys % n])


def main() -> None:
    args = flags(__doc__, CITATION_SETS, epochs=100).parse_args()
    torch.manual_seed(args.seed)
    full = CITATION_SETS[args.dataset]()[0]

    def as_graph(pairs: Tensor) -> DGLGraph:
        return mpkernels.graph((pairs[0], pairs[1]), num_nodes=full.num_nodes()).to(args.device)

    train, val, test = split_links(full)
    sizes = [val.shape[1], test.shape[1]]
    not_val, not_test = non_links(full, sum(sizes)).split(sizes, dim=1)
    train_links, val_links, val_non_links = as_graph(train), as_graph(val), as_graph(not_val)

    # Messages pass along training links only.
    g = mpkernels.add_self_loop(as_graph(torch.cat([train, train.flip(0)], dim=1)))
    x = full.ndata["feat"].to(args.device)
    model = Encoder(x.shape[1]).to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    curves = Curves(args.epochs, "links")
    best_auc, best_h = -1.0, torch.empty(0)
    for _ in range(args.epochs):
        h = model(g, x)
        # Any pair may be drawn: to skip the held-out links would be to use them.
        random_pairs = as_graph(torch.randint(g.num_nodes(), train.shape))
        loss = -(F.logsigmoid(score(train_links, h)) + F.logsigmoid(-score(random_pairs, h))).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        h = h.detach()  # With no dropout, the training pass serves for validation too.
        auc = roc_auc(score(val_links, h), score(val_non_links, h))
        if auc > best_auc:
            best_auc, best_h = auc, h
        curves.record(training_loss=loss.item(), validation_AUC=auc)

    if args.plot:
        plot(args.plot, curves)
    test_auc = roc_auc(score(as_graph(test), best_h), score(as_graph(not_test), best_h))
    print(f"Best validation AUC {best_auc:.4f}")
    print(f"Test AUC at that epoch {test_auc:.4f}")


if __name__ == "__main__":
    main()
