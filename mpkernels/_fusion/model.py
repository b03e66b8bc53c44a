"""Watches a whole call of ``fuse``, in which builtins, ops and ``x[src]`` are deferred too.

There is a recording for each number of edges, type and gradient mode. What one of them has
deferred is computed before another reads it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mpkernels import _torch
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._fusion import calls, sources
from mpkernels._fusion.deferred import (
    METADATA,
    Deferred,
    Value,
    compute_deferred,
    name_of,
    tensors_in,
)
from mpkernels._fusion.recording import RECORDED, Recording
from mpkernels._fusion.report import Call, is_our_call
from mpkernels._fusion.saved import Saved, storage_of
from mpkernels._fusion.scope import Scope, outnumber, pays
from mpkernels._fusion.templates import FLOATS
from mpkernels._fusion.terms import Unknown, require
from mpkernels._fusion.watching import Watcher
from mpkernels._primitives.compute import Operand, compute
from mpkernels._primitives.softmax import softmax
from mpkernels._tracing import is_eager

_MULTIPLY_ADDS = 32  # that take as long as an elementwise step on one number
_KEPT = 32  # graphs, and idle recordings: a call may be a loop over many batches
_KNOWN_TYPES = (Tensor, torch.nn.Parameter, Deferred)


class _Part(Recording):
    """One of the recordings. It is never entered: the whole call's watcher serves them all."""

    def __init__(self, scope: Scope, whole: "FusedCall") -> None:
        super().__init__(scope)
        self._whole, self.is_open = whole, True

    def graphs(self) -> list[Adjacency]:
        return self._whole.graphs.get(self.scope.adjacency.num_edges, [])


