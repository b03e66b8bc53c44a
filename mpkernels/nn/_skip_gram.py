"""Node embeddings that are trained on random walks, as word2vec's are on sentences."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._arguments import as_real
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.schema import EdgeType
from mpkernels._limits import check_room_for_ids
from mpkernels._primitives.compute import compute
from mpkernels._random import generator
from mpkernels._structure.rewiring import only_relation
from mpkernels.nn._checks import check_dims, checked_indices
from mpkernels.nn._options import check_sizes
from mpkernels.sampling import random_walk
from mpkernels.sampling._walks import checked_path


class SkipGram(nn.Module):
    """A node scores high with the contexts of the nodes near it in walks, and low with others."""

    def __init__(
        self, num_nodes: int, emb_dim: int, window_size: int, negative_size: int, sparse: bool
    ) -> None:
        super().__init__()
        check_sizes(1, emb_dim=emb_dim, window_size=window_size, negative_size=negative_size)
        self.emb_dim, self.window_size, self.negative_size = emb_dim, window_size, negative_size
        self.node_embed = nn.Embedding(num_nodes, emb_dim, sparse=sparse)
        self.context_embed = nn.Embedding(num_nodes, emb_dim, sparse=sparse)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the nodes' embeddings uniformly within ``1 / emb_dim``, and zeroes the contexts."""
        nn.init.uniform_(self.node_embed.weight, -1 / self.emb_dim, 1 / self.emb_dim)
        nn.init.zeros_(self.context_embed.weight)

    def _close_columns(self, length: int) -> tuple[Tensor, ...]:
        """Each column of a walk, once with each other column in its window."""
        reach = min(self.window_size, length)
        check_room_for_ids(2 * reach * length, "the pairs of a walk")
        steps = torch.cat([torch.arange(-reach, 0), torch.arange(1, reach + 1)])
        centres = torch.arange(length)[:, None]
        inside = (centres + steps >= 0) & (centres + steps < length)
        return centres.expand(inside.shape)[inside], (centres + steps)[inside]


class DeepWalk(SkipGram):
    """The embeddings of Perozzi and others, for a homogeneous graph. They are ``node_embed``.

    Give ``sample`` to a ``DataLoader`` of node ids as its ``collate_fn``, and train on its walks.

    Args:
        g: The graph.
        emb_dim: The width of an embedding.
        walk_length: The number of nodes in a walk.
        window_size: Nodes at most so many steps apart make a positive pair.
        neg_weight: The weight of the negative pairs in the loss.
        negative_size: The number of negative pairs for each positive one.
        fast_neg: Whether to draw negatives from the batch's own walks. If not, they are drawn from
            all nodes, by out-degree to the power 0.75.
        sparse: Whether gradients are sparse, as ``torch.optim.SparseAdam`` takes them.
    """

    def __init__(
        self,
        g: DGLGraph,
        emb_dim: int = 128,
        walk_length: int = 40,
        window_size: int = 5,
        neg_weight: float = 1,
        negative_size: int = 5,
        fast_neg: bool = True,
        sparse: bool = True,
    ) -> None:
        only_relation(g, "DeepWalk")
        super().__init__(g.num_nodes(), emb_dim, window_size, negative_size, sparse)
        check_sizes(window_size + 1, walk_length=walk_length)
        self.g, self.walk_length = g, walk_length
        self.neg_weight, self.fast_neg = as_real(neg_weight, "neg_weight"), fast_neg
        self.idx_list_dst, self.idx_list_src = self._close_columns(walk_length)
        if not fast_neg:
            self.neg_prob = _noise_distribution(g.out_degrees())

    def sample(self, indices: Any) -> Tensor:
        """A walk from each of these nodes: ``[walks, walk_length]``, with -1 after a dead end."""
        return random_walk(self.g, indices, length=self.walk_length - 1)[0]

    def forward(self, batch_walk: Tensor) -> Tensor:
        """The loss of the walks that ``sample`` gave."""
        check_dims("batch_walk", batch_walk, "walks", self.walk_length)
        device, walked = batch_walk.device, (batch_walk != -1).flatten()
        ids = checked_indices("batch_walk", batch_walk.flatten()[walked], self.g.num_nodes())
        # Pairs are made of places in ids, so that no embedding is copied for each pair.
        places = (walked.cumsum(0) - 1).where(walked, -1).view(batch_walk.shape)
        others, centres = places[:, self.idx_list_src], places[:, self.idx_list_dst]
        both = (others >= 0) & (centres >= 0)
        others, centres = others[both], centres[both]
        nodes, contexts = self.node_embed(ids), self.context_embed(ids)
        positive = _scores(nodes, others, contexts, centres)
        count = len(centres) * self.negative_size
        if self.fast_neg:
            drawn = torch.from_numpy(generator().integers(max(len(ids), 1), size=count)).to(device)
        else:
            noise, drawn = _draw(self.neg_prob, count).to(device).unique(return_inverse=True)
            contexts = self.context_embed(noise)
        negative = _scores(nodes, centres.repeat_interleave(self.negative_size), contexts, drawn)
        loss = _loss(positive, 6) + self.neg_weight * _loss(-negative, 6)
        return loss / max(len(centres), 1)


