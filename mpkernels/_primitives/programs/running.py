"""Runs an edge program. Its derivatives are edge programs, so every order follows."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._backends.contraction import FLOAT_TYPES, Shape, computed_type
from mpkernels._backends.expression import Place, in_order
from mpkernels._backends.program import Edges, Output
from mpkernels._errors import DGLError
from mpkernels._primitives.compute import REDUCERS, converted
from mpkernels._primitives.derivatives import divisors
from mpkernels._primitives.programs import passes
from mpkernels._primitives.programs.composition import composed, promoted
from mpkernels._primitives.programs.derivatives import differentiable, gradients
from mpkernels._tensors import check_dense, with_dense_rows
from mpkernels._torch import bare_apply
from mpkernels._tracing import is_eager

_ID_TYPES = {"is_argmax": torch.int32, "uniform": torch.int64}


def lookup(index: Tensor, num_rows: int) -> Adjacency:
    """Each edge's row in a table, checked. It keeps its CSR, so it is worth keeping too."""
    ids, _ = checked_ids(index, num_rows, "An index")
    return Adjacency(ids, ids, num_rows, num_rows)


def run(
    adjacency: Adjacency,
    outputs: Sequence[Output],
    tensors: Sequence[Any],
    constants: Sequence[float] = (),
    lookups: Sequence[Adjacency] = (),
) -> list[Tensor]:
    """The outputs, computed in float32, or in float64 if an operand or output has that type.

    Tensors that no output reads may be ``None``.
    """
    if not is_eager():
        return composed(adjacency, outputs, tensors, constants, lookups)
    for found in lookups:
        if found.num_edges != adjacency.num_edges or found.device != adjacency.device:
            raise DGLError(f"A lookup needs an index on {adjacency.device} for each of the edges")
    dtypes = tuple([None if x is None else x.dtype for x in tensors])
    program, edges = _program(adjacency.device, tuple(outputs), dtypes), Edges(adjacency, lookups)
    program.check(edges, tensors, constants)
    if program.has_empty_rows or not adjacency.num_edges:
        return composed(adjacency, outputs, tensors, constants, lookups)
    read: list[Any] = [None] * len(tensors)
    for number, dtype in program.read_as.items():
        read[number] = converted(tensors[number], dtype, "an operand")
    if program.builtin:
        return [program.builtin(edges, read)]
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in read):
        return list(_apply(program, edges, tuple(constants), *read))
    return [out for out, _ in program.launch(edges, read, constants)]


class _Program:
    """All that follows from the outputs and the tensors' types."""

    def __init__(
        self, device: torch.device, outputs: tuple[Output, ...], dtypes: tuple[Any, ...]
    ) -> None:
        for _, place, reducer, _ in outputs:
            if reducer not in (("sum",) if place in ("e", "shared") else REDUCERS):
                raise DGLError(f"An edge program has no reducer {reducer!r} for {place!r}")
        self.device, self.nodes = device, in_order(out.value for out in outputs)
        operands = [node.detail[0] for node in self.nodes if node.op == "operand"]
        result_type = promoted([dtypes[number] for number in operands])
        self._result_types = given = [out.dtype or result_type for out in outputs]
        computed = computed_type(promoted([result_type, *given]))
        native = (computed,) if computed is torch.float64 else FLOAT_TYPES

        self.outputs = tuple(out._replace(dtype=x) for out, x in zip(outputs, given, strict=True))
        self.read_as = {i: dtypes[i] if dtypes[i] in native else computed for i in operands}
        self.rows: list[tuple[int, Place, Shape]] = []
        for node in self.nodes:
            if node.op in _ID_TYPES:
                self.read_as[node.detail[0]] = _ID_TYPES[node.op]
            if node.op in ("operand", "is_argmax"):
                self.rows.append((node.detail[0], node.detail[1], node.shape))
            elif node.op == "uniform":
                self.rows.append((node.detail[0], "shared", ()))
        self.constants = max((x.detail[0] + 1 for x in self.nodes if x.op == "constant"), default=0)
        self.has_empty_rows = any(0 in node.shape for node in self.nodes)
        if self.has_empty_rows:
            return
        read_as = tuple(self.read_as.get(i, computed) for i in range(len(dtypes)))
        self.builtin = len(outputs) == 1 and passes.as_builtin(self.outputs[0], read_as)
        written = [x if x.dtype in native else x._replace(dtype=computed) for x in self.outputs]
        if not self.builtin:
            self._passes = passes.plan(device, written, read_as, computed)

    def check(self, edges: Edges, tensors: Sequence[Tensor], constants: Sequence[float]) -> None:
        """Kernels trust sizes, which an assignment to ``.data`` may change even before backward."""
        for number, place, row in self.rows:
            tensor, shape = tensors[number], edges.shape(place, row)
            check_dense(tensor, "An operand")
            if tensor.shape != shape or tensor.device != self.device:
                raise DGLError(
                    f"An edge program needs a tensor of shape {shape} on {self.device}, but got "
                    f"one of shape {tuple(tensor.shape)} on {tensor.device}"
                )
        if len(constants) < self.constants:
            raise DGLError(f"An edge program needs {self.constants} constants, not {constants}")

    def launch(
        self, edges: Edges, tensors: Sequence[Tensor], constants: Sequence[float]
    ) -> passes.Results:
        dense = list(tensors)
        for number, place, _ in self.rows:
            if place == "shared":
                dense[number] = with_dense_rows(dense[number].contiguous())
            else:
                dense[number] = with_dense_rows(dense[number], keep_broadcast=False)
        results = zip(self._passes(edges, dense, constants), self._result_types, strict=True)
        return [(converted(x, dtype, "a result"), argmax) for (x, argmax), dtype in results]


