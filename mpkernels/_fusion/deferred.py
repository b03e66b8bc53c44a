"""Deferred tensors, and the recorded calls that they stand for.

A deferred tensor has a shape and a type, but no memory. When anything needs its values, it becomes
a plain tensor in place, with its history. Kernels compute it, or else we *replay* the user's own
calls, as the plain path would have made them.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn, Protocol

import torch
from torch import Tensor

from mpkernels import _torch
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import Side
from mpkernels._deferring import Unstored
from mpkernels._errors import DGLError
from mpkernels._fusion.saved import storage_of
from mpkernels._fusion.scope import Scope
from mpkernels._fusion.templates import FLOATS, Template
from mpkernels._tensors import has_memory, is_cut_short, is_readable

_TYPES = (*FLOATS, torch.bool, torch.int32, torch.int64)
_SERIALS = itertools.count()


def getters(names: str) -> set[Any]:
    found = [getattr(Tensor, name) for name in names.split()]
    return {each if callable(each) else each.__get__ for each in found}


SIZES = getters("shape size numel nelement __len__")
METADATA = SIZES | getters(
    "dim ndim ndimension dtype device layout requires_grad is_cpu is_cuda is_meta is_nested "
    "is_sparse is_floating_point is_complex element_size itemsize"
)


def can_read(x: Tensor, scope: Scope) -> bool:
    """Whether a plain tensor can be an operand of an expression."""
    if type(x) not in (Tensor, torch.nn.Parameter) or x.dtype not in _TYPES:
        return False
    if x.device != scope.adjacency.device or storage_of(x) in scope.handed_out:
        return False
    if not is_readable(x) and (
        x.layout != torch.strided or x.is_nested or not has_memory(x) or is_cut_short(x)
    ):
        return False
    # A kernel would save it, which torch refuses.
    return x.numel() > 0 and not (x.is_inference() and torch.is_grad_enabled())


def _check_unedited(tensor: Tensor, edits: int) -> None:
    if _torch.count_edits(tensor) != edits:
        raise DGLError(
            "A tensor that fused work had read was edited by native code or by another thread "
            "before that work was done: edit a copy, or set MPKERNELS_FUSE=0"
        )


class Leaf:
    """A plain tensor that an expression reads: on a side of ``graph``, shared, or by a lookup."""

    __slots__ = ("_edits", "_tensor", "graph", "place", "requires_grad")
    depth = 0

    def __init__(
        self, tensor: Tensor, place: Side | str | Adjacency, graph: Adjacency | None = None
    ) -> None:
        self._tensor, self.requires_grad, self.graph = tensor, tensor.requires_grad, graph
        self.place: Any = place
        self._edits = _torch.count_edits(tensor)

    def read(self) -> Tensor:
        _check_unedited(self._tensor, self._edits)
        return self._tensor

    @property
    def storage(self) -> int | None:
        return storage_of(self._tensor)


class Delivery(partial[Tensor]):
    """The replay of a bucket's rows, which does not go by its operand: that is for all buckets."""


class Value:
    """One result of a recorded call. ``call`` replays it, from the tensors of ``operands``."""

    deferred: weakref.ref[Deferred] | None = None
    graph: Adjacency | None = None  # whose edges it is a reduction or a softmax over
    result: Any = None
    views = 0  # how many were taken of it
    piece: tuple[Value, int] | None = None  # of a call that has several results
    socket: Any = None  # see bypass.py

    def __init__(self, template: Template, operands: Sequence[Value | Leaf], call: Any) -> None:
        self.template, self.operands, self.call = template, operands, call
        depth, requires_grad, place = 0, False, "shared"
        for x in operands:
            depth, requires_grad = max(depth, x.depth), requires_grad or x.requires_grad
            if x.place != "shared":
                place = x.place if place in ("shared", x.place) else "e"
        self.serial = next(_SERIALS)
        self.depth: int = depth + 1
        self.place: Any = place
        self.requires_grad: bool = (
            requires_grad and template.layout.dtype in FLOATS and torch.is_grad_enabled()
        )

    def read(self) -> Tensor:
        """Its tensor, for a call that was recorded while it was deferred."""
        _check_unedited(self.replayed(), self._edits)
        return self.result

    @property
    def storage(self) -> int | None:
        return storage_of(self.result)

    def replayed(self) -> Any:
        if self.result is None and self.piece:
            self.become(self.piece[0].replayed()[self.piece[1]])
        elif self.result is None:
            given = [] if isinstance(self.call, Delivery) else [x.read() for x in self.operands]
            result = self.call(*given)
            self.become(result.view_as(result) if any(result is x for x in given) else result)
        return self.result

    def become(self, result: Any) -> None:
        """Takes a result that nothing else holds. A deferred tensor turns into it."""
        if (tensor := tensor_of(self)) is not None:
            result = _turn_into(tensor, result)
        self.result, self.operands, self.depth, self.place = result, (), 0, "e"
        self.call = self.deferred = self.piece = self.socket = None
        self._edits = _torch.count_edits(result) if isinstance(result, Tensor) else 0


