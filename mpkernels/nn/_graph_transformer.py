"""Graph transformers. They take a dense batch, in which every graph is padded to one size."""

import torch
from torch import Tensor, nn

from mpkernels._arguments import check_choice
from mpkernels._errors import DGLError
from mpkernels._tensors import check_dense
from mpkernels.nn._checks import check_dims
from mpkernels.nn._dense_attention import attend, split_heads
from mpkernels.nn._options import check_divides, check_sizes, checked_dropout
from mpkernels.nn._shared import zero_biases


def _for_each_pair(name: str, tensor: Tensor, *shape: int) -> Tensor:
    """``tensor`` with the rank of ``shape``, to which it must broadcast."""
    check_dense(tensor, name)
    tensor = tensor[(None,) * (len(shape) - tensor.dim())]
    sizes = zip(tensor.shape, shape, strict=False)
    check_dims(name, tensor, *(1 if size == 1 else n for size, n in sizes))
    return tensor


class BiasedMHA(nn.Module):
    """Graphormer's attention among all nodes: ``softmax(q · k / sqrt(width) + attn_bias) v``.

    Args:
        feat_size: The width of the input and of the output.
        num_heads: How many heads attend independently. It must divide ``feat_size``.
        bias: Whether the projections learn a bias.
        attn_bias_type: Whether to ``"add"`` the attention bias to the scores, or to ``"mul"``.
        attn_drop: The rate of dropout on the attention.
    """

    def __init__(
        self,
        feat_size: int,
        num_heads: int,
        bias: bool = True,
        attn_bias_type: str = "add",
        attn_drop: float = 0.1,
    ) -> None:
        super().__init__()
        check_sizes(1, feat_size=feat_size, num_heads=num_heads)
        check_divides("num_heads", num_heads, feat_size=feat_size)
        check_choice("attn_bias_type", attn_bias_type, ("add", "mul"))
        self.feat_size, self.num_heads, self.head_dim = feat_size, num_heads, feat_size // num_heads
        self.scaling, self.attn_bias_type = self.head_dim**-0.5, attn_bias_type
        projections = [nn.Linear(feat_size, feat_size, bias) for _ in range(4)]
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = projections
        self.dropout = checked_dropout(attn_drop, "attn_drop")
        self._draw_weights()

    def reset_parameters(self) -> None:
        """Draws Glorot-uniform weights and zeroes the biases, of which three start as torch's."""
        self._draw_weights()
        zero_biases(self.q_proj, self.k_proj, self.v_proj)

    def _draw_weights(self) -> None:
        for projection in (self.q_proj, self.k_proj, self.v_proj):
            nn.init.xavier_uniform_(projection.weight, 2**-0.5)
        nn.init.xavier_uniform_(self.out_proj.weight)
        zero_biases(self.out_proj)

    def forward(
        self, ndata: Tensor, attn_bias: Tensor | None = None, attn_mask: Tensor | None = None
    ) -> Tensor:
        """Maps ``[batch, nodes, feat_size]`` to the same shape.

        ``attn_bias`` is ``[batch, nodes, nodes, num_heads]``. ``attn_mask`` is ``[batch, nodes,
        nodes]``, and true where the row's node must not attend to the column's.
        """
        check_dims("ndata", ndata, "batch", "nodes", self.feat_size)
        pairs, heads = (*ndata.shape[:2], ndata.shape[1]), self.num_heads
        q, k, v = (split_heads(f(ndata), heads) for f in (self.q_proj, self.k_proj, self.v_proj))
        scores, hidden = (q * self.scaling) @ k.mT, None
        if attn_bias is not None:
            bias = _for_each_pair("attn_bias", attn_bias, *pairs, heads).movedim(3, 1)
            scores = (
                scores.add_(bias) if self.attn_bias_type == "add" else scores * bias.to(q.dtype)
            )
        if attn_mask is not None:
            hidden = _for_each_pair("attn_mask", attn_mask, *pairs).bool()[:, None]
        return self.out_proj(attend(scores, v, hidden, self.dropout))


class GraphormerLayer(nn.Module):
    """The block of Ying and others: ``BiasedMHA``, then a feed-forward network.

    Each has a residual connection and a layer norm.

    Args:
        feat_size: The width of the input and of the output.
        hidden_size: The width of the feed-forward network's hidden layer.
        num_heads: How many heads attend independently. It must divide ``feat_size``.
        attn_bias_type: Whether to ``"add"`` the attention bias to the scores, or to ``"mul"``.
        norm_first: Whether each norm comes before its part, or after the residual sum.
        dropout: The rate of dropout on features.
        attn_dropout: The rate of dropout on the attention.
        activation: The feed-forward network's.
    """

    def __init__(
        self,
        feat_size: int,
        hidden_size: int,
        num_heads: int,
        attn_bias_type: str = "add",
        norm_first: bool = False,
        dropout: float = 0.1,
        attn_dropout: float = 0.1,
        activation: nn.Module = nn.ReLU(),  # noqa: B008  It has no state.
    ) -> None:
        super().__init__()
        check_sizes(1, hidden_size=hidden_size)
        drops = [checked_dropout(dropout, "dropout") for _ in range(3)]
        self.norm_first = norm_first
        self.attn = BiasedMHA(feat_size, num_heads, True, attn_bias_type, attn_dropout)
        widen, narrow = nn.Linear(feat_size, hidden_size), nn.Linear(hidden_size, feat_size)
        self.ffn = nn.Sequential(widen, activation, drops[0], narrow, drops[1])
        self.dropout = drops[2]
        self.attn_layer_norm, self.ffn_layer_norm = nn.LayerNorm(feat_size), nn.LayerNorm(feat_size)

    def forward(
        self, nfeat: Tensor, attn_bias: Tensor | None = None, attn_mask: Tensor | None = None
    ) -> Tensor:
        """Maps ``[batch, nodes, feat_size]`` to the same shape, as ``BiasedMHA`` does."""
        check_dims("nfeat", nfeat, "batch", "nodes", self.attn.feat_size)
        if self.norm_first:
            h = nfeat + self.dropout(self.attn(self.attn_layer_norm(nfeat), attn_bias, attn_mask))
            return h + self.ffn(self.ffn_layer_norm(h))
        h = self.attn_layer_norm(nfeat + self.dropout(self.attn(nfeat, attn_bias, attn_mask)))
        return self.ffn_layer_norm(h + self.ffn(h))