_program = lru_cache(maxsize=512)(_Program)


class _Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, program: _Program, edges: Edges, constants: Any, *tensors: Any
    ) -> tuple[Tensor, ...]:
        outs, argmaxes = zip(*program.launch(edges, tensors, constants), strict=True)
        wanted = zip(tensors, ctx.needs_input_grad[3:], strict=True)
        ctx.wanted = tuple([x.dtype if is_wanted else None for x, is_wanted in wanted])
        ctx.call = program.outputs, edges, constants
        kept, constant = _needs(program, ctx.wanted)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[outs[i] for i in constant])
        ctx.save_for_backward(*[x if i in kept else None for i, x in enumerate(tensors)], *argmaxes)
        return outs

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        (outputs, edges, constants), saved, count = ctx.call, ctx.saved_tensors, len(ctx.wanted)
        program = gradients(outputs, tuple([grad is not None for grad in grads]), ctx.wanted)
        upstream = [
            grad if grad is None or out.reducer != "mean" else grad / _divisors(edges, out, grad)
            for grad, out in zip(grads, outputs, strict=True)
        ]
        found: list[Tensor | None] = [None] * count
        if program.outputs:
            tensors = *saved[:count], *upstream, *saved[count:]
            parts = run(edges.graph, program.outputs, tensors, constants, edges.lookups)
            for number, part in zip(program.targets, parts, strict=True):
                found[number] = part if (total := found[number]) is None else total + part
        return None, None, None, *found


_apply = bare_apply(_Differentiated)


@lru_cache(maxsize=512)
def _needs(program: _Program, wanted: tuple[Any, ...]) -> tuple[set[int], list[int]]:
    """The tensors that the gradients read, and the outputs that have none."""
    outputs = program.outputs
    derived = gradients(outputs, (True,) * len(outputs), wanted).outputs
    leaves = [x for x in in_order(out.value for out in derived) if x.op in ("operand", *_ID_TYPES)]
    active = differentiable(program.nodes, [dtype is not None for dtype in wanted])
    constant = [i for i, out in enumerate(outputs) if out.value not in active]
    return {leaf.detail[0] for leaf in leaves}, constant


def _divisors(edges: Any, output: Output, grad: Tensor) -> Tensor:
    place = output.place
    adjacency, end = (edges.lookups[place], "v") if isinstance(place, int) else (edges.graph, place)
    return adjacency.cached(divisors, end, (-1, *[1] * (grad.dim() - 1)), computed_type(grad.dtype))
