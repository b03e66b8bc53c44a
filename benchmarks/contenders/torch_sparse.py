"""The ops that torch's sparse matrices offer, at their best.

Torch's own backward passes transpose the matrix on every call. These use the same kernels on a
transpose that was prepared, as every other contender's is.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks.contenders.base import Contender
from benchmarks.graphs import Edges


class TorchSparse(Contender):
    """``sparse.mm`` and ``sampled_addmm``, with the products left to the vendor's library."""

    def __init__(self, edges: Edges) -> None:
        super().__init__(edges := edges.by_destination)
        self._by_source = edges.src.argsort(stable=True)
        self._rows = edges.offsets(edges.dst).int(), edges.src.int()
        self._columns = edges.offsets(edges.src).int(), edges.dst[self._by_source].int()
        ones = torch.ones(len(edges), 1, device=edges.src.device)
        self._adjacency, self._transpose = self._matrix(ones), self._transposed_matrix(ones)

    def copy_u_sum(self, x: Tensor) -> Tensor:
        out = self._mm(self._adjacency, x.detach())
        return _with_gradients(out, [x], lambda g: [self._mm(self._transpose, g)])

    def u_mul_e_sum(self, x: Tensor, w: Tensor) -> Tensor:
        def gradients(g: Tensor) -> list[Tensor]:
            return [self._mm(self._transposed_matrix(w), g), self._sampled(x, g)]

        return _with_gradients(self._mm(self._matrix(w.detach()), x.detach()), [x, w], gradients)

    def u_dot_v(self, x: Tensor, y: Tensor) -> Tensor:
        def gradients(g: Tensor) -> list[Tensor]:
            return [self._mm(self._transposed_matrix(g), y), self._mm(self._matrix(g), x)]

        return _with_gradients(self._sampled(x.detach(), y.detach()), [x, y], gradients)

    def u_dot_v_sum(self, x: Tensor, y: Tensor) -> Tensor:
        scores = self.u_dot_v(x, y).view(-1)
        return scores.new_zeros(len(y)).scatter_add_(0, self.edges.dst, scores).unsqueeze(1)

    def _mm(self, matrix: Tensor, dense: Tensor) -> Tensor:
        return torch.sparse.mm(matrix, dense)

    def _sampled(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.sparse.sampled_addmm(self._adjacency, y, x.T, beta=0).values().unsqueeze(1)

    def _matrix(self, values: Tensor) -> Tensor:
        return self._csr(*self._rows, values.view(-1))

    def _transposed_matrix(self, values: Tensor) -> Tensor:
        return self._csr(*self._columns, values.view(-1).take(self._by_source))

    def _csr(self, offsets: Tensor, columns: Tensor, values: Tensor) -> Tensor:
        size = [self.edges.num_nodes] * 2
        return torch.sparse_csr_tensor(offsets, columns, values, size, device=values.device)


class TorchSparseReduce(TorchSparse):
    """The same on torch's own kernel, which ``sparse.mm`` runs when it is given a reducer."""

    def copy_u_max(self, x: Tensor) -> Tensor:
        return torch.sparse.mm(self._adjacency, x, reduce="amax")

    def _mm(self, matrix: Tensor, dense: Tensor) -> Tensor:
        return torch.sparse.mm(matrix, dense, reduce="sum")


def _with_gradients(
    out: Tensor, inputs: list[Tensor], gradients: Callable[[Tensor], list[Tensor]]
) -> Tensor:
    return _GivenGradients.apply(out, gradients, *inputs)


class _GivenGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, out: Tensor, gradients: Any, *inputs: Tensor) -> Tensor:
        ctx.gradients = gradients
        return out

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.gradients(*upstream)
