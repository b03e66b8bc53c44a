"""Score, softmax and weighted sum as one op, which stores no message."""

from numbers import Real
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._arguments import as_real, checked_chance
from mpkernels._backends import backend_for
from mpkernels._backends.attention import Attention, Inputs, ReadableInputs
from mpkernels._backends.contraction import FLOAT_TYPES, Side
from mpkernels._errors import DGLError
from mpkernels._primitives.attention import attend, is_faster_unfused
from mpkernels._primitives.compute import adjacency_of, check_field, check_operand, converted
from mpkernels._primitives.plans import Signature, signature
from mpkernels._primitives.unfused_attention import attend_unfused
from mpkernels._tracing import is_eager

_NAMES = ("q", "k", "v", "attn", "bias", "edge_weight")  # of ``Inputs``, as users know them


def dot_attention(
    graph: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    bias: Tensor | None = None,
    edge_weight: Tensor | None = None,
    dropout: float = 0.0,
    get_attention: bool = False,
) -> Any:
    """Each destination's sum of ``v`` over its in-edges, weighted by the softmax of ``q · k``.

    Args:
        graph: The edges to attend along.
        q: ``[destinations, heads, width]``.
        k: ``[sources, heads, width]``.
        v: ``[sources, heads, value width]``.
        scale: Multiplies the dot product. The default is ``1 / sqrt(width)``.
        bias: ``[edges, heads]`` or ``[edges]``, added to the scores. ``-inf`` masks an edge.
        edge_weight: Shaped like ``bias``. It multiplies the weights after the softmax.
        dropout: The rate at which weights are dropped, whether in training or not.
        get_attention: Whether to return the weights too, as ``[edges, heads, 1]``.

    Returns:
        ``[destinations, heads, value width]``, with zeros where no edge enters.
    """
    adjacency = adjacency_of(graph)
    is_plain = _check_heads(adjacency, q, k, v)
    scale = max(q.shape[2], 1) ** -0.5 if scale is None else _number("scale", scale)
    spec = Attention("dot", scale, 0.0, _rate(dropout))
    return _run(spec, adjacency, Inputs(q, k, v, None, bias, edge_weight), is_plain, get_attention)


def gat_attention(
    graph: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    negative_slope: float = 0.2,
    bias: Tensor | None = None,
    edge_weight: Tensor | None = None,
    dropout: float = 0.0,
    get_attention: bool = False,
) -> Any:
    """As ``dot_attention``, with GAT's score ``leaky_relu(q + k)``.

    ``q`` and ``k`` hold one number a head: ``[nodes, heads]`` or ``[nodes, heads, 1]``.
    """
    adjacency = adjacency_of(graph)
    q, k = _scalar_per_head("q", q), _scalar_per_head("k", k)
    is_plain = _check_heads(adjacency, q, k, v)
    spec = Attention("gat", 1.0, _number("negative_slope", negative_slope), _rate(dropout))
    return _run(spec, adjacency, Inputs(q, k, v, None, bias, edge_weight), is_plain, get_attention)


def gatv2_attention(
    graph: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn: Tensor,
    *,
    negative_slope: float = 0.2,
    bias: Tensor | None = None,
    edge_weight: Tensor | None = None,
    dropout: float = 0.0,
    get_attention: bool = False,
) -> Any:
    """As ``dot_attention``, with GATv2's score ``attn · leaky_relu(q + k)``.

    ``attn`` is ``[heads, width]`` or ``[1, heads, width]``.
    """
    adjacency = adjacency_of(graph)
    is_plain = _check_heads(adjacency, q, k, v)
    check_field(attn, "attn")
    if attn.shape not in (q.shape[1:], (1, *q.shape[1:])) or attn.device != q.device:
        raise DGLError(
            f"'attn' must have the shape {tuple(q.shape[1:])} of a row of 'q' and be on "
            f"{q.device}, but has shape {tuple(attn.shape)} and is on {attn.device}"
        )
    spec = Attention("gatv2", 1.0, _number("negative_slope", negative_slope), _rate(dropout))
    inputs = Inputs(q, k, v, attn.reshape(q.shape[1:]), bias, edge_weight)
    return _run(spec, adjacency, inputs, is_plain, get_attention)


def _run(
    spec: Attention, adjacency: Adjacency, inputs: Inputs, is_plain: bool, get_attention: bool
) -> Any:
    q, k, v, vector, bias, weight = inputs
    is_plain = is_plain and vector is bias is weight is None and not get_attention
    if not is_plain:
        inputs = _converted(adjacency, inputs)
    # From torch's generator, so that manual_seed, checkpointing and CUDA graphs work.
    seed = torch.randint(2**63 - 1, (), device=adjacency.device) if spec.dropout else None
    if is_plain and not (
        (torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad))
        or is_faster_unfused(spec, adjacency, inputs)
    ):
        backend = backend_for(adjacency.device)
        return backend.attend(spec, adjacency, ReadableInputs._make(inputs), seed)[0]
    run = attend_unfused if get_attention else attend
    return run(spec, adjacency, inputs, seed)