class MetaPath2Vec(SkipGram):
    """The embeddings of Dong and others, for a heterogeneous graph. They are ``node_embed``.

    The table has the node types one after another: ``local_to_global_nid[ntype]`` lists a type's
    rows. Give ``sample`` to a ``DataLoader`` of node ids as its ``collate_fn``.

    Args:
        g: The graph.
        metapath: The edge type of each step of a walk.
        window_size: Nodes at most so many steps apart make a positive pair.
        emb_dim: The width of an embedding.
        negative_size: The number of negative pairs for each positive one. They are drawn by how
            often walks meet a node, to the power 0.75.
        sparse: Whether gradients are sparse, as ``torch.optim.SparseAdam`` takes them.
    """

    def __init__(
        self,
        g: DGLGraph,
        metapath: Sequence[EdgeType],
        window_size: int,
        emb_dim: int = 128,
        negative_size: int = 5,
        sparse: bool = True,
    ) -> None:
        path = checked_path(g, [] if metapath is None else metapath)
        super().__init__(g.num_nodes(), emb_dim, window_size, negative_size, sparse)
        if window_size > len(path) + 1:
            raise DGLError(f"window_size is {window_size}, but a walk has {len(path) + 1} nodes")
        self.hg, self.metapath = g, metapath
        etypes = [g.canonical_etypes[etype] for etype in path]
        self.node_metapath = [etypes[0][0], *(etype[2] for etype in etypes)]
        self.local_to_global_nid = {
            ntype: list(range(start, start + g.num_nodes(ntype)))
            for ntype, start in self._starts().items()
        }
        met = self._walk(g.nodes(self.node_metapath[0]))
        self.neg_prob = _noise_distribution(met[met >= 0].bincount(minlength=g.num_nodes()))

    def _starts(self) -> dict[str, int]:
        counts = map(self.hg.num_nodes, self.hg.ntypes)
        return dict(zip(self.hg.ntypes, accumulate(counts, initial=0), strict=False))

    def _walk(self, nodes: Any) -> Tensor:
        """Walks as rows of the table, with -1 after a dead end."""
        walks, starts = random_walk(self.hg, nodes, metapath=self.metapath)[0].cpu(), self._starts()
        return (walks + torch.tensor([starts[t] for t in self.node_metapath])).where(walks >= 0, -1)

    def sample(self, indices: Any) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of ``forward``, from a walk from each of these nodes of the first type."""
        walks = self._walk(indices)
        centres, others = (walks[:, columns] for columns in self._close_columns(walks.shape[1]))
        both = (centres >= 0) & (others >= 0)
        noise = _draw(self.neg_prob, int(both.sum()) * self.negative_size)
        return centres[both], others[both], noise.view(-1, self.negative_size)

    def forward(self, pos_u: Tensor, pos_v: Tensor, neg_v: Tensor) -> Tensor:
        """The loss of ``[pairs]`` of nodes and contexts, with a row of negatives for each."""
        check_dims("pos_u", pos_u, "pairs")
        check_dims("pos_v", pos_v, len(pos_u))
        check_dims("neg_v", neg_v, len(pos_u), "negatives")
        count = self.node_embed.num_embeddings
        nodes = self.node_embed(checked_indices("pos_u", pos_u, count))
        ids = torch.cat([pos_v[:, None], neg_v], 1)
        distinct, places = checked_indices("pos_v and neg_v", ids, count).unique(
            return_inverse=True
        )
        rows = torch.arange(len(ids), device=ids.device).repeat_interleave(ids.shape[1])
        scores = _scores(nodes, rows, self.context_embed(distinct), places.flatten()).view(
            ids.shape
        )
        return (_loss(scores[:, 0], 10) + _loss(-scores[:, 1:], 10)) / max(len(ids), 1)


def _scores(nodes: Tensor, rows: Tensor, contexts: Tensor, columns: Tensor) -> Tensor:
    """SDDMM: ``nodes[rows[i]] · contexts[columns[i]]``."""
    src, num_src = checked_ids(rows, len(nodes), "rows")
    dst, num_dst = checked_ids(columns, len(contexts), "columns")
    pairs = Adjacency(src, dst, num_src, num_dst)
    return compute(pairs, "dot", None, ("u", nodes, "nodes"), ("v", contexts, "contexts"))


def _loss(scores: Tensor, limit: float) -> Tensor:
    return -F.logsigmoid(scores.clamp(-limit, limit)).sum()


def _noise_distribution(counts: Tensor) -> Tensor:
    if not counts.any():
        raise DGLError("there are no nodes that walks could meet, to draw negatives from")
    return F.normalize(counts.cpu() ** 0.75, p=1, dim=0)


def _draw(chances: Tensor, count: int) -> Tensor:
    weights = chances.double().cpu().numpy()
    return torch.from_numpy(generator().choice(len(weights), count, p=weights / weights.sum()))
