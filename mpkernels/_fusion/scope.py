"""One call that passes messages: whether to record its functions, and what they share."""

import math
import os
import re
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from mpkernels import _torch
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._deferring import WATCHERS
from mpkernels._fusion.report import Call, new_call, our_op, users_line
from mpkernels._fusion.saved import Saved
from mpkernels._fusion.templates import FLOATS
from mpkernels._graphs.lazy import row_models
from mpkernels._graphs.storage import Table
from mpkernels._tracing import is_eager, outside_transforms

THRESHOLD = 400_000
"""Recording pays from this *size* on: the edges, times the widest field's width and a little."""

_EDGE = 8  # What an edge costs on the plain path besides its row, in columns.
_MAILBOX = 4  # Buckets cost more, so a reducer pays at this part of the size,
_BUCKET = 16  # and to record one more bucket, it needs this part.

TOO_SMALL = "the graph is too small for recording to pay"
_NATIVE = "the function hands its tensors straight to native code"
NO_MEMORY = re.compile("Cannot access data pointer|its data is not allocated|deferred tensor has")
_UNRECORDABLE: set[Any] = set()


class Scope:
    def __init__(
        self,
        adjacency: Adjacency,
        functions: tuple[Any, ...],
        size: int,
        call: Call | None,
        saved: Saved | None = None,
        handed_out: Collection[int | None] = (),
    ) -> None:
        """Inside ``fuse``, scopes share what is ``saved``, and the storages that NumPy may edit."""
        self.saved, self.handed_out, self.outlasts_call = saved or Saved(), handed_out, bool(saved)
        self.adjacency, self._functions, self._size, self.call = adjacency, functions, size, call
        self.dtype: Any = None  # of all that is recorded
        self.has_escaped = False  # whether native code met a deferred tensor
        self._modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()

    def adopts(self, dtype: torch.dtype) -> bool:
        """Whether expressions have this type. The first float type that is tried is theirs."""
        if self.dtype is None and dtype in FLOATS:
            self.dtype = dtype
        return dtype is self.dtype

    def pays_for(self, buckets: int) -> bool:
        """Whether to record each of so many buckets. A CUDA graph cannot capture their numbers."""
        is_capturable = buckets == 1 or self.adjacency.device.type == "cpu"
        return is_capturable and self._size * _BUCKET >= THRESHOLD * buckets

    def gives_up_after(self, error: Exception) -> bool:
        """Whether native code met a deferred tensor. The functions are then not recorded again."""
        if not (self.has_escaped or _torch.is_dynamos(error) or NO_MEMORY.search(str(error))):
            return False
        _UNRECORDABLE.update(_code_of(func) for func in self._functions if callable(func))
        self.note_stop(_NATIVE)
        return True

    def is_in_own_modes(self) -> bool:
        """Only then is anything recorded, so that all expressions have the same modes."""
        return (
            self._modes == (torch.is_grad_enabled(), torch.is_inference_mode_enabled())
            and not torch.is_autocast_enabled(self.adjacency.device.type)
            and is_eager()
        )

    def own_modes(self) -> AbstractContextManager[object]:
        """In which to compute what was recorded, unwatched. Ctrl-C cannot cut a native guard."""
        self.has_escaped |= _torch.in_transform()  # It may have wrapped a deferred tensor.
        return _torch.DisableTorchFunction() if self.is_in_own_modes() else self._restored_modes()

    @contextmanager
    def _restored_modes(self) -> Iterator[None]:
        with (
            _torch.DisableTorchFunction(),
            torch.inference_mode(self._modes[1]),
            torch.set_grad_enabled(self._modes[0]),
            torch.autocast(self.adjacency.device.type, enabled=False),
            outside_transforms(),
        ):
            yield

    def note_fused(self, *what: str) -> None:
        if self.call:
            self.call.fused += what

    def note_stop(self, why: str) -> None:
        if self.call:
            if why == "untyped_storage":  # Our own calls begin by checking their tensors' memory.
                why = our_op() or why
            self.call.stopped.append("{}, at {}:{}".format(why, *users_line()))


def _code_of(func: Any) -> Any:
    """What the closures and methods that one ``def`` makes have in common."""
    func = getattr(func, "func", func)
    return getattr(func, "__code__", type(func))


def scope_for(
    adjacency: Adjacency, tables: Sequence[Table], functions: tuple[Any, ...], has_mailbox: bool
) -> Scope | None:
    """``None`` if these functions should take the plain path."""
    if torch.compiler.is_dynamo_compiling():
        return None
    call, size = new_call(functions), _size(adjacency, tables, has_mailbox) if is_eager() else None
    if size == 0:
        why = TOO_SMALL
    elif not (why := _obstacle(adjacency, functions)) and size:
        return Scope(adjacency, functions, size, call)
    if call:
        call.stopped.append(why)
    return None


def _size(adjacency: Adjacency, tables: Sequence[Table], has_mailbox: bool) -> int:
    """0 if recording would not pay."""
    edges = adjacency.num_edges
    if not pays(edges, math.inf):  # no need to look at the fields
        return 0
    fields = [x for table in tables for x in row_models(table).values() if torch.is_tensor(x)]
    width = max([math.prod(x.shape[1:]) for x in fields if not x.is_nested], default=1)
    size = edges * (width + _EDGE)
    return size if size * (_MAILBOX if has_mailbox else 1) >= THRESHOLD else 0


def pays(edges: int, width: float) -> bool:
    return edges >= max(THRESHOLD >> 10, 2) and edges * (width + _EDGE) >= THRESHOLD


def outnumber(rows: int, edges: int) -> bool:
    """Whether work on all the nodes, or on a whole table, costs more than gathering from it."""
    return rows > 2 * edges + 1000


def obstacle() -> str:
    """Why nothing can be recorded now, if so."""
    if os.environ.get("MPKERNELS_FUSE") == "0":
        return "MPKERNELS_FUSE=0"
    if not _torch.can_fuse:
        return f"torch {torch.__version__} lacks a name that recording needs"
    watchers = WATCHERS.get(threading.get_ident(), [])
    is_in_function = not all(watcher.spans_calls for watcher in watchers)
    if not is_eager() or is_in_function or _torch.has_function_modes(besides=watchers):
        return "a tracer, a transform or another mode is watching"
    return ""


def _obstacle(adjacency: Adjacency, functions: tuple[Any, ...]) -> str:
    if why := obstacle():
        return why
    if torch.is_autocast_enabled(adjacency.device.type):
        return "autocast is on"
    if outnumber(max(adjacency.num_src, adjacency.num_dst), adjacency.num_edges):
        return "the nodes far outnumber the edges"
    if _UNRECORDABLE and any(_code_of(func) in _UNRECORDABLE for func in functions):
        return _NATIVE
    return ""
