"""The ways into torch that no mode or subclass sees.

``autograd.Function.apply`` would drop a deferred tensor's gradient, TorchScript would find no
memory in it, and a checkpoint would count tensors that were saved for calls from before it. While
any function is being recorded, each of them first ends the recording of its own thread.
"""

import threading
from collections.abc import Callable
from typing import Any

import torch

from mpkernels import _torch
from mpkernels._fusion.deferred import Deferred, Recorder
from mpkernels._fusion.scope import RECORDERS

_LOCK = threading.Lock()
_ORIGINALS = [
    (owner, name, vars(owner)[name], why)
    for owner, name, why in [
        (torch.ScriptFunction, "__call__", "a TorchScript function"),
        (torch.autograd.graph.saved_tensors_hooks, "__enter__", "hooks for saved tensors"),
    ]
]


def _gated(original: Callable[..., Any], why: str) -> Callable[..., Any]:
    def gate(*args: Any, **kwargs: Any) -> Any:
        if (recorder := RECORDERS.get(threading.get_ident())) and not recorder.scope.is_computing:
            recorder.stop(why)
        for x in args:
            if isinstance(x, Deferred):  # It came from another thread.
                x._recorder.stop(why)
        return original(*args, **kwargs)

    return gate


def _apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
    return super(_torch.FunctionBase, cls).apply(*args, **kwargs)


_GATES = [(owner, name, _gated(original, why)) for owner, name, original, why in _ORIGINALS]
_APPLY: Any = classmethod(_gated(_apply, "an autograd.Function"))


def enter(recorder: Recorder) -> None:
    with _LOCK:
        if not RECORDERS:
            _torch.FunctionBase.apply = _APPLY
            for owner, name, gate in _GATES:
                setattr(owner, name, gate)
        RECORDERS[threading.get_ident()] = recorder


def leave() -> None:
    with _LOCK:
        RECORDERS.pop(threading.get_ident(), None)
        if not RECORDERS and "apply" in vars(_torch.FunctionBase):
            for owner, name, original, _ in _ORIGINALS:
                setattr(owner, name, original)
            del _torch.FunctionBase.apply
