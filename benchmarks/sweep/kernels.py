"""Each library's code for a case, as a function of its operands."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from benchmarks.contenders.base import Kernel
from benchmarks.graphs import Edges
from benchmarks.sweep.cases import Case


def with_dgls_api(library: ModuleType, graph: Any, case: Case) -> Kernel:
    """The same code runs on mpkernels and on DGL."""
    if not case.builtin:
        unfused = partial(_attention, library.ops, case.op)
        return partial(getattr(library.ops, case.op, unfused), graph)
    fields = "ab"[: len(case.sides)]
    message = getattr(library.function, case.builtin)(*fields, "m")
    reducer = case.reducer and getattr(library.function, case.reducer)("m", "out")

    def kernel(*operands: Tensor) -> Tensor:
        with graph.local_scope():
            for side, field, operand in zip(case.sides, fields, operands, strict=True):
                (graph.edata if side == "e" else graph.ndata)[field] = operand
            if reducer:
                graph.update_all(message, reducer)
                return graph.ndata["out"]
            graph.apply_edges(message)
            return graph.edata["m"]

    return kernel


def _attention(
    ops: ModuleType, name: str, graph: Any, q: Tensor, k: Tensor, v: Tensor, *vector: Tensor
) -> Tensor:
    """As DGL's layers compute it."""
    if name == "dot_attention":
        scores = ops.u_dot_v(graph, k, q * q.shape[2] ** -0.5)
    else:
        scores = _gat_scores(ops.u_add_v(graph, k, q), *vector)
    return ops.u_mul_e_sum(graph, v, ops.edge_softmax(graph, scores))


def _gat_scores(sums: Tensor, vector: Tensor | None = None) -> Tensor:
    terms = torch.nn.functional.leaky_relu(sums, 0.2)
    return terms if vector is None else (terms * vector).sum(2, keepdim=True)


def dgl_offers(case: Case) -> bool:
    """On the CPU it has no integers and no float16. It has no shifts anywhere."""
    types = (torch.bfloat16, torch.float32, torch.float64)
    return case.dtype in types and not case.op.endswith("shift")


class PlainTorch:
    """Gathers, computes and scatters, with all that depends on the graph alone made beforehand.

    Which of ``index_add_`` and ``scatter_add_`` is faster depends on the shape, so both are tried.
    """

    def __init__(self, edges: Edges, case: Case, scatters: bool = True) -> None:
        self._edges, self._case, self._scatters = edges, case, scatters
        self._terms = case.terms
        column = (-1, *[1] * len(self._terms))
        self._dst = edges.dst.view(column)
        degrees = edges.dst.bincount(minlength=edges.num_nodes).clamp(min=1).view(column)
        self._degrees = degrees.to(case.dtype if case.dtype.is_floating_point else torch.float32)

    def __call__(self, *operands: Tensor) -> Tensor:
        if self._case.op == "edge_softmax":
            return self._softmax(*operands)
        if not self._case.builtin:
            return self._attention(*operands)
        messages, reducer = self.messages(*operands), self._case.reducer
        if reducer in ("max", "min"):
            return self.extreme(messages, reducer)
        if reducer == "mean":
            return self.sum(messages) / self._degrees
        return self.sum(messages) if reducer else messages

    def messages(self, lhs: Tensor, rhs: Tensor | None = None) -> Tensor:
        op, sides = self._case.op, self._case.sides
        if rhs is None:
            return self.gather(lhs, sides)
        if op.endswith("shift") and lhs.is_floating_point():
            op, rhs = "mul" if op == "lshift" else "div", rhs.exp2()
        a, b = self.gather(lhs, sides[0]), self.gather(rhs, sides[1])
        anew, in_place = _OPERATORS[op]
        is_spare = sides[0] != "e" and a.shape[1:] == self._terms
        is_saved = a.requires_grad and op not in ("add", "sub")
        keeps_type = op != "div" or a.is_floating_point()
        out = (in_place if is_spare and keeps_type and not is_saved else anew)(a, b)
        return out.sum(-1, keepdim=True, dtype=out.dtype) if op == "dot" and self._terms else out

    def gather(self, operand: Tensor, side: str) -> Tensor:
        if side != "e":
            operand = operand.index_select(0, self._edges.src if side == "u" else self._edges.dst)
        while operand.dim() <= len(self._terms):
            operand = operand.unsqueeze(1)
        return operand

    def sum(self, messages: Tensor) -> Tensor:
        if self._scatters:
            return self._zeros(messages).scatter_add_(0, self._dst.expand_as(messages), messages)
        return self._zeros(messages).index_add_(0, self._edges.dst, messages)

    def extreme(self, messages: Tensor, reducer: str) -> Tensor:
        index, out = self._dst.expand_as(messages), self._zeros(messages)
        return out.scatter_reduce_(0, index, messages, f"a{reducer}", include_self=False)

    def _attention(self, q: Tensor, k: Tensor, v: Tensor, *vector: Tensor) -> Tensor:
        if self._case.op == "dot_attention":
            q = q * q.shape[2] ** -0.5
            scores = (self.gather(k, "u") * self.gather(q, "v")).sum(2, keepdim=True)
        else:
            scores = _gat_scores(self.gather(k, "u").add_(self.gather(q, "v")), *vector)
        return self.sum(self.gather(v, "u") * self._softmax(scores))

    def _softmax(self, scores: Tensor) -> Tensor:
        powers = (scores - self.gather(self.extreme(scores.detach(), "max"), "v")).exp_()
        return powers / self.gather(self.sum(powers), "v")

    def _zeros(self, messages: Tensor) -> Tensor:
        return messages.new_zeros(self._edges.num_nodes, *messages.shape[1:])


_Operator = Callable[[Tensor, Tensor], Tensor]
_OPERATORS: dict[str, tuple[_Operator, _Operator]] = {
    "add": (Tensor.add, Tensor.add_),
    "sub": (Tensor.sub, Tensor.sub_),
    "mul": (Tensor.mul, Tensor.mul_),
    "div": (Tensor.div, Tensor.div_),
    "dot": (Tensor.mul, Tensor.mul_),
    "lshift": (Tensor.bitwise_left_shift, Tensor.bitwise_left_shift_),
    "rshift": (Tensor.bitwise_right_shift, Tensor.bitwise_right_shift_),
}
