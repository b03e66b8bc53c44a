"""Products by head on attention's kernels, which take a row's edges four at a time."""

import math

import _mpkernels as native
from torch import Tensor

from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import Contraction, End, Shape, Slot
from mpkernels._backends.cpu import runtime
from mpkernels._backends.cpu.attention import as_found_by
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import DTYPES, threads
from mpkernels._backends.edges import Topology
from mpkernels._tensors import with_dense_rows

_UNSCALED = Attention("dot", 1.0, 0.0, 0.0)
_MANY_EDGES, _SHORT_ROW = 2**12, 4
_WIDE_ROW, _NARROWEST_HEAD, _MOST_HEADS = 128, 4, 64


def is_worth_blocks(edges: Topology, row: Shape) -> bool:
    """Whether blocks of edges beat the general kernels, on rows whose last dimension is a head.

    They need several heads to fill their vectors and long rows to fill the blocks, or else rows so
    wide that reading them is all that counts.
    """
    if edges.num_edges < _MANY_EDGES or len(row) == 0 or row[-1] < _NARROWEST_HEAD:
        return False
    heads, nodes = math.prod(row[:-1]), max(edges.count("u"), edges.count("v"))
    fills_blocks = heads > 1 and edges.num_edges >= _SHORT_ROW * nodes
    return heads <= _MOST_HEADS and (fills_blocks or math.prod(row) >= _WIDE_ROW)


def is_dot_by_head(spec: Contraction) -> bool:
    """Whether it is ``u_dot_v`` with several heads, and no broadcast."""
    op, _, terms, lhs, rhs, out = spec
    return (
        op == "mul"
        and {lhs, rhs} == {Slot("u", terms), Slot("v", terms)}
        and out == Slot("e", (*terms[:-1], 1))
        and math.prod(out.shape) > 1
    )


def dot_by_head(edges: Topology, end: End, of_sources: Tensor, of_destinations: Tensor) -> Tensor:
    """``u_dot_v``, going by the nodes at one end."""
    out = empty((edges.num_edges, *of_sources.shape[1:-1], 1), of_sources.dtype)
    _multiply(edges, end, of_sources, of_destinations, None, None, out)
    return out


def weighted_sum_gradients(
    edges: Topology, rows: Tensor, weights: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    """Both gradients of ``u_mul_e`` and ``sum``, from one reading of the gradient's rows."""
    rows, grad = (with_dense_rows(field, keep_broadcast=False) for field in (rows, grad))
    of_rows, of_weights = empty(rows.shape, rows.dtype), empty(weights.shape, rows.dtype)
    _multiply(edges, "u", rows, grad, with_dense_rows(weights.flatten(1)), of_rows, of_weights)
    return of_rows, of_weights


def _multiply(
    edges: Topology,
    end: End,
    of_sources: Tensor,
    of_destinations: Tensor,
    weights: Tensor | None,
    sums: Tensor | None,
    products: Tensor,
) -> None:
    """Fills in each edge's dot products, and with ``weights`` each node's sum of its neighbours."""
    values = of_sources.view(len(of_sources), -1, of_sources.shape[-1])
    inputs = Inputs(values[..., :0], values[..., :0], values, None, None, weights)
    order = edges.order(end, values[0].nbytes - products[0].nbytes)
    fields = of_destinations, None, None, sums, None, products, None
    operands = map(order.operand, ("v", "v", end, end, *"eee"), fields)
    plan = native.AttentionPlan(runtime.isa, DTYPES[values.dtype], native.Score.none)
    plan.backward(as_found_by(order, _UNSCALED, inputs, None), *operands, None, threads())
