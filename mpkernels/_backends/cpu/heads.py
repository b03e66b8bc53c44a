"""Products by head on attention's kernels, which pack the heads into a vector's lanes."""

import math

from torch import Tensor

from mpkernels._backends.attention import Inputs
from mpkernels._backends.contraction import Contraction, End, Shape, Slot
from mpkernels._backends.cpu.attention_call import Call
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.edges import Topology
from mpkernels._tensors import with_dense_rows

_MANY_EDGES, _LONG_ROW = 2**14, 8
_NARROWEST_HEAD, _MOST_HEADS = 4, 64


def is_worth_packing(edges: Topology, row: Shape) -> bool:
    """Whether these kernels beat the general ones, on rows whose last dimension is a head.

    Each packed row must be read often enough to pay for its packing, and a lone head must be wide.
    The general kernels are at their best on a few heads that divide a vector evenly.
    """
    if edges.num_edges < max(
        _MANY_EDGES, _LONG_ROW * edges.count("u"), _LONG_ROW * edges.count("v")
    ):
        return False
    heads, width = math.prod(row[:-1]), math.prod(row[-1:])
    if heads <= 8 and width in (4, 8):
        return False
    is_wide = heads * width >= (32 if heads > 1 else 128)
    return is_wide and width >= _NARROWEST_HEAD and heads <= _MOST_HEADS


def is_dot_by_head(spec: Contraction) -> bool:
    """Whether it is ``u_dot_v`` with several heads, and no broadcast."""
    op, _, terms, lhs, rhs, out = spec
    return (
        op == "mul"
        and {lhs, rhs} == {Slot("u", terms), Slot("v", terms)}
        and out == Slot("e", (*terms[:-1], 1))
        and math.prod(out.shape) > 1
    )


def dot_by_head(edges: Topology, end: End, own: Tensor, others: Tensor) -> Tensor:
    """``u_dot_v``, going by the nodes at one end, whose ``own`` rows stay in the cache."""
    products = empty((edges.num_edges, *own.shape[1:-1], 1), own.dtype)
    _multiply(edges, end, own, others, products)
    return products


def weighted_sum_gradients(
    edges: Topology, rows: Tensor, weights: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    """Both gradients of ``u_mul_e`` and ``sum``, from one reading of the gradient's rows."""
    of_rows, of_weights = empty(rows.shape, rows.dtype), empty(weights.shape, rows.dtype)
    _multiply(edges, "u", rows, grad, of_weights, with_dense_rows(weights.flatten(1)), of_rows)
    return of_rows, of_weights


def _multiply(
    edges: Topology,
    end: End,
    own: Tensor,
    others: Tensor,
    products: Tensor,
    weights: Tensor | None = None,
    sums: Tensor | None = None,
) -> None:
    """Fills in each edge's dot products, and with ``weights`` each node's sum of its neighbours."""
    own, others = (x.reshape(len(x), -1, x.shape[-1]) for x in (own, others))
    own = with_dense_rows(own, keep_broadcast=False)
    call = Call(None, Inputs(others[..., :0], own[..., :0], own, None, None, weights))
    order = edges.order(end, others[0].nbytes - products[0].nbytes)
    call.prepare(order, None, others, None)
    call.backward(order, values=sums, weight=products)
