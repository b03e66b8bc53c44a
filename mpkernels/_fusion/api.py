"""``fuse``, and the same for each outermost module call of a program."""

import functools
import inspect
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

import torch
from torch import nn
from torch.autograd.graph import disable_saved_tensors_hooks
from torch.utils.module_tracker import ModuleTracker

from mpkernels import _torch
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._errors import DGLError, shown
from mpkernels._fusion.model import FusedCall
from mpkernels._fusion.report import new_call
from mpkernels._fusion.scope import NO_MEMORY, TOO_SMALL, obstacle
from mpkernels._graphs.graph import Graph

_Target = TypeVar("_Target", bound=Callable[..., Any])

_DEPTH, _BREADTH = 3, 16  # of the search for graphs among the arguments
_CALLS_UNWATCHED = 50
_THREAD = threading.local()
_TRACKER = ModuleTracker()  # torch's public way to know that a backward pass is running


def fuse(model: _Target) -> _Target:
    """Fuses the work on edges across the whole of a model's forward pass.

    A module is changed in place and returned. Its class, parameters and hooks stay, and its copies
    and pickles are fused too. For a function, this returns a fused one, so it is also a decorator.
    Results are plain tensors, with derivatives of any order.
    """
    if isinstance(model, nn.Module):
        if not isinstance(vars(model).get("forward"), _Fused):
            model.forward = _Fused(model.forward)
        return model
    if not callable(model) or isinstance(model, type):
        raise DGLError(f"fuse takes a module or a function, but got {shown(model)}")
    if not inspect.isfunction(model):
        return cast("_Target", _Fused(model))

    @functools.wraps(model)  # A function, so that it binds as a method and pickles by its name.
    def fused(*args: Any, **kwargs: Any) -> Any:
        return _call(model, model, args, kwargs)

    return cast("_Target", fused)


class _Fused:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _call(self, self.__wrapped__, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        """torch.export reads the name and the code of a module's ``forward``."""
        if name not in ("__name__", "__qualname__", "__code__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return fuse, (self.__wrapped__,)


def fuse_modules_if_asked() -> None:
    """``python -m mpkernels run --fuse`` asks through the environment, which children inherit."""
    if os.environ.get("MPKERNELS_FUSE") != "modules":
        return
    plain = nn.Module.__call__
    # These look into their module's results from native code.
    wrappers = nn.parallel.DistributedDataParallel, nn.DataParallel

    @functools.wraps(plain)
    def call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or isinstance(module, wrappers):
            return plain(module, *args, **kwargs)
        return _call(module, plain, (module, *args), kwargs)

    nn.Module.__call__ = call  # type: ignore[method-assign]


class _Idleness:
    """Watching costs microseconds for each torch call. A model that deferred nothing is spared it,
    on graphs no larger, but for a look now and then."""

    def __init__(self) -> None:
        self.owner: Callable[[], object] = lambda: None
        self.edges = self.calls_left = 0

    def spares(self, owner: object, edges: int) -> bool:
        self.calls_left -= 1
        return self.owner() is owner and 0 < edges <= self.edges and self.calls_left >= 0

    def note(self, owner: object, edges: int) -> None:
        self.owner, self.edges, self.calls_left = weakref.ref(owner), edges, _CALLS_UNWATCHED


@functools.lru_cache(maxsize=256)
def _idleness(owner_id: int, has_gradients: bool) -> _Idleness:
    return _Idleness()


def _call(owner: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if torch.compiler.is_compiling() or getattr(_THREAD, "is_inside", False):
        return function(*args, **kwargs)
    try:
        _THREAD.is_inside = True
        call = new_call((getattr(owner, "forward", function),))
        watcher, graphs = FusedCall(call), [*_graphs_in([args, kwargs], _DEPTH)]
        for graph in graphs:
            watcher.meet(graph)
        why = obstacle() or (TOO_SMALL if graphs and not watcher.graphs else _in_checkpoint())
        if why and call:
            call.stopped.append(why)
        edges, idleness = (
            max(watcher.graphs, default=0),
            _idleness(id(owner), torch.is_grad_enabled()),
        )
        if why or (not call and idleness.spares(owner, edges)):
            return function(*args, **kwargs)
        result = _watched(watcher, function, args, kwargs)
        idleness.note(owner, 0 if watcher.has_recorded else edges)
        return result
    finally:
        _THREAD.is_inside = False


def _in_checkpoint() -> str:
    """Both runs of a checkpoint must save and draw the same, and only one may be inside a call."""
    why = "a checkpoint, or hooks for saved tensors"
    is_in_function = not (_torch.is_forward_grad_enabled() or torch.is_inference_mode_enabled())
    try:
        with disable_saved_tensors_hooks(why):  # It refuses if there are any.
            return why if is_in_function or _TRACKER.is_bw else ""
    except RuntimeError:
        return why


def _watched(watcher: FusedCall, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        with watcher:
            result = function(*args, **kwargs)
    except BaseException as error:
        watcher.abandon()
        if isinstance(error, RuntimeError) and NO_MEMORY.search(str(error)):
            error.add_note(
                "Inside mpkernels.fuse, a deferred tensor was handed straight to native code. "
                "Call that code from an autograd.Function, or fuse only the modules around it."
            )
        raise
    watcher.finish(result)
    return result


def _graphs_in(arg: Any, depth: int) -> Iterator[Adjacency]:
    if isinstance(arg, Graph):
        yield from (relation.adjacency for relation in arg._relations)
    elif depth >= 0 and isinstance(arg, list | tuple | dict) and len(arg) <= _BREADTH:
        for each in arg.values() if isinstance(arg, Mapping) else arg:
            yield from _graphs_in(each, depth - 1)
