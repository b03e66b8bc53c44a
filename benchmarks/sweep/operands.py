"""Random tensors on which every library should give the same answer."""

import torch
from torch import Tensor

from benchmarks.graphs import Edges
from benchmarks.sweep.cases import Case
from benchmarks.sweep.kernels import PlainTorch


def draw_operands(case: Case, edges: Edges) -> list[Tensor]:
    """A builtin's second is positive and the larger, so it divides, shifts and never cancels."""
    operands = []
    for position, (side, shape) in enumerate(zip(case.sides, case.shapes, strict=True)):
        size = shape if side == "w" else (_rows(side, edges), *shape)
        if not case.dtype.is_floating_point:
            operands.append(torch.randint(*((1, 8) if position else (-999, 999)), size))
        elif position == 1 and case.builtin:
            operands.append(torch.rand(size).add_(2))
        else:
            # A large attention vector would give one edge all the weight.
            operands.append(_signed(size) / (shape[-1] ** 0.5 if side == "w" else 1))
    return [operand.to(case.dtype) for operand in operands]


def draw_upstream(case: Case, edges: Edges) -> Tensor | None:
    """The dense gradient that the backward pass starts from. Integers have none."""
    if not case.dtype.is_floating_point:
        return None
    row = (*case.terms[:-1], 1) if case.op == "dot" and case.terms else case.terms
    return _signed((_rows("v" if case.reducer else "e", edges), *row)).to(case.dtype)


def near_ties(case: Case, edges: Edges, operands: list[Tensor]) -> Tensor:
    """The outputs of a max or min whose argmax is up to rounding, or to a library's own rule."""
    assert case.reducer
    plain = PlainTorch(edges, case)
    messages = plain.messages(*(operand.float() for operand in operands))
    gaps = (messages - plain.gather(plain.extreme(messages, case.reducer), "v")).abs_()
    rounding = max(torch.finfo(case.dtype).eps, 4 * torch.finfo(torch.float32).eps)
    return plain.sum((gaps <= 2 * rounding * messages.abs().max()).float()) > 1


def _rows(side: str, edges: Edges) -> int:
    return len(edges) if side == "e" else edges.num_nodes


def _signed(size: tuple[int, ...]) -> Tensor:
    """Between 0.5 and 1.5 in magnitude."""
    values = torch.rand(size).mul_(2).sub_(1)
    return values.add_(torch.tensor(0.5).copysign(values))
