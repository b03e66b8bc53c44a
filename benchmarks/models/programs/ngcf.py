"""NGCF on a heterogeneous graph of users and items. Its messages are made in no function."""

import dgl
import dgl.function as fn
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.models.programs import Fields, Program, data


class Layer(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.W1, self.W2 = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.dropout = nn.Dropout(0.1)

    def forward(self, g: dgl.DGLGraph, h: Fields) -> Fields:
        functions = {}
        for relation in g.canonical_etypes:
            u, name, v = relation
            if u == v:
                g.nodes[u].data["own"] = self.W1(h[u])
                functions[relation] = fn.copy_u("own", "m"), fn.sum("m", "h")
            else:
                src, dst = g.edges(etype=relation)
                fields = g.edges[name].data
                fields["m"] = fields["norm"] * (self.W1(h[u][src]) + self.W2(h[u][src] * h[v][dst]))
                functions[relation] = fn.copy_e("m", "m"), fn.sum("m", "h")
        g.multi_update_all(functions, "sum")
        return {
            kind: F.normalize(self.dropout(F.leaky_relu(g.nodes[kind].data["h"], 0.2)), dim=1)
            for kind in g.ntypes
        }


class NGCF(nn.Module):
    def __init__(self, counts: dict[str, int], dim: int, layers: int) -> None:
        super().__init__()
        self.embeddings = nn.ParameterDict(
            {kind: nn.init.xavier_uniform_(torch.empty(n, dim)) for kind, n in counts.items()}
        )
        self.layers = nn.ModuleList(Layer(dim) for _ in range(layers))

    def forward(self, g: dgl.DGLGraph) -> list[Tensor]:
        states = [dict(self.embeddings)]
        for layer in self.layers:
            states.append(layer(g, states[-1]))
        return [torch.cat([h[kind] for h in states], 1) for kind in ("user", "item")]


def rank(model: nn.Module, batch: tuple[dgl.DGLGraph, Tensor, Tensor, Tensor]) -> Fields:
    """The BPR loss: a user should prefer a rated item to a random one."""
    g, user, rated, other = batch
    users, items = model(g)
    margins = (users[user] * (items[rated] - items[other])).sum(1)
    return {"predictions": margins, "loss": -F.logsigmoid(margins).mean()}


def build(users: int = 943, items: int = 1682, ratings: int = 100_000, layers: int = 3) -> Program:
    user, item = data.popular(ratings, users), data.popular(ratings, items)
    g = dgl.heterograph(
        {
            ("user", "rates", "item"): (user, item),
            ("item", "rated_by", "user"): (item, user),
            ("user", "same_user", "user"): (torch.arange(users), torch.arange(users)),
            ("item", "same_item", "item"): (torch.arange(items), torch.arange(items)),
        }
    )
    norm = (user.bincount()[user] * item.bincount()[item]).rsqrt().unsqueeze(1)
    g.edges["rates"].data["norm"] = g.edges["rated_by"].data["norm"] = norm
    chosen = torch.randint(ratings, (1024,))
    batch = g, user[chosen], item[chosen], torch.randint(items, (1024,))
    return Program(NGCF({"user": users, "item": items}, 64, layers), lambda: batch, rank)
