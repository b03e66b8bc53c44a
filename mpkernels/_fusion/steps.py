"""The steps of a plan. Each takes a ``Run`` and its input tensors, and gives a list of tensors."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.expression import Expr, in_order
from mpkernels._fusion.expressions import VIEWS, home
from mpkernels._fusion.linear import linear
from mpkernels._fusion.saved import storage_of
from mpkernels._primitives import programs
from mpkernels._primitives.attention import attend
from mpkernels._primitives.compute import compute
from mpkernels._primitives.matmul import multiply_by_type
from mpkernels._primitives.plans import contraction
from mpkernels._primitives.programs import OPERATIONS, Output
from mpkernels._primitives.programs.derivatives import gradients
from mpkernels._primitives.programs.passes import Builtin
from mpkernels._primitives.softmax import softmax

_KEEP_NOTHING = {*VIEWS, "add", "sub", "neg", "detach", "sum", "cat", "copy", "softmax"}


class Run(NamedTuple):
    adjacency: Adjacency
    lookups: list[Adjacency]
    constants: list[float]
    dtype: Any
    editable: set[int | None]  # the storages that the user may edit before the backward pass
    copies: dict[Tensor, Tensor]

    def safe(self, x: Tensor) -> Tensor:
        """For a step that keeps ``x``, where the plain path would keep only a gathered copy."""
        if x not in self.copies and storage_of(x) in self.editable:
            self.copies[x] = x.clone()
        return self.copies.get(x, x)

    def all_safe(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        if self.editable and any(x.requires_grad for x in tensors):
            return [self.safe(x) for x in tensors]
        return tensors


class Step(NamedTuple):
    run: Callable[..., Any]  # from a ``Run`` and the inputs to the outputs
    inputs: Sequence[Expr]
    outputs: Sequence[Expr]
    is_redone: bool = False  # in the backward pass, for a product that would save its result
    spent: Sequence[Expr] = ()  # what no later step reads


def scheduled(steps: Sequence[Step], results: Sequence[Expr]) -> list[Step]:
    last = {x: i for i, step in enumerate(steps) for x in step.inputs if x not in results}
    return [step._replace(spent=[x for x in last if last[x] == i]) for i, step in enumerate(steps)]


def take(step: Step, run: Run, values: dict[Expr, Tensor]) -> None:
    values.update(zip(step.outputs, step.run(run, *[values[x] for x in step.inputs]), strict=True))
    for x in step.spent:
        del values[x]


def program(
    outputs: tuple[Output, ...], builtin: Builtin | None, run: Run, *tensors: Tensor
) -> list[Tensor]:
    if run.editable:
        kept = _kept_by(outputs, tuple([run.dtype if x.requires_grad else None for x in tensors]))
        tensors = tuple([run.safe(x) if i in kept else x for i, x in enumerate(tensors)])
    if builtin and (form := _as_users_write(builtin)):  # Its eager plan costs less to call.
        slots = zip((builtin.spec.lhs, builtin.spec.rhs), builtin.numbers, strict=True)
        operands = [(slot.side, tensors[number], "messages") for slot, number in slots]
        return [compute(run.adjacency, *form, *operands[: 1 if form[0] == "copy" else 2])]
    return programs.run(run.adjacency, outputs, tensors, run.constants, run.lookups)


@lru_cache(maxsize=512)
def _as_users_write(builtin: Builtin) -> tuple[str, str | None] | None:
    """The operator and the reducer, if ``compute`` has this contraction."""
    spec = builtin.spec
    reducer = spec.reducer if spec.out.side == "v" else None
    for op in (spec.op, "dot"):
        if contraction(op, reducer, spec.lhs, spec.rhs) == spec and spec.out.shape == builtin.shape:
            return op, reducer
    return None


@lru_cache(maxsize=512)
def _kept_by(outputs: tuple[Output, ...], wanted: tuple[Any, ...]) -> set[int]:
    """The operands that a program's gradients read."""
    derived = gradients(outputs, (True,) * len(outputs), wanted).outputs
    return {x.detail[0] for x in in_order(out.value for out in derived) if x.op == "operand"}


def keeps_its_rows(outputs: tuple[Output, ...], inputs: Sequence[Expr], dtype: Any) -> bool:
    """Whether a program's backward pass needs all that it reads on the edges."""
    kept = _kept_by(outputs, (dtype,) * len(inputs))
    return all(i in kept for i, x in enumerate(inputs) if home(x) == "e")


def inputs_of(x: Expr) -> list[Expr]:
    """What ``in_torch`` takes. torch broadcasts by itself, once the rows have equal ranks."""
    if x.op not in OPERATIONS:
        return list(x.args)
    inputs = [arg.inside("broadcast") for arg in x.args]
    return [y if home(y) == "shared" else y.reshape(_padded(y, len(x.shape))) for y in inputs]