class FusedCall(Watcher):
    spans_calls = True

    def __init__(self, call: Call | None) -> None:
        self.graphs: dict[int, list[Adjacency]] = {}  # by their number of edges
        self._met: list[Adjacency] = []
        self._call, self._saved, self._pauses = call, Saved(), 0
        self._handed_out: set[int | None] = set()
        self._parts: dict[Any, _Part] = {}
        self._widest: dict[int, int] = {}
        self.has_recorded = False

    def meet(self, graph: Adjacency) -> None:
        """From now on, tensors with a row for each of its edges are taken for those."""
        if graph not in self._met and pays(graph.num_edges, math.inf) and not _is_sparse(graph):
            self._met.append(graph)
            self.graphs.setdefault(graph.num_edges, []).append(graph)
            if len(self._met) > _KEPT:
                edges = self._met.pop(0).num_edges
                self.graphs[edges].pop(0)
                self.graphs = {edges: known for edges, known in self.graphs.items() if known}

    def finish(self, result: Any = None) -> None:
        """What the user can still reach becomes plain, and the rest is never computed."""
        try:
            with _torch.DisableTorchFunction():
                compute_deferred(result, "")  # first, so that no gradient passes through the rest
                for part in self._parts.values():
                    part.compute(part.reachable(), "")
                self._saved.release()
        finally:
            self._parts.clear()
            self.graphs.clear()
            self._met.clear()

    def abandon(self) -> None:
        """After an error, which may be a checkpoint's that would count what is saved from here."""
        self.close()
        with suppress(Exception), self._saved.boxing([]):
            self.finish()

    def _part(self, graph: Adjacency, dtype: torch.dtype) -> _Part:
        self.has_recorded = True
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        if (key := (graph.num_edges, graph.device, dtype, modes)) not in self._parts:
            if len(self._parts) >= _KEPT:
                self._parts = {key: part for key, part in self._parts.items() if part.reachable()}
            scope = Scope(graph, (), 0, self._call, self._saved, self._handed_out)
            scope.adopts(dtype)
            self._parts[key] = _Part(scope, self)
        require(self._parts[key].scope.is_in_own_modes())
        return self._parts[key]

    # torch's calls.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling() or func in METADATA:
            return func(*args, **kwargs)
        if func in RECORDED and self.is_open and not self._pauses:
            try:
                with _torch.DisableTorchFunction():
                    if part := self._part_for(func, args, kwargs, Deferred in types):
                        return part.record(func, args, kwargs)
            except Unknown:
                pass
        if kwargs or not calls.is_harmless(func):
            self._before_running(func, args, kwargs)
        return func(*args, **kwargs)

    def _part_for(self, func: Any, args: Any, kwargs: Any, has_deferred: bool) -> _Part | None:
        if has_deferred:
            for x in tensors_in([args, kwargs]):
                if isinstance(x, Deferred) and x._recorder in self._parts.values():
                    return x._recorder  # type: ignore[return-value]
            return None
        if not self.graphs or not args:
            return None
        if func in calls.LOOKUPS and len(args) + len(kwargs) > 1:
            table, index = calls.table_and_index(func, args, kwargs)
            if index is not None and index.dim() == 1 and table.dtype in FLOATS:
                is_worth = len(index) in self.graphs and self._pays(len(index), _width(table))
                return self._part_for_plain(len(index), table.dtype) if is_worth else None
        for x in args[0] if type(args[0]) in (list, tuple) else args:
            is_rows = type(x) is Tensor and x.dtype in FLOATS and not x.is_nested and x.dim()
            if is_rows and (edges := x.shape[0]) in self.graphs:
                outputs = getattr(args[1], "shape", ())[:1] if func is F.linear and args[1:] else ()
                is_worth = (self._pays if outputs else pays)(edges, max([_width(x), *outputs]))
                return self._part_for_plain(edges, x.dtype) if is_worth else None
        return None

    def _part_for_plain(self, edges: int, dtype: torch.dtype) -> _Part | None:
        return None if is_our_call() else self._part(self.graphs[edges][-1], dtype)

    def _pays(self, edges: int, width: int) -> bool:
        """For a gather or a Linear. Products tend to follow, and narrow rows join wide ones."""
        self._widest[edges] = widest = max(self._widest.get(edges, 0), width)
        return pays(edges, widest + widest**2 / _MULTIPLY_ADDS)

    # Edits, and code that we cannot see into.

    def _before_running(self, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if calls.is_blind(func) or func in calls.ALIASES:
            compute_deferred([args, kwargs], func)
        if func in calls.ALIASES:
            with _torch.DisableTorchFunction():
                self._saved.aliased.update(map(storage_of, tensors_in([args, kwargs])))
        elif func in calls.BACKWARD:  # It frees the history of what was kept.
            compute_deferred([args, kwargs], func)
            for part in self._parts.values():
                part.repeats.forget()
        elif not calls.hands_out_memory(func):
            self.before_editing(calls.edited(func, args, kwargs), name_of(func))
        elif not is_our_call():
            self.before_editing(tensors := [*tensors_in([args, kwargs])], name_of(func))
            if not calls.is_op(func):
                self._handed_out.update(map(storage_of, tensors))

    def before_editing(self, tensors: list[Tensor], why: str) -> None:
        if tensors and self._parts:
            with _torch.DisableTorchFunction():
                compute_deferred(tensors, why)
                storages = set(map(storage_of, tensors))
                for part in self._parts.values():
                    part.stop_reading(storages, why)
                self._saved.before_editing(storages)

    @contextmanager
    def around_unseen(self, why: str, args: Any) -> Iterator[None]:
        self.before_editing([*tensors_in(args)], why)
        with self.paused():
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Edits are still seen."""
        self._pauses += 1
        try:
            yield
        finally:
            self.resume()

    def pause(self, why: str) -> None:
        for part in self._parts.values():
            part.compute_all(why)
            part.repeats.forget()
        self._pauses += 1

    def resume(self) -> None:
        self._pauses = max(self._pauses - 1, 0)

    # Our own kernels.

    def takes_builtins(self) -> bool:
        is_watching = _torch.is_innermost_mode(self) and _torch.has_live_modes()
        return self.is_open and not self._pauses and is_watching and is_eager()

    def contraction(
        self, graph: Adjacency, op: str, reducer: str | None, *operands: Operand
    ) -> Tensor:
        """``compute``, deferred if that may gain anything."""
        tensors = [x for _, x, _ in operands]
        if any(type(x) not in _KNOWN_TYPES for x in tensors):
            with self.paused():
                return compute(graph, op, reducer, *operands)
        with _torch.DisableTorchFunction():
            compute_deferred([x for side, x, _ in operands if side != "e"], "its use on nodes")
            with suppress(Unknown):
                return self._contraction(graph, op, reducer, operands)
            compute_deferred(tensors, "a builtin that is not recorded")
            return compute(graph, op, reducer, *operands)

    def _contraction(self, graph: Adjacency, op: str, reducer: str | None, operands: Any) -> Tensor:
        dtype = operands[0][1].dtype
        require(dtype in FLOATS and not _is_sparse(graph))
        if not any(isinstance(x, Deferred) for _, x, _ in operands):
            require(not reducer)
            require(self._pays(graph.num_edges, max(_width(x) for _, x, _ in operands)))
        part = self._part(graph, dtype)
        value = sources.builtin(part.scope, graph, op, *operands, read=part.read)
        return part.defer(sources.reduction(graph, value, reducer) if reducer else value)

    def softmax(self, graph: Adjacency, scores: Tensor, name: str) -> Tensor:
        if isinstance(scores, Deferred) and scores.dtype in FLOATS:
            with _torch.DisableTorchFunction(), suppress(Unknown):
                part = self._part(graph, scores.dtype)
                if isinstance(value := part.read(graph, ("e", scores, name)), Value):
                    return part.defer(sources.normalised(graph, value))
        with self.paused():
            return softmax(graph, scores, name)


def _width(x: Tensor) -> int:
    require(not x.is_nested)
    return math.prod(x.shape[1:])


def _is_sparse(graph: Adjacency) -> bool:
    return outnumber(max(graph.num_src, graph.num_dst), graph.num_edges)
