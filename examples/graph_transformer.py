"""Predict which crowd workers were banned, with a transformer that attends along a graph."""

import torch
import torch.nn.functional as F
from common import Curves, flags, plot, roc_auc
from torch import Tensor, nn

from mpkernels import DGLGraph, ops
from mpkernels.data import TolokersDataset

DATASETS = {"tolokers": TolokersDataset}
WIDTH, HEADS, DEPTH, DROPOUT = 32, 2, 2, 0.2


class Block(nn.Module):
    """A pre-norm transformer block in which each node attends to its neighbours.

    Linked workers are often unlike, so a node's own state is kept beside what it gathers, as in
    Platonov et al. 2023.
    """

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.merge = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.Dropout(DROPOUT))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 2 * WIDTH),
            nn.GELU(),
            nn.Linear(2 * WIDTH, WIDTH),
            nn.Dropout(DROPOUT),
        )

    def forward(self, g: DGLGraph, h: Tensor) -> Tensor:
        own = self.norm(h)
        q, k, v = self.qkv(own).unflatten(1, (3, HEADS, -1)).unbind(1)
        gathered = ops.dot_attention(g, q, k, v).flatten(1)
        h = h + self.merge(torch.cat([own, gathered], dim=1))
        return h + self.feed_forward(h)


class GraphTransformer(nn.Module):
    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(num_features, WIDTH), nn.GELU())
        self.blocks = nn.ModuleList(Block() for _ in range(DEPTH))
        self.classify = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1))

    def forward(self, g: DGLGraph, x: Tensor) -> Tensor:
        """A logit for each node."""
        h = self.embed(x)
        for block in self.blocks:
            h = block(g, h)
        return self.classify(h).squeeze(1)


def node_features(g: DGLGraph) -> Tensor:
    """The data's own and the degree, which a softmax hides, each with mean 0 and variance 1."""
    x = torch.cat([g.ndata["feat"], g.in_degrees().log1p().unsqueeze(1)], dim=1)
    return F.batch_norm(x, None, None, training=True)


def main() -> None:
    parser = flags(__doc__, DATASETS, epochs=150)
    parser.add_argument("--split", type=int, choices=range(10), default=0, help="of the nodes")
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    g = DATASETS[args.dataset]()[0].to(args.device)
    x, banned = node_features(g), g.ndata["label"].bool()
    train, val, test = (g.ndata[f"{part}_mask"][:, args.split] for part in ("train", "val", "test"))
    model = GraphTransformer(x.shape[1]).to(args.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.005)

    def auc(logits: Tensor, nodes: Tensor) -> float:
        return roc_auc(logits[nodes & banned], logits[nodes & ~banned])

    curves = Curves(args.epochs, "transformer")
    best_auc, best_logits = -1.0, torch.empty(0)
    for _ in range(args.epochs):
        model.train()
        loss = F.binary_cross_entropy_with_logits(model(g, x)[train], banned[train].float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        model.eval()
        with torch.no_grad():
            logits = model(g, x)
        score = auc(logits, val)
        if score > best_auc:
            best_auc, best_logits = score, logits
        curves.record(training_loss=loss.item(), validation_AUC=score)

    if args.plot:
        plot(args.plot, curves)
    print(f"Best validation AUC {best_auc:.4f}")
    print(f"Test AUC at that epoch {auc(best_logits, test):.4f}")


if __name__ == "__main__":
    main()