class EGTLayer(nn.Module):
    """The edge-augmented transformer of Hussain and others, with features for each pair of nodes.

    They bias and gate the attention, and the scores update them. A node's result is scaled by the
    logarithm of 1 plus the sum of its gates.

    Args:
        feat_size: The width of the nodes' features.
        edge_feat_size: The width of the pairs' features.
        num_heads: How many heads attend independently. It must divide ``feat_size``.
        num_virtual_nodes: So many first nodes of each graph are not scaled.
        dropout: The rate of dropout on features.
        attn_dropout: The rate of dropout on the attention.
        activation: The feed-forward networks'.
        edge_update: Whether to update the pairs' features, and to return them too.
    """

    def __init__(
        self,
        feat_size: int,
        edge_feat_size: int,
        num_heads: int,
        num_virtual_nodes: int,
        dropout: float = 0,
        attn_dropout: float = 0,
        activation: nn.Module = nn.ELU(),  # noqa: B008  It has no state.
        edge_update: bool = True,
    ) -> None:
        super().__init__()
        check_sizes(1, feat_size=feat_size, edge_feat_size=edge_feat_size, num_heads=num_heads)
        check_sizes(num_virtual_nodes=num_virtual_nodes)
        check_divides("num_heads", num_heads, feat_size=feat_size)
        self.num_heads, self.num_virtual_nodes = num_heads, num_virtual_nodes
        self.dot_dim, self.edge_update = feat_size // num_heads, edge_update

        def feed_forward(width: int) -> nn.Sequential:
            layers = nn.Linear(width, width), activation, nn.Linear(width, width)
            return nn.Sequential(nn.LayerNorm(width), *layers, nn.Dropout(dropout))

        self.mha_ln_h, self.mha_ln_e = nn.LayerNorm(feat_size), nn.LayerNorm(edge_feat_size)
        self.edge_input = nn.Linear(edge_feat_size, num_heads)
        self.qkv_proj = nn.Linear(feat_size, 3 * feat_size)
        self.gate = nn.Linear(edge_feat_size, num_heads)
        self.attn_dropout = checked_dropout(attn_dropout, "attn_dropout")
        self.node_output = nn.Linear(feat_size, feat_size)
        self.mha_dropout_h = checked_dropout(dropout, "dropout")
        self.node_ffn = feed_forward(feat_size)
        if edge_update:
            self.edge_output = nn.Linear(num_heads, edge_feat_size)
            self.mha_dropout_e = nn.Dropout(dropout)
            self.edge_ffn = feed_forward(edge_feat_size)

    def forward(
        self, nfeat: Tensor, efeat: Tensor, mask: Tensor | None = None
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Updates ``[batch, nodes, feat_size]`` and ``[batch, nodes, nodes, edge_feat_size]``.

        ``mask`` is ``[batch, nodes, nodes]``, and is added to the scores and the gates: 0 keeps a
        pair, and a very negative number hides it.
        """
        check_dims("nfeat", nfeat, "batch", "nodes", self.num_heads * self.dot_dim)
        pairs = *nfeat.shape[:2], nfeat.shape[1]
        check_dims("efeat", efeat, *pairs, *self.mha_ln_e.normalized_shape)
        # Heads come last in the parameters and the pairs' features, and second in the products.
        projected = self.qkv_proj(self.mha_ln_h(nfeat)).unflatten(2, (3, -1, self.num_heads))
        q, k, v = projected.permute(2, 0, 4, 1, 3)
        normed = self.mha_ln_e(efeat)
        scores = masked = (q @ k.mT).clamp(-5, 5) + self.edge_input(normed).movedim(3, 1)
        gates = self.gate(normed).movedim(3, 1).contiguous()
        if mask is not None:
            mask = _for_each_pair("mask", mask, *pairs)[:, None]
            if mask.dtype == torch.bool:
                raise DGLError("mask is added to the scores, so it must be numbers and not bool")
            mask = mask.to(scores.dtype).clamp(min=torch.finfo(scores.dtype).min / 2)
            masked, gates = scores + mask, gates + mask
        gates = gates.sigmoid()
        scale = gates.sum(3, keepdim=True).log1p()
        scale[:, :, : self.num_virtual_nodes] = 1
        heads = (self.attn_dropout(masked.softmax(3) * gates) @ v) * scale
        nfeat = nfeat + self.mha_dropout_h(self.node_output(heads.movedim(1, 3).flatten(2)))
        nfeat = nfeat + self.node_ffn(nfeat)
        if not self.edge_update:
            return nfeat
        efeat = self.mha_dropout_e(self.edge_output(scores.movedim(1, 3).contiguous())) + efeat
        return nfeat, self.edge_ffn(efeat) + efeat
