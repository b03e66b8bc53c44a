"""Complete the triples of a knowledge graph, with an R-GCN encoder and a DistMult decoder."""

import copy

import torch
import torch.nn.functional as F
from common import Curves, flags, plot
from torch import Tensor, nn

import mpkernels
from mpkernels.data import WN18RRDataset
from mpkernels.nn import RelGraphConv

DATASETS = {"WN18RR": WN18RRDataset}
WIDTH = 256
STEPS_AN_EPOCH = 10
NEGATIVES = 1024  # random entities, above which a step's true tails must score
PENALTY = 5.0  # on the mean square of the entities' vectors


class Model(nn.Module):
    """The link predictor of Schlichtkrull et al. 2018. Triples are `[3, n]`, with heads first."""

    def __init__(self, num_entities: int, num_rels: int) -> None:
        super().__init__()
        self.entities = nn.Parameter(0.1 * torch.randn(num_entities, WIDTH))
        # Random signs make the relations nearly orthogonal from the start.
        self.relations = nn.Parameter(torch.randn(num_rels, WIDTH).sign())
        # Each direction of a relation has its own weight. The layer starts as the identity.
        self.conv = RelGraphConv(WIDTH, WIDTH, 2 * num_rels, bias=False)
        nn.init.zeros_(self.conv.linear_r.W)
        nn.init.eye_(self.conv.loop_weight)

    def forward(self, known: Tensor) -> Tensor:
        """A vector for each entity, from the triples that are `known`."""
        src, _, dst = both_ways(known)
        g = mpkernels.graph((src, dst), num_nodes=len(self.entities))
        etypes = torch.cat([known[1], known[1] + len(self.relations)])
        return self.conv(g, self.entities, etypes, g.in_degrees()[dst].rsqrt())


def both_ways(triples: Tensor) -> Tensor:
    return torch.cat([triples, triples.flip(0)], 1)


def ranking_loss(h: Tensor, relations: Tensor, triples: Tensor) -> Tensor:
    """Cross-entropy of each triple against it with another relation, or with another tail."""
    heads, tails = F.embedding(triples[::2], h)
    queries = heads * F.embedding(triples[1], relations)
    negatives = F.embedding(torch.randint(len(h), (NEGATIVES,), device=h.device), h)
    scores = [
        (heads * tails) @ relations.T,
        (queries * heads).sum(1, keepdim=True),
        (queries @ negatives.T).logsumexp(1, keepdim=True),
    ]
    return F.cross_entropy(torch.cat(scores, 1), triples[1])


def tail_ranks(h: Tensor, relations: Tensor, triples: Tensor, true: Tensor) -> Tensor:
    """The rank of each triple's tail, with the other `true` tails left out. Ties count half."""
    # A graph from each pair of a relation and a head to its true tails.
    answers = mpkernels.heterograph(
        {("query", "has", "entity"): (true[1] * len(h) + true[0], true[2])},
        {"query": len(relations) * len(h), "entity": len(h)},
    )
    ranks = []
    for heads, kinds, tails in triples.split(128, 1):
        scores, asked = (h[heads] * relations[kinds]) @ h.T, kinds * len(h) + heads
        own = scores.gather(1, tails[:, None])
        rows = torch.repeat_interleave(answers.out_degrees(asked))
        scores[rows, answers.out_edges(asked)[1]] = -torch.inf
        # The sign is 1 for a better entity, 0 for a tie and -1 for a worse one.
        ranks.append(1 + (scores.sub_(own).sign_().sum(1) + len(h)) / 2)
    return torch.cat(ranks)


def main() -> None:
    args = flags(__doc__, DATASETS, epochs=3).parse_args()
    torch.manual_seed(args.seed)
    dataset = DATASETS[args.dataset]()
    g = dataset[0].to(args.device)
    heads, tails = g.edges()
    triples = torch.stack([heads, g.edata["etype"], tails])
    train, val, test = (triples[:, g.edata[f"{split}_mask"]] for split in ("train", "val", "test"))

    model = Model(g.num_nodes(), dataset.num_rels).to(args.device)
    groups = [
        {"params": [model.entities], "lr": 0.1},
        {"params": [model.relations, *model.conv.parameters()], "lr": 0.002},
    ]
    optimizer = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, args.epochs * STEPS_AN_EPOCH)

    @torch.no_grad()
    def filtered_ranks(asked: Tensor) -> Tensor:
        """Of the tails, and then of the heads: DistMult scores a triple the same both ways."""
        h, r = model(train), model.relations
        return torch.cat(
            [tail_ranks(h, r, asked, triples), tail_ranks(h, r, asked.flip(0), triples.flip(0))]
        )

    curves = Curves(args.epochs, "triples")
    best_mrr, best_state = -1.0, {}
    for _ in range(args.epochs):
        steps = (torch.randperm(train.shape[1]) % STEPS_AN_EPOCH).to(args.device)
        for step in range(STEPS_AN_EPOCH):
            # As in the test, no message passes along the triples that are to be predicted.
            h = model(train[:, steps != step])
            loss = ranking_loss(h, model.relations, both_ways(train[:, steps == step]))
            optimizer.zero_grad()
            (loss + PENALTY * h.square().mean()).backward()
            optimizer.step()
            schedule.step()

        mrr = filtered_ranks(val).reciprocal().mean().item()
        if mrr > best_mrr:
            best_mrr, best_state = mrr, copy.deepcopy(model.state_dict())
        curves.record(training_loss=loss.item(), validation_MRR=mrr)

    if args.plot:
        plot(args.plot, curves)
    model.load_state_dict(best_state)
    ranks = filtered_ranks(test)
    print(f"Best validation MRR {best_mrr:.4f}")
    print("Test", ", ".join(f"Hits@{k} {(ranks <= k).float().mean():.4f}" for k in (1, 3, 10)))
    print(f"Filtered test MRR at that epoch {ranks.reciprocal().mean():.4f}")


if __name__ == "__main__":
    main()
