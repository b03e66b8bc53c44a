"""Runs an edge program. Its derivatives are edge programs, so every order follows."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._backends import backend_for, cpu
from mpkernels._backends.contraction import FLOAT_TYPES, Shape, computed_type
from mpkernels._backends.cpu.programs import diagonal_blocks
from mpkernels._backends.expression import Place, in_order
from mpkernels._backends.program import Edges, Output
from mpkernels._errors import DGLError
from mpkernels._primitives.compute import REDUCERS, converted
from mpkernels._primitives.programs import passes
from mpkernels._primitives.programs.backward import Backward
from mpkernels._primitives.programs.composition import composed, promoted
from mpkernels._tensors import check_dense, is_readable, with_dense_rows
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
    unedited: tuple[int, ...] = (),
) -> list[Tensor]:
    """The outputs, computed in float32, or in float64 if an operand or output has that type.

    Tensors that no output reads may be ``None``. The caller promises to edit none of the outputs
    numbered ``unedited`` in place. The backward pass may then read one, and not compute it again,
    and one that is just an edge operand may share that tensor's memory.
    """
    if not is_eager():
        return composed(adjacency, outputs, tensors, constants, lookups)
    for found in lookups:
        if found.num_edges != adjacency.num_edges or found.device != adjacency.device:
            raise DGLError(f"A lookup needs an index on {adjacency.device} for each of the edges")
    dtypes = tuple([None if x is None else x.dtype for x in tensors])
    program = _program(adjacency.device, tuple(outputs), dtypes, unedited)
    blocks = adjacency.cached(diagonal_blocks) if program.suits_blocks else None
    edges = Edges(adjacency, lookups, blocks)
    are_readable = program.check(edges, tensors, constants)
    if program.has_empty_rows or not adjacency.num_edges:
        return composed(adjacency, outputs, tensors, constants, lookups)
    read: list[Any] = [None] * len(tensors)
    is_tracked = False
    for number, dtype in program.read_as.items():
        read[number] = x = converted(tensors[number], dtype, "an operand")
        are_readable &= x is tensors[number]
        is_tracked |= x.requires_grad
    if program.builtin:
        return [program.builtin(edges, read)]
    if is_tracked and torch.is_grad_enabled():
        return list(_apply((program, edges, tuple(constants), are_readable), *read))
    return [out for out, _ in program.launch(edges, read, constants, are_readable)]


class _Program:
    """All that follows from the outputs and the tensors' types."""

    def __init__(
        self,
        device: torch.device,
        outputs: tuple[Output, ...],
        dtypes: tuple[Any, ...],
        unedited: tuple[int, ...],
    ) -> None:
        for _, place, reducer, _ in outputs:
            if reducer not in (("sum",) if place in ("e", "shared") else REDUCERS):
                raise DGLError(f"An edge program has no reducer {reducer!r} for {place!r}")
        self.device, nodes = device, in_order(out.value for out in outputs)
        operands = [node.detail[0] for node in nodes if node.op == "operand"]
        result_type = promoted([dtypes[number] for number in operands])
        given = [out.dtype or result_type for out in outputs]
        computed = computed_type(promoted([result_type, *given]))
        native = (computed,) if computed is torch.float64 else FLOAT_TYPES

        self.outputs = tuple(out._replace(dtype=x) for out, x in zip(outputs, given, strict=True))
        self.read_as = {i: dtypes[i] if dtypes[i] in native else computed for i in operands}
        self.rows: list[tuple[int, Place, Shape]] = []
        for node in nodes:
            if node.op in _ID_TYPES:
                self.read_as[node.detail[0]] = _ID_TYPES[node.op]
            if node.op in ("operand", "is_argmax"):
                self.rows.append((node.detail[0], node.detail[1], node.shape))
            elif node.op == "uniform":
                self.rows.append((node.detail[0], "shared", ()))
        self.constants = max((x.detail[0] + 1 for x in nodes if x.op == "constant"), default=0)
        self.has_empty_rows = any(0 in node.shape for node in nodes)

        stored = [i for i in unedited if outputs[i].place == "e"]
        self.offered = [i for i in stored if given[i] is computed]
        self._passed_on = {
            i: value.detail[0]
            for i in stored
            if (value := outputs[i].value).op == "operand"
            and (value.detail[1], self.read_as[value.detail[0]]) == ("e", given[i])
        }
        self._made = [(i, dtype) for i, dtype in enumerate(given) if i not in self._passed_on]
        made = [self.outputs[i] for i, _ in self._made]
        read_as = tuple(self.read_as.get(i, computed) for i in range(len(dtypes)))
        self.builtin = len(outputs) == len(made) == 1 and passes.as_builtin(made[0], read_as)
        written = [x if x.dtype in native else x._replace(dtype=computed) for x in made]
        is_interpreted = backend_for(device) is cpu and not self.builtin
        self.suits_blocks = is_interpreted and passes.suits_blocks(written, computed)
        self._passes = cache(partial(passes.plan, device, written, read_as, computed))

    def check(self, edges: Edges, tensors: Sequence[Tensor], constants: Sequence[float]) -> bool:
        """Whether kernels can read the tensors as they stand.

        They trust sizes, which an assignment to ``.data`` may change even before backward.
        """
        are_readable = True
        for number, place, row in self.rows:
            tensor, shape = tensors[number], edges.shape(place, row)
            if not is_readable(tensor):
                check_dense(tensor, "An operand")
                are_readable = False
            if tensor.shape != shape or tensor.device != self.device:
                raise DGLError(
                    f"An edge program needs a tensor of shape {shape} on {self.device}, but got "
                    f"one of shape {tuple(tensor.shape)} on {tensor.device}"
                )
        if len(constants) < self.constants:
            raise DGLError(f"An edge program needs {self.constants} constants, not {constants}")
        return are_readable

    def launch(
        self,
        edges: Edges,
        tensors: Sequence[Tensor],
        constants: Sequence[float],
        are_readable: bool,
    ) -> passes.Results:
        results: list[Any] = [None] * len(self.outputs)
        for i, number in self._passed_on.items():
            results[i] = tensors[number], None
        if self._made:
            dense = tensors if are_readable else self._dense(tensors)
            made = self._passes(edges.blocks is not None)(edges, dense, constants)
            for (i, dtype), (x, argmax) in zip(self._made, made, strict=True):
                results[i] = converted(x, dtype, "a result"), argmax
        return results

    def _dense(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        dense = list(tensors)
        for number, place, _ in self.rows:
            if place == "shared":
                dense[number] = with_dense_rows(dense[number].contiguous())
            else:
                dense[number] = with_dense_rows(dense[number], keep_broadcast=False)
        return dense


_program = lru_cache(maxsize=512)(_Program)


class _Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: Any) -> tuple[Tensor, ...]:
        program, edges, constants, are_readable = call
        outs, argmaxes = zip(*program.launch(edges, tensors, constants, are_readable), strict=True)
        backward = _backward(program, ctx.needs_input_grad[1:])
        ctx.call = backward, edges, constants
        ctx.set_materialize_grads(False)
        if backward.constant:
            ctx.mark_non_differentiable(*[outs[i] for i in backward.constant])
        known = *tensors, *[None] * len(outs), *argmaxes, *outs
        ctx.save_for_backward(*[known[i] for i in backward.kept])
        return outs

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        backward, edges, constants = ctx.call
        return None, *backward(run, edges, constants, ctx.saved_tensors, grads)


_apply = bare_apply(_Differentiated)


@lru_cache(maxsize=512)
def _backward(program: _Program, needed: tuple[bool, ...]) -> Backward:
    wanted = tuple(program.read_as[i] if x else None for i, x in enumerate(needed))
    return Backward(program.outputs, wanted, program.offered)