def _converted(adjacency: Adjacency, inputs: Inputs) -> Inputs:
    dtype = _common_type(inputs)
    q, k = converted(inputs.q, dtype, "q"), converted(inputs.k, dtype, "k")
    # Kernels load a row once if it is both a key and a value.
    v = k if inputs.v is inputs.k else converted(inputs.v, dtype, "v")
    extras = zip([inputs.vector, inputs.bias, inputs.weight], _NAMES[3:], strict=True)
    vector, bias, weight = (None if x is None else converted(x, dtype, name) for x, name in extras)
    if not q.shape[2]:  # Kernels read at least one column. One of zeros changes no score.
        q, k = torch.nn.functional.pad(q, (0, 1)), torch.nn.functional.pad(k, (0, 1))
        vector = None if vector is None else torch.nn.functional.pad(vector, (0, 1))
    bias = _per_edge_and_head(adjacency, "bias", bias, q.shape[1])
    weight = _per_edge_and_head(adjacency, "edge_weight", weight, q.shape[1])
    return Inputs(q, k, v, vector, bias, weight)


def _check_heads(adjacency: Adjacency, q: Tensor, k: Tensor, v: Tensor) -> bool:
    """Whether they are plain: a kernel can take them as they stand, so no other check applies."""
    if (
        is_eager()
        and adjacency.num_edges
        and _are_plain(
            signature(adjacency, "v", q), signature(adjacency, "u", k), signature(adjacency, "u", v)
        )
    ):
        return True
    operands: tuple[tuple[Side, Tensor, str], ...] = (("v", q, "q"), ("u", k, "k"), ("u", v, "v"))
    for operand in operands:
        check_operand(adjacency, *operand)
    if q.dim() != 3 or v.dim() != 3 or q.shape[1:] != k.shape[1:] or q.shape[1] != v.shape[1]:
        raise DGLError(
            "'q', 'k' and 'v' must be [nodes, heads, width] with the same heads, and 'q' and 'k' "
            f"of one width, but have shapes {tuple(q.shape)}, {tuple(k.shape)} and {tuple(v.shape)}"
        )
    return False


def _are_plain(q: Signature | None, k: Signature | None, v: Signature | None) -> bool:
    if not (q and k and v):
        return False
    (_, q_row, dtype, _), (_, k_row, k_dtype, _), (_, v_row, v_dtype, _) = q, k, v
    fit = q_row == k_row and len(q_row) == len(v_row) == 2 and q_row[0] == v_row[0]
    return fit and 0 not in q_row + v_row and dtype is k_dtype is v_dtype and dtype in FLOAT_TYPES


def _scalar_per_head(name: str, field: Tensor) -> Tensor:
    check_field(field, name)
    if field.dim() < 2 or field.shape[2:] not in ((), (1,)):
        raise DGLError(
            f"{name!r} must be [nodes, heads] or [nodes, heads, 1], not {tuple(field.shape)}"
        )
    return field.unsqueeze(2) if field.dim() == 2 else field


def _per_edge_and_head(
    adjacency: Adjacency, name: str, field: Tensor | None, heads: int
) -> Tensor | None:
    if field is None:
        return None
    check_operand(adjacency, "e", field, name)
    if field.shape[1:] not in ((), (1,), (heads,), (1, 1), (heads, 1)):
        raise DGLError(
            f"{name!r} needs one number for each edge, or for each edge and each of the "
            f"{heads} heads, but has shape {tuple(field.shape)}"
        )
    return (field.unsqueeze(1) if field.dim() == 1 else field.flatten(1)).expand(-1, heads)


def _common_type(inputs: Inputs) -> torch.dtype:
    dtype = inputs.q.dtype
    for name, field in zip(_NAMES, inputs, strict=True):
        if field is None:
            continue
        if name not in _NAMES[:3]:  # Those are checked already.
            check_field(field, name)
        is_count = name == "edge_weight" and not (field.is_floating_point() or field.is_complex())
        if field.dtype not in FLOAT_TYPES and not is_count:
            raise DGLError(f"Attention takes one of {FLOAT_TYPES}, but {name!r} is {field.dtype}")
        dtype = torch.promote_types(dtype, field.dtype)
    return dtype


def _number(name: str, value: object) -> float:
    if type(value) is float:
        return value
    if not isinstance(value, Real):  # A tensor would silently get no gradient.
        raise DGLError(f"{name} must be a Python number, but got {type(value).__name__}")
    return as_real(value, name)


def _rate(dropout: float) -> float:
    if type(dropout) is float and 0 <= dropout <= 1:
        return dropout
    return checked_chance(_number("dropout", dropout), "dropout")
