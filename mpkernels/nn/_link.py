"""Scores for pairs of nodes, and for the triples of a knowledge graph."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels._arguments import as_real, check_choice
from mpkernels._errors import DGLError
from mpkernels._primitives.matmul import multiply_by_type
from mpkernels._tensors import check_dense
from mpkernels.nn._checks import check_broadcast, check_dims, check_width, checked_indices
from mpkernels.nn._options import check_sizes
from mpkernels.nn._shared import is_unmodified


class EdgePredictor(nn.Module):
    """Combines the rows of two nodes, and may then apply a dense layer.

    Args:
        op: ``"dot"`` or ``"cos"`` give one number. ``"ele"`` multiplies the rows elementwise, and
            ``"cat"`` concatenates them.
        in_feats: The width of one node's row.
        out_feats: The width of the output. There is a dense layer only if both widths are given.
        bias: Whether that layer learns a bias.
    """

    def __init__(
        self,
        op: str,
        in_feats: int | None = None,
        out_feats: int | None = None,
        bias: bool = False,
    ) -> None:
        super().__init__()
        check_choice("op", op, ("dot", "cos", "ele", "cat"))
        self.op, self.linear = op, None
        if in_feats is not None and out_feats is not None:
            check_sizes(1, in_feats=in_feats, out_feats=out_feats)
            width = {"ele": in_feats, "cat": 2 * in_feats}.get(op, 1)
            self.linear = nn.Linear(width, out_feats, bias)

    def reset_parameters(self) -> None:
        """Draws torch's default weights."""
        if self.linear is not None:
            self.linear.reset_parameters()

    def forward(self, h_src: Tensor, h_dst: Tensor) -> Tensor:
        """Maps two ``[pairs, ..., width]`` to one row for each pair."""
        for name, rows in (("h_src", h_src), ("h_dst", h_dst)):
            check_dense(rows, name)
        if self.op == "cat":
            check_dims("h_dst", h_dst, *h_src.shape[:-1], "width")
            out = torch.cat([h_src, h_dst], -1)
        else:
            check_dims("h_dst", h_dst, *["any"] * (h_src.dim() - 1), *h_src.shape[-1:])
            check_broadcast(h_src=h_src.shape, h_dst=h_dst.shape)
            out = _PRODUCTS[self.op](h_src, h_dst)
        if type(self.linear) is nn.Linear and out.shape[-1] != self.linear.in_features:
            raise DGLError(f"h_src and h_dst must be in_feats wide, but h_src is {h_src.shape[-1]}")
        return out if self.linear is None else self.linear(out)


_PRODUCTS = {
    "dot": lambda a, b: torch.linalg.vecdot(a, b)[..., None],
    "cos": lambda a, b: F.cosine_similarity(a, b, -1)[..., None],
    "ele": torch.mul,
}


class TransE(nn.Module):
    """The score of Bordes and others: ``-|h_head + rel_emb[rel] - h_tail|``.

    Args:
        num_rels: The number of relations.
        feats: The width of the nodes' rows.
        p: The order of the norm.
    """

    def __init__(self, num_rels: int, feats: int, p: float = 1) -> None:
        super().__init__()
        check_sizes(1, num_rels=num_rels, feats=feats)
        self.rel_emb, self.p = nn.Embedding(num_rels, feats), as_real(p, "p")

    def reset_parameters(self) -> None:
        """Draws standard normal embeddings."""
        self.rel_emb.reset_parameters()

    def forward(self, h_head: Tensor, h_tail: Tensor, rels: Tensor) -> Tensor:
        """Maps two ``[triples, feats]`` and the relations' ids to ``[triples]``. They broadcast."""
        rels = checked_indices("rels", rels, self.rel_emb.num_embeddings)
        for name, rows in (("h_head", h_head), ("h_tail", h_tail)):
            check_dense(rows, name)
            check_width(rows if rows.dim() > 1 else rows[None], self.rel_emb.embedding_dim, name)
        check_broadcast(h_head=h_head.shape[:-1], h_tail=h_tail.shape[:-1], rels=rels.shape)
        return -torch.linalg.vector_norm(h_head + self.rel_emb(rels) - h_tail, self.p, -1)


class TransR(nn.Module):
    """The score of Lin and others: ``-|(h_head - h_tail) @ rel_project[rel] + rel_emb[rel]|``.

    Args:
        num_rels: The number of relations.
        rfeats: The width of the relations' embeddings.
        nfeats: The width of the nodes' rows.
        p: The order of the norm.
    """

    def __init__(self, num_rels: int, rfeats: int, nfeats: int, p: float = 1) -> None:
        super().__init__()
        check_sizes(1, num_rels=num_rels, rfeats=rfeats, nfeats=nfeats)
        self.rel_emb = nn.Embedding(num_rels, rfeats)
        self.rel_project = nn.Embedding(num_rels, nfeats * rfeats)
        self.rfeats, self.nfeats, self.p = rfeats, nfeats, as_real(p, "p")

    def reset_parameters(self) -> None:
        """Draws standard normal embeddings and projections."""
        self.rel_emb.reset_parameters()
        self.rel_project.reset_parameters()

    def forward(self, h_head: Tensor, h_tail: Tensor, rels: Tensor) -> Tensor:
        """Maps two ``[triples, nfeats]`` and the relations' ids to ``[triples]``."""
        check_dims("h_head", h_head, "triples", self.nfeats)
        check_dims("h_tail", h_tail, "triples", self.nfeats)
        check_dims("rels", rels, "triples")
        check_broadcast(h_head=h_head.shape[:1], h_tail=h_tail.shape[:1], rels=rels.shape)
        rels = checked_indices("rels", rels, self.rel_emb.num_embeddings)
        gaps, table, shape = h_head - h_tail, self.rel_project, (self.nfeats, self.rfeats)
        if is_unmodified(table, nn.Embedding) and len(gaps) == len(rels):
            projected = multiply_by_type(gaps, table.weight.unflatten(1, shape), rels)
        else:  # A matrix for each triple.
            projected = (gaps[:, None] @ table(rels).unflatten(1, shape))[:, 0]
        return -torch.linalg.vector_norm(projected + self.rel_emb(rels), self.p, -1)