def _padded(x: Expr, rank: int) -> tuple[int, ...]:
    return (1,) * (rank - len(x.shape)) + x.shape


def in_torch(x: Expr, run: Run, *tensors: Tensor) -> list[Tensor]:
    args = tensors if x.op in _KEEP_NOTHING else run.all_safe(tensors)
    if x.op in OPERATIONS:
        return [OPERATIONS[x.op].meaning(*args).to(run.dtype)]
    return [_IN_TORCH.get(x.op, _rearranged)(x, run, *args)]


def _rearranged(x: Expr, run: Run, y: Tensor) -> Tensor:
    lead = () if home(x) == "shared" else (y.shape[0],)
    if x.op == "broadcast":
        return y.reshape(lead + _padded(x.args[0], len(x.shape))).expand(lead + x.shape)
    if x.op == "sum":
        return y.sum_to_size(lead + x.shape)
    if x.op == "permute":
        return y.permute((*range(len(lead)), *(dim + len(lead) for dim in x.detail)))
    if x.op == "slice":
        dim, start, step = x.detail
        part = slice(start, start + x.shape[dim] * step, step)
        return y[(slice(None),) * (len(lead) + dim) + (part,)]
    return y.reshape(lead + x.shape)


def _number(value: float, run: Run) -> Tensor:
    return torch.full((), value, dtype=torch.float64, device=run.adjacency.device).to(run.dtype)


def _matmul(x: Expr, run: Run, a: Tensor, b: Tensor) -> Tensor:
    """``@`` would copy a shared matrix for each row."""
    return a @ b if a.dim() == b.dim() else torch.einsum("...mk,...kn->...mn", a, b)


def _typed(x: Expr, run: Run, rows: Tensor, table: Tensor) -> Tensor:
    place = home(x.args[1])
    assert isinstance(place, int)
    return multiply_by_type(rows, table, run.lookups[place].dst)


def _softmax(x: Expr, run: Run, scores: Tensor) -> Tensor:
    """Where a node's scores are all ``-inf``, our kernel gives 0 and torch NaN."""
    weights = softmax(run.adjacency, scores)
    if x.detail[-1] == "edge_softmax" or _has_no_mask(scores):
        return weights
    sums = compute(run.adjacency, "copy", "sum", ("e", weights.detach(), "weights"))
    return compute(run.adjacency, "mul", None, ("e", weights, "weights"), ("v", sums / sums, "1"))


def _attention(x: Expr, run: Run, *tensors: Tensor) -> Tensor:
    (score, constants, names, whose), scale, slope = x.detail, 1.0, 0.0
    for op, number in constants:
        value = run.constants[number]
        if op == "leaky_relu":
            slope = value
        else:
            scale *= value if op == "mul" else 1 / value if value else math.inf
    spec = Attention(score, scale, slope, 0.0)
    given: dict[str, Any] = dict.fromkeys(Inputs._fields) | dict(zip(names, tensors, strict=True))
    out = attend(spec, run.adjacency, inputs := Inputs(**given), None)
    terms = [term for term in (inputs.q, inputs.k, inputs.bias) if term is not None]
    if whose == "edge_softmax" or all(map(_has_no_mask, terms)):
        return out
    with torch.no_grad():  # NaN where all the scores are -inf, as above
        ones = inputs._replace(v=torch.ones_like(inputs.v[..., :1]), weight=None)
        sums = attend(spec, run.adjacency, ones, None)
    return out * (sums / sums).where(run.adjacency.degrees("v").view(-1, 1, 1) > 0, 1)


def _has_no_mask(scores: Tensor) -> bool:
    """On a GPU, it is not worth the wait to find out."""
    return scores.is_cpu and bool(scores.detach().min() > -math.inf)


_IN_TORCH: dict[str, Callable[..., Tensor]] = {
    "constant": lambda x, run: _number(run.constants[x.detail[0]], run),
    "literal": lambda x, run: _number(float(x.detail[0]), run),
    "degree": lambda x, run: run.adjacency.degrees("v").to(run.dtype),
    "copy": lambda x, run, y: y.clone(memory_format=torch.contiguous_format),
    "cat": lambda x, run, *parts: torch.cat(parts, *x.detail),
    "linear": lambda x, run, *args: (linear if home(x) == "e" else F.linear)(*args),
    "rowwise": lambda x, run, *args: x.detail[0](*args, *x.detail[1:]),
    "matmul": _matmul,
    "typed": _typed,
    "softmax": _softmax,
    "attention": _attention,
}
