"""Products in which each row picks its own matrix. No matrix is ever copied for a row."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.partition import Partition
from mpkernels._errors import DGLError
from mpkernels.ops._messages import check_field, compute

# With fewer multiplications than this for each matrix, calling BLAS costs more than it saves.
_FEW_TERMS = 2**15


def segment_mm(a: Tensor, b: Tensor, seglen_a: Tensor) -> Tensor:
    """Cuts the rows of ``a`` into runs of ``seglen_a[i]``, and multiplies run ``i`` by ``b[i]``."""
    _check_factors(a, b)
    runs = Partition.checked(seglen_a, len(a), a.device, "seglen_a")
    if len(runs.lengths) != len(b):
        raise DGLError(f"seglen_a has {len(runs.lengths)} runs, but 'b' has {len(b)} matrices")
    return multiply_runs(a, b, runs)


def gather_mm(a: Tensor, b: Tensor, *, idx_b: Tensor) -> Tensor:
    """``out[i] = a[i] @ b[idx_b[i]]``."""
    _check_factors(a, b)
    return ByType.sorting(checked_types(idx_b, len(b), a, "idx_b"), len(b)).multiply(a, b)


def _check_factors(a: Tensor, b: Tensor) -> None:
    check_field(a, "a")
    check_field(b, "b")
    if a.dim() != 2 or b.dim() != 3 or a.shape[1] != b.shape[1]:
        raise DGLError(
            "'a' must be [rows, n] and 'b' [matrices, n, m], "
            f"but they have shapes {tuple(a.shape)} and {tuple(b.shape)}"
        )
    if a.device != b.device:
        raise DGLError(f"'a' is on {a.device}, but 'b' is on {b.device}")


def checked_types(types: Any, count: int, rows: Tensor, name: str) -> Tensor:
    """A private copy of a type below ``count`` for each of ``rows``, on their device."""
    ids = checked_ids(types, count, name)[0]
    if len(ids) != len(rows):
        raise DGLError(f"{name} needs {len(rows)} entries, but has {len(ids)}")
    with torch.inference_mode(False):
        return ids.to(rows.device)


class ByType(NamedTuple):
    """Copies of some rows, standing in one run for each type."""

    runs: Partition
    owners: Adjacency | None  # A loop at each copy's row, or None if the rows are their own copies.

    @classmethod
    def sorting(cls, types: Tensor, count: int) -> Self:
        """One copy of each row, given its checked type."""
        csr = Adjacency(types, types, count, count).csr("v")
        runs, order = Partition(csr.offsets.diff().tolist(), types.device), csr.edge_ids
        if (types[1:] >= types[:-1]).all():
            return cls(runs, None)
        return cls(runs, Adjacency(order, order, len(types), len(types)))

    def spread(self, rows: Tensor) -> Tensor:
        """From the rows to their copies."""
        if self.owners is None:
            return rows
        return compute(self.owners, "copy", None, ("v", rows, "rows"))

    def collect(self, copies: Tensor) -> Tensor:
        """The sum of each row's copies."""
        if self.owners is None:
            return copies
        return compute(self.owners, "copy", "sum", ("e", copies, "copies"))

    def multiply(self, rows: Tensor, matrices: Tensor) -> Tensor:
        return self.collect(multiply_runs(self.spread(rows), matrices, self.runs))


def multiply_runs(rows: Tensor, matrices: Tensor, runs: Partition) -> Tensor:
    """Each run of ``rows`` times its matrix.

    ``matrices`` is ``[runs, n, m]``, or ``[runs, blocks, n, m]`` for block-diagonal ones.
    """
    dtype = torch.promote_types(rows.dtype, matrices.dtype)
    if torch.is_autocast_enabled(rows.device.type) and dtype.is_floating_point:
        dtype = dtype if dtype == torch.float64 else torch.get_autocast_dtype(rows.device.type)
    if matrices.dim() == 3:
        matrices = matrices[:, None]
    rows, matrices = rows.to(dtype).unflatten(1, matrices.shape[1:3]), matrices.to(dtype)
    if rows.numel() * matrices.shape[3] <= _FEW_TERMS * matrices.shape[:2].numel():
        operands = ("v", matrices.mT, "b"), ("e", rows[:, :, None], "a")
        return compute(runs.segments, "dot", None, *operands).flatten(1)
    return _Multiply.apply(rows, matrices, runs.lengths).flatten(1)


def _blocks_of_runs(rows: Tensor, lengths: list[int]) -> tuple[Tensor, ...]:
    return rows.transpose(0, 1).split(lengths, 1)


class _Bilinear(torch.autograd.Function):
    """``_Multiply`` and ``_Outer`` are each other's derivatives, so every order follows."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, list[int]], output: Tensor) -> None:
        *factors, ctx.lengths = inputs
        ctx.save_for_backward(*factors)
        ctx.save_for_forward(*factors)

    @classmethod
    def jvp(cls, ctx: Any, *tangents: Tensor) -> Tensor:
        a, b = ctx.saved_tensors
        return cls.apply(tangents[0], b, ctx.lengths) + cls.apply(a, tangents[1], ctx.lengths)

    @classmethod
    def vmap(
        cls, info: Any, dims: tuple[int | None, ...], a: Tensor, b: Tensor, lengths: list[int]
    ) -> tuple[Tensor, int]:
        """A batch of products is one product with more blocks."""
        a, b = (
            x[:, None].expand(-1, info.batch_size, *x.shape[1:]) if d is None else x.movedim(d, 1)
            for x, d in zip((a, b), dims, strict=False)
        )
        return cls.apply(a.flatten(1, 2), b.flatten(1, 2), lengths).unflatten(1, a.shape[1:3]), 1


class _Multiply(_Bilinear):
    """``[rows, blocks, n]`` times ``[runs, blocks, n, m]``, with each run written in its place."""

    @staticmethod
    def forward(rows: Tensor, matrices: Tensor, lengths: list[int]) -> Tensor:
        out = rows.new_empty(*rows.shape[:2], matrices.shape[3])
        parts = _blocks_of_runs(rows, lengths), matrices, _blocks_of_runs(out, lengths)
        for run, matrix, result in zip(*parts, strict=True):
            torch.bmm(run, matrix, out=result)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (rows, matrices), wanted, grad = ctx.saved_tensors, ctx.needs_input_grad, grad.contiguous()
        return (
            _Multiply.apply(grad, matrices.mT, ctx.lengths) if wanted[0] else None,
            _Outer.apply(rows, grad, ctx.lengths) if wanted[1] else None,
            None,
        )


class _Outer(_Bilinear):
    """For each run and block, the sum of the outer products of two tensors' rows."""

    @staticmethod
    def forward(left: Tensor, right: Tensor, lengths: list[int]) -> Tensor:
        out = left.new_empty(len(lengths), *left.shape[1:], right.shape[2])
        parts = _blocks_of_runs(left, lengths), _blocks_of_runs(right, lengths), out
        for left_run, right_run, result in zip(*parts, strict=True):
            torch.bmm(left_run.mT, right_run, out=result)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (left, right), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _Multiply.apply(right, grad.mT, ctx.lengths) if wanted[0] else None,
            _Multiply.apply(left, grad, ctx.lengths) if wanted[1] else None,
            None,
        )
