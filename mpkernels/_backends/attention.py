"""What a back end is told of one fused attention."""

from typing import Literal, NamedTuple

from torch import Tensor

from mpkernels._tensors import with_dense_rows

Score = Literal["dot", "gat", "gatv2"]


class Attention(NamedTuple):
    """``out = sum of softmax(scale * score(q, k) + bias) * dropout * weight * v`` over in-edges."""

    score: Score  # see csrc/core/attention.h
    scale: float
    slope: float
    dropout: float

    def threshold(self) -> int:
        """A draw of 32 bits below this drops its edge."""
        return min(round(self.dropout * 2**32), 2**32 - 1)

    def kept_scale(self) -> float:
        return 1 / (1 - self.dropout) if self.dropout < 1 else 0.0


class Inputs(NamedTuple):
    """All of one float type."""

    q: Tensor  # [destinations, heads, width]; the width is 1 for "gat"
    k: Tensor  # [sources, heads, width]
    v: Tensor  # [sources, heads, value width]
    vector: Tensor | None  # [heads, width], for "gatv2"
    bias: Tensor | None  # [edges, heads]
    weight: Tensor | None  # [edges, heads]

    def readable(self) -> "Inputs":
        """With dense rows. A bias or a weight that its heads share comes back as one column."""
        q, k = (with_dense_rows(field, keep_broadcast=False) for field in self[:2])
        v = k if self.v is self.k else with_dense_rows(self.v, keep_broadcast=False)
        bias, weight = (None if field is None else with_dense_rows(field) for field in self[4:])
        vector = self.vector
        if vector is not None:
            vector = with_dense_rows(vector, keep_broadcast=False).contiguous()
        return Inputs(q, k, v, vector, bias, weight)


class ReadableInputs(Inputs):
    """Those whose memory has just been checked."""

    __slots__ = ()

    def readable(self) -> Inputs:
        return self
