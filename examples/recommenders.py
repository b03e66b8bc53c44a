"""Three ways to score an item for a user, on a graph of users who `rated` items."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import mpkernels.function as fn
from mpkernels import DGLGraph, ops
from mpkernels.sampling import PinSAGESampler, random_walk

Vectors = tuple[Tensor, Tensor, Tensor]
"""The users' vectors, the items' vectors and the items' biases. A score is a dot plus a bias."""


def popularity(g: DGLGraph) -> Vectors:
    """Every user gets the items with the most ratings."""
    users, items = (torch.empty(g.num_nodes(t), 0, device=g.device) for t in ("user", "item"))
    return users, items, g.in_degrees(etype="rated").float()


class BPR(nn.Module):
    """Matrix factorisation by Bayesian personalised ranking (Rendle et al. 2009)."""

    WIDTH, BATCH, RATE, PENALTY = 32, 2048, 0.01, 0.03

    def __init__(self, g: DGLGraph) -> None:
        super().__init__()
        self.g = g
        self.users = nn.Parameter(0.01 * torch.randn(g.num_nodes("user"), self.WIDTH))
        self.items = nn.Parameter(0.01 * torch.randn(g.num_nodes("item"), self.WIDTH))
        self.bias = nn.Parameter(torch.zeros(g.num_nodes("item")))

    def forward(self) -> Vectors:
        return self.users, self.items, self.bias

    def loss(self, users: Tensor, items: Tensor) -> Tensor:
        """A rated item must score above one drawn at random."""
        pairs = torch.stack([items, torch.randint_like(items, len(self.items))])
        u, v = F.embedding(users, self.users), F.embedding(pairs, self.items)
        rated, random = (u * v).sum(-1) + self.bias[pairs]
        penalty = (u.square().sum() + v.square().sum()) / len(users)
        return -F.logsigmoid(rated - random).mean() + self.PENALTY * penalty


class PinSAGELayer(nn.Module):
    """Joins an item's vector with the mean of its neighbours', weighted by their visits."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.send, self.join = nn.Linear(width, width), nn.Linear(2 * width, width)

    def forward(self, near: DGLGraph, h: Tensor) -> Tensor:
        with near.local_scope():
            near.ndata["h"] = self.send(h).relu()
            near.update_all(fn.u_mul_e("h", "weight", "m"), fn.sum("m", "h"))
            return F.normalize(h + self.join(torch.cat([h, near.ndata["h"]], 1)))


class PinSAGE(nn.Module):
    """The model of Ying et al. 2018, on learned item vectors. A user is the mean of their items."""

    WIDTH, BATCH, RATE, NEGATIVES, SCALE = 32, 4096, 0.01, 512, 3.0

    def __init__(self, g: DGLGraph) -> None:
        super().__init__()
        self.g = g
        self.sampler = PinSAGESampler(
            g,
            "item",
            "user",
            num_traversals=3,
            termination_prob=0.5,
            num_random_walks=20,
            num_neighbors=10,
        )
        self.items = nn.Parameter(0.1 * torch.randn(g.num_nodes("item"), self.WIDTH))
        self.bias = nn.Parameter(torch.zeros(g.num_nodes("item")))
        self.layers = nn.ModuleList(PinSAGELayer(self.WIDTH) for _ in range(2))

    def embed(self) -> Tensor:
        """A unit vector for each item, from neighbourhoods that are drawn afresh."""
        near = self.sampler(self.g.nodes("item"))
        visits = near.edata["weights"].float()
        near.edata["weight"] = ops.e_div_v(near, visits, ops.copy_e_sum(near, visits))
        h = self.items
        for layer in self.layers:
            h = layer(near, h)
        return h

    def forward(self) -> Vectors:
        h = self.embed()
        return self.SCALE * ops.copy_u_mean(self.g["rated_by"], h), h, self.bias

    def loss(self, users: Tensor, items: Tensor) -> Tensor:
        """Seen from another of its user's items, a rated item must score above random ones."""
        queries = random_walk(self.g, users, metapath=["rated"])[0][:, 1]
        negatives = torch.randint(len(self.items), (self.NEGATIVES,), device=items.device)
        h = self.embed()
        query = self.SCALE * F.embedding(queries, h)
        rated = (query * F.embedding(items, h)).sum(1) + self.bias[items]
        random = F.linear(query, F.embedding(negatives, h), self.bias[negatives]).logsumexp(1)
        return (F.softplus(random - rated) * (queries != items)).mean()