def tensor_of(value: Value) -> Deferred | None:
    """Its deferred tensor, if anything still holds that."""
    return None if value.deferred is None else value.deferred()


def waiting_operands(value: Value) -> list[Value]:
    return [x for x in value.operands if isinstance(x, Value) and x.result is None]


def waiting(values: Iterable[Value]) -> list[Value]:
    """Those without a result, and all such that they need, in the order of their recording."""
    found, stack = set(), [value for value in values if value.result is None]
    while stack:
        if (value := stack.pop()) not in found:
            found.add(value)
            stack += waiting_operands(value)
    return sorted(found, key=lambda value: value.serial)


class Recorder(Protocol):
    scope: Scope

    def compute(self, values: Sequence[Value], why: str) -> None: ...

    def note_size(self) -> None: ...


class Deferred(Unstored):
    _value: Value
    _recorder: Recorder

    @staticmethod
    def of(value: Value, shape: Sequence[int], recorder: Recorder) -> Deferred:
        device, dtype = recorder.scope.adjacency.device, value.template.layout.dtype
        self = _torch.make_wrapper(
            Deferred, shape, dtype=dtype, device=device, requires_grad=value.requires_grad
        )
        _torch.forbid_data_ptr(self)
        self._value, self._recorder, value.deferred = value, recorder, weakref.ref(self)
        return self

    def as_subclass(self, cls: Any) -> Any:
        """torch's own asks neither a mode nor a subclass."""
        compute_deferred(self, "as_subclass")
        return self.as_subclass(cls)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """What the recording let through."""
        kwargs = kwargs or {}
        if func in METADATA or not compute_deferred([args, kwargs], func):
            with _torch.DisableTorchFunction():
                if func in SIZES and _counts_rows(func, *args, **kwargs):
                    args[0]._recorder.note_size()
                return func(*args, **kwargs)
        return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> NoReturn:
        """Only native code gets here, below autograd: it is too late to give it a history."""
        for x in deferred_in([args, kwargs]):
            x._recorder.scope.has_escaped = True
        raise RuntimeError("A deferred tensor has no memory, but native code was given one")


def _turn_into(x: Deferred, result: Any) -> Tensor:
    template, recorder = x._value.template, x._recorder
    del x._value, x._recorder
    try:
        _torch.swap_tensor_impl(x, result)
    except RuntimeError:  # A profiler that records shapes has a weak hold on each op's inputs.
        _torch.swap_tensor_impl(x, result := result.view_as(result))
    x.__class__, result.__class__ = Tensor, Deferred  # type: ignore[assignment]
    # A checkpoint may hold the old, empty tensor from C++. That now stands for a view of this.
    with _torch.DisableTorchFunction():
        view = Value(template, [Leaf(x, "e")], lambda x: x)
    result._value, result._recorder, view.deferred = view, recorder, weakref.ref(result)
    return x


def _counts_rows(func: Any, x: Deferred, dim: Any = None) -> bool:
    return not isinstance(dim, int) or dim % x.dim() < len(x._value.template.layout.axes)


def tensors_in(arg: Any) -> Iterator[Tensor]:
    if isinstance(arg, Tensor):
        yield arg
    elif isinstance(arg, list | tuple | dict):
        for each in arg.values() if isinstance(arg, dict) else arg:
            yield from tensors_in(each)


def deferred_in(arg: Any) -> list[Deferred]:
    return [x for x in tensors_in(arg) if isinstance(x, Deferred)]


def compute_deferred(arg: Any, cause: Any) -> bool:
    """Makes plain tensors of those in ``arg``, for a function or a reason. Were there any?"""
    found = deferred_in(arg)
    why = cause if isinstance(cause, str) or not found else name_of(cause)
    for recorder in dict.fromkeys([x._recorder for x in found]):
        own = [x._value for x in found if isinstance(x, Deferred) and x._recorder is recorder]
        recorder.compute(own, why)
    return bool(found)


def name_of(func: Any) -> str:
    """Or that of the attribute which it reads or sets."""
    name = getattr(func, "__name__", type(func).__name__)
    return getattr(func.__self__, "__name__", name) if name in ("__get__", "__set__") else name
