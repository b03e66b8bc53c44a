"""The heterogeneous graph transformer of Hu, Dong, Wang and Sun."""

import math

import torch
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._dglgraph import DGLGraph
from mpkernels._passing.udf import EdgeBatch
from mpkernels._primitives.matmul import ByType, multiply_segments
from mpkernels.nn._checks import check_rows, check_shape, sole_relation
from mpkernels.nn._features import destination_rows
from mpkernels.nn._options import check_room_for_modules, check_sizes, checked_dropout
from mpkernels.nn._shared import is_unmodified, look_up, overrides_message
from mpkernels.nn._typed_edges import split_by_type
from mpkernels.nn._typed_linear import TypedLinear
from mpkernels.ops._attention import dot_attention
from mpkernels.ops._matmul import checked_types


class HGTConv(nn.Module):
    """HGT: attention whose projections depend on the types of the nodes and of the edge.

    Along an edge of type ``t``, a head's key is multiplied by ``relation_att[head][t]`` and
    ``relation_pri[head][t]``, and its value by ``relation_msg[head][t]``. What a node receives is
    projected once more, and mixed with its input by ``sigmoid(skip[its type])``.

    Args:
        in_size: The width of the input.
        head_size: The width of one head's output.
        num_heads: How many heads attend independently.
        num_ntypes: The number of node types.
        num_etypes: The number of edge types.
        dropout: The rate of dropout before the mix.
        use_norm: Whether a layer norm comes last.
    """

    def __init__(
        self,
        in_size: int,
        head_size: int,
        num_heads: int,
        num_ntypes: int,
        num_etypes: int,
        dropout: float = 0.2,
        use_norm: bool = False,
    ) -> None:
        super().__init__()
        check_sizes(1, in_size=in_size, head_size=head_size, num_heads=num_heads)
        check_sizes(num_ntypes=num_ntypes, num_etypes=num_etypes)
        # Each head has two matrices for each edge type.
        check_room_for_modules("num_heads", num_heads, 2 * int(num_etypes) * int(head_size) ** 2)
        self.in_size, self.head_size, self.num_heads = in_size, head_size, num_heads
        self.sqrt_d, self.use_norm = math.sqrt(head_size), use_norm
        width = num_heads * head_size
        self.linear_k, self.linear_q, self.linear_v, self.linear_a = (
            TypedLinear(size, width, num_ntypes) for size in (in_size, in_size, in_size, width)
        )
        self.relation_pri = nn.ParameterList(torch.ones(num_etypes) for _ in range(num_heads))
        self.relation_att, self.relation_msg = (
            nn.ModuleList(TypedLinear(head_size, head_size, num_etypes) for _ in range(num_heads))
            for _ in range(2)
        )
        self.skip = nn.Parameter(torch.ones(num_ntypes))
        self.drop = checked_dropout(dropout, "dropout")
        if use_norm:
            self.norm = nn.LayerNorm(width)
        if in_size != width:
            self.residual_w = nn.Parameter(nn.init.xavier_uniform_(torch.empty(in_size, width)))

    def message(self, edges: EdgeBatch) -> dict[str, Tensor]:
        """Gives each head's score ``"a"``, before the softmax, and its value ``"m"``."""
        etype = edges.data["etype"]
        keys = _each_head(self.relation_att, edges.src["k"].unbind(1), etype)
        priors = nn.functional.embedding(etype.long(), torch.stack(list(self.relation_pri), 1))
        return {
            "a": (keys * edges.dst["q"]).sum(2) * priors / self.sqrt_d,
            "m": _each_head(self.relation_msg, edges.src["v"].unbind(1), etype),
        }

    _formula = message

    def forward(
        self, g: DGLGraph, x: Tensor, ntype: Tensor, etype: Tensor, *, presorted: bool = False
    ) -> Tensor:
        """Maps ``[sources, in_size]`` to ``[destinations, num_heads * head_size]``.

        ``ntype`` has the type of each source, and ``etype`` that of each edge.
        Nodes sorted by type are faster. The layer detects that, and ignores ``presorted``.
        """
        check_shape("x", x, sole_relation(g).adjacency.num_src, "source nodes", self.in_size)
        ntype = checked_types(ntype, len(self.skip), x, "ntype")
        own, own_type = destination_rows(g, x), destination_rows(g, ntype)
        check_rows("x", own, g.num_dst_nodes(), "destination nodes")

        keys, values = self.linear_k(x, ntype), self.linear_v(x, ntype)
        attend = self._attend
        if overrides_message(self):
            attend, self.presorted = self._attend_by_message, presorted
        received = attend(g, etype, self.linear_q(own, own_type), keys, values)
        out = self.drop(self.linear_a(received, own_type))
        if own.shape != out.shape:
            own = own @ self.residual_w
        out = own.addcmul(out - own, look_up(self.skip.sigmoid()[:, None], own_type))
        return self.norm(out) if self.use_norm else out

    def _attend_by_message(
        self, g: DGLGraph, etype: Tensor, q: Tensor, k: Tensor, v: Tensor
    ) -> Tensor:
        g = g.local_var()
        q, k, v = (rows.unflatten(1, (self.num_heads, self.head_size)) for rows in (q, k, v))
        g.dstdata["q"], g.srcdata["k"], g.srcdata["v"], g.edata["etype"] = q, k, v, etype
        g.apply_edges(self.message)
        attention = ops.edge_softmax(g, g.edata["a"])
        return ops.copy_e_sum(g, g.edata["m"] * attention[..., None]).flatten(1)

    def _attend(self, g: DGLGraph, etype: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Computes a key and a value for each source and each of its edge types, not each edge."""
        priors = torch.stack(list(self.relation_pri), 1)
        types = checked_types(etype, len(priors), g._adjacency.src, "etype")
        edges = split_by_type(g._adjacency, "u", types, len(priors))
        k = _by_head(self.relation_att, edges.copies, k, priors)
        v = _by_head(self.relation_msg, edges.copies, v, torch.ones_like(priors))
        q, k, v = (rows.unflatten(1, (self.num_heads, self.head_size)) for rows in (q, k, v))
        return dot_attention(edges, q, k, v, scale=1 / self.sqrt_d).flatten(1)


def _by_head(heads: nn.ModuleList, copies: ByType, rows: Tensor, scales: Tensor) -> Tensor:
    """Each copy's row, through each head's layer for its type and times ``scales[type, head]``."""
    rows, segments = copies.gather(rows), copies.segments
    matrices = [head._matrices() for head in heads if is_unmodified(head, TypedLinear)]
    if len(matrices) == len(heads) and all(each.dim() == 3 for each in matrices):
        # A type's matrices, one for each head, form one block-diagonal matrix.
        blocks = torch.stack(matrices, 1) * scales[:, :, None, None]
        return multiply_segments(rows, blocks, segments)
    out = _each_head(heads, rows.chunk(len(heads), 1), segments.owners.long())
    return (out * segments.spread(scales)[:, :, None]).flatten(1)


def _each_head(heads: nn.ModuleList, parts: tuple[Tensor, ...], types: Tensor) -> Tensor:
    return torch.stack([head(part, types) for head, part in zip(heads, parts, strict=True)], 1)
