"""Attention between all pairs of rows, in a batch that is padded to one length."""

import torch
from torch import Tensor

from mpkernels.nn._shared import Transform


def split_heads(rows: Tensor, num_heads: int) -> Tensor:
    """From ``[batch, rows, heads * width]`` to ``[batch, heads, rows, width]``."""
    return rows.unflatten(2, (num_heads, -1)).transpose(1, 2)


def attend(scores: Tensor, values: Tensor, hidden: Tensor | None, dropout: Transform) -> Tensor:
    """From scores ``[batch, heads, queries, keys]`` to ``[batch, queries, heads * width]``.

    A query that has all of its keys ``hidden`` gets zeros. torch's fused attention would have no
    second derivative.
    """
    if hidden is not None:
        scores = scores.masked_fill(hidden, torch.finfo(scores.dtype).min)
    out = dropout(scores.softmax(-1)) @ values
    if hidden is not None:
        out = out.masked_fill(hidden.all(-1, keepdim=True), 0)
    return out.transpose(1, 2).flatten(2)
