"""Draw the citations that a GCN's topic for one paper rests on, as GNNExplainer finds them."""

from pathlib import Path

import networkx
import torch
import torch.nn.functional as F
from common import CITATION_SETS, Curves, flags, image, plot, positive
from matplotlib.figure import Figure
from torch import Tensor, nn

import mpkernels
from mpkernels import DGLGraph
from mpkernels.nn import GNNExplainer, GraphConv


class GCN(nn.Module):
    """The explainer calls it by these argument names, and passes its edge mask as `eweight`."""

    def __init__(self, num_words: int, num_classes: int) -> None:
        super().__init__()
        self.first = GraphConv(num_words, 16)
        self.second = GraphConv(16, num_classes)

    def forward(self, graph: DGLGraph, feat: Tensor, eweight: Tensor | None = None) -> Tensor:
        h = self.first(graph, feat, edge_weight=eweight).relu()
        return self.second(graph, F.dropout(h, 0.5, self.training), edge_weight=eweight)


def draw(path: Path, g: DGLGraph, mask: Tensor, centre: int) -> None:
    """Save the papers in the colours of their true topics, and each edge as bold as its mask."""
    edges = torch.stack(g.edges(), 1).tolist()
    weights = {(u, v): w for (u, v), w in zip(edges, mask.tolist(), strict=True) if u != v}
    network = networkx.empty_graph(g.num_nodes(), networkx.DiGraph)
    network.add_edges_from(weights)
    figure = Figure(figsize=(8, 8), layout="constrained")
    axes = figure.subplots()
    networkx.draw_networkx(
        network,
        networkx.kamada_kawai_layout(network),
        ax=axes,
        labels=dict(enumerate(g.ndata[mpkernels.NID].tolist())),
        font_size=7,
        node_color=[f"C{topic}" for topic in g.ndata["label"].tolist()],
        node_size=[1200 if node == centre else 400 for node in network],
        edgelist=list(weights),
        edge_color=[(0, 0, 0, 0.1 + 0.9 * w) for w in weights.values()],
        width=[0.5 + 2.5 * w for w in weights.values()],
        connectionstyle="arc3,rad=0.1",
    )
    axes.set_title("The large paper's topic rests on the bold edges. Colours are true topics.")
    axes.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = flags(__doc__, CITATION_SETS, epochs=100)
    parser.add_argument("--paper", type=int, default=1, help="the node to explain")
    parser.add_argument("--steps", type=positive, default=200, help="to learn the masks")
    parser.add_argument("--out", type=image, default="explanation.png", help="the drawing")
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    dataset = CITATION_SETS[args.dataset](transform=mpkernels.AddSelfLoop())
    g = dataset[0].to(args.device)
    if not 0 <= args.paper < g.num_nodes():
        parser.error(f"--paper must be from 0 to {g.num_nodes() - 1}, got {args.paper}")
    x, labels, train = g.ndata["feat"], g.ndata["label"], g.ndata["train_mask"]
    model = GCN(x.shape[1], dataset.num_classes).to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    curves = Curves(args.epochs, "gcn")
    for _ in range(args.epochs):
        loss = F.cross_entropy(model(g, x)[train], labels[train])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        curves.record(training_loss=loss.item())
    if args.plot:
        plot(args.plot, curves)

    # With a light penalty on entropy, the prediction decides the mask, and not its random start.
    explainer = GNNExplainer(model, 2, 0.05, args.steps, alpha1=0.02, alpha2=0.1, log=False)
    centre, subgraph, _, mask = explainer.explain_node(args.paper, g, x)
    draw(args.out, subgraph, mask, int(centre))

    @torch.no_grad()
    def chances(kept: Tensor) -> Tensor:
        return model(subgraph, subgraph.ndata["feat"], kept.float())[centre][0].softmax(0)

    chosen = mask > 0.5
    chance, topic = chances(torch.ones_like(mask)).max(0)
    print(f"Paper {args.paper} gets topic {topic}, with probability {chance:.4f}")
    print(f"{args.out} shows the {chosen.sum()} of {len(mask)} edges that explain it")
    print(f"Probability with only those edges {chances(chosen)[topic]:.4f}")
    print(f"Probability with only the others {chances(~chosen)[topic]:.4f}")


if __name__ == "__main__":
    main()
