"""What the kernels must compute, in plain torch: float64 for floats, exact for integers.

Nothing here imports the package. Every message is stored, and autograd does the derivatives.
"""

import functools
import math

import torch


def result_type(op, reducer, *dtypes):
    dtype = functools.reduce(torch.promote_types, dtypes)
    if not dtype.is_floating_point and (op == "div" or reducer == "mean"):
        return torch.get_default_dtype()
    return dtype


def binary(op, a, b):
    """``op`` row by row, with NumPy's broadcasting on the dimensions after the first."""
    rank = max(a.dim(), b.dim())
    a, b = (x.reshape(len(x), *[1] * (rank - x.dim()), *x.shape[1:]) for x in (a, b))
    if op == "dot":
        return a * b if rank == 1 else (a * b).sum(-1, keepdim=True, dtype=(a * b).dtype)
    if op == "div":
        return a.double() / b.double()
    if op in ("lshift", "rshift") and (a.is_floating_point() or b.is_floating_point()):
        # Not exp2, whose last bit depends on an element's place in the tensor and so breaks ties.
        return a * torch.exp(b.double() * math.log(2 if op == "lshift" else 0.5))
    return {
        "add": torch.add,
        "sub": torch.sub,
        "mul": torch.mul,
        "lshift": torch.bitwise_left_shift,
        "rshift": torch.bitwise_right_shift,
    }[op](a, b)


def reduce(reducer, messages, rows, num_rows):
    """Message ``i`` goes to row ``rows[i]``. A row with no messages is 0."""
    zeros = messages.new_zeros(num_rows, *messages.shape[1:])
    if reducer == "sum":
        return zeros.index_add(0, rows, messages)
    if reducer == "mean":
        counts = torch.bincount(rows, minlength=num_rows).clamp(min=1)
        return reduce("sum", messages.double(), rows, num_rows) / _spread(counts, zeros)
    plain, index, none = messages.detach(), _spread(rows, messages), len(rows)
    best = zeros.scatter_reduce(0, index, plain, "a" + reducer, include_self=False)
    ids = _spread(torch.arange(none), messages)
    candidates = torch.where((plain == best[rows]) | plain.isnan(), ids, none)
    argmax = torch.full(zeros.shape, none).scatter_reduce(0, index, candidates, "amin")
    return torch.cat([messages, messages.new_zeros(1, *messages.shape[1:])]).gather(0, argmax)


def softmax(scores, rows, num_rows):
    """A softmax within each row. A row that is all ``-inf`` gives zeros."""
    top = reduce("max", scores.detach(), rows, num_rows)
    weights = (scores - top.masked_fill(top == -math.inf, 0)[rows]).exp()
    totals = reduce("sum", weights, rows, num_rows)
    return weights / totals.masked_fill(totals == 0, 1)[rows]


def _spread(column, like):
    return column.reshape(len(column), *[1] * (like.dim() - 1)).expand_as(like)
