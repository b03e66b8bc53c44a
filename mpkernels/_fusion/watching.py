"""The torch mode that sees a function's calls, and the gates on the ways around it.

No mode or subclass sees those ways. ``autograd.Function.apply`` and ``torch.func`` would drop a
deferred tensor's gradient, TorchScript would find no memory in it, and a checkpoint would count
tensors that were saved for calls from before it. The gates stand only while something is watched.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.overrides import TorchFunctionMode

from mpkernels import _torch
from mpkernels._deferring import WATCHERS
from mpkernels._fusion.deferred import compute_deferred


class Watcher(TorchFunctionMode):
    is_open = False  # whether it records
    spans_calls = False  # whether messages may be passed while it watches

    def __enter__(self) -> Self:
        enter(self)
        self.is_open = True
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        self.close()

    def close(self) -> None:
        """Safe to repeat, since Ctrl-C can cut entering or leaving short."""
        self.is_open = False
        leave(self)
        if _torch.is_innermost_mode(self):
            super().__exit__(None, None, None)

    def takes_builtins(self) -> bool:
        return False

    @contextmanager
    def around_unseen(self, why: str, args: Any) -> Iterator[None]:
        """For code that may do anything to ``args``."""
        self.pause(why)
        yield

    def pause(self, why: str) -> None:
        """Computes all that is deferred, and records no more until it may ``resume``."""

    def resume(self) -> None:
        pass


def before_editing(tensors: list[Tensor], why: str) -> None:
    """For an edit of ours, which no mode sees."""
    for watcher in WATCHERS[threading.get_ident()]:
        watcher.before_editing(tensors, why)


def _watchers() -> list[Watcher]:
    """None while it is we who call torch."""
    return WATCHERS.get(threading.get_ident(), []) if _torch.has_live_modes() else []


def _around(original: Callable[..., Any], why: str) -> Callable[..., Any]:
    def gate(*args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            for watcher in _watchers():
                stack.enter_context(watcher.around_unseen(why, [args, kwargs]))
            compute_deferred([args, kwargs], why)  # They may be from another thread.
            return original(*args, **kwargs)

    return gate


def _pausing(original: Callable[..., Any], why: str) -> Callable[..., Any]:
    def gate(*args: Any) -> Any:
        for watcher in _watchers():
            watcher.pause(why)
        return original(*args)

    return gate


def _resuming(original: Callable[..., Any], why: str) -> Callable[..., Any]:
    def gate(*args: Any) -> Any:
        for watcher in _watchers():
            watcher.resume()
        return original(*args)

    return gate


def _apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
    return super(_torch.FunctionBase, cls).apply(*args, **kwargs)


_APPLY: Any = classmethod(_around(_apply, "an autograd.Function"))
_GATES = [
    (owner, name, vars(owner)[name], gated(vars(owner)[name], why))
    for owner, name, gated, why in [
        (torch.ScriptFunction, "__call__", _around, "a TorchScript function"),
        (torch.jit, "trace", _around, "a trace"),
        (torch.utils, "swap_tensors", _around, "swap_tensors"),
        (saved_tensors_hooks, "__enter__", _pausing, "hooks for saved tensors"),
        (saved_tensors_hooks, "__exit__", _resuming, ""),
        *[(*entry, _pausing, "torch.func") for entry in _torch.TRANSFORM_ENTRIES],
        *[(*entry, _resuming, "") for entry in _torch.TRANSFORM_EXITS],
    ]
]
_LOCK = threading.Lock()


def enter(watcher: Watcher) -> None:
    with _LOCK:
        if not WATCHERS:
            _torch.FunctionBase.apply = _APPLY
            for owner, name, _, gate in _GATES:
                setattr(owner, name, gate)
        thread = threading.get_ident()
        WATCHERS[thread] = [*WATCHERS.get(thread, []), watcher]


def leave(watcher: Watcher) -> None:
    with _LOCK:
        thread = threading.get_ident()
        if others := [each for each in WATCHERS.get(thread, []) if each is not watcher]:
            WATCHERS[thread] = others
        else:
            WATCHERS.pop(thread, None)
        if not WATCHERS and "apply" in vars(_torch.FunctionBase):
            for owner, name, original, _ in _GATES:
                setattr(owner, name, original)
            del _torch.FunctionBase.apply
