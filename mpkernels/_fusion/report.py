"""``explain``: what was fused in each call, and what stood in the way."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

_LIBRARIES = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.dirname(torch.__file__) + os.sep,
)
_GO_BETWEENS = os.path.dirname(__file__) + os.sep, _LIBRARIES[1]
_LAYERS = _LIBRARIES[0] + "nn" + os.sep
_REPORTS: ContextVar[tuple["Report", ...]] = ContextVar("reports", default=())


@dataclass
class Call:
    """One pass of messages along one edge type, or one call of what ``fuse`` gave."""

    file: str
    line: int
    functions: list[str]
    fused: list[str] = field(default_factory=list)
    stopped: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"{self.file}:{self.line}: {', '.join(self.functions)}"]
        lines += [f"  fused: {what}" for what in dict.fromkeys(self.fused)]
        lines += [f"  stopped: {why}" for why in dict.fromkeys(self.stopped)]
        return "\n".join(lines)


@dataclass
class Report:
    calls: list[Call] = field(default_factory=list)

    def __str__(self) -> str:
        counts = Counter(map(str, self.calls))
        texts = [
            text.replace("\n", f" ({count} times)\n", 1) if count > 1 else text
            for text, count in counts.items()
        ]
        return "\n".join(texts) or "No message or reduce function written in Python ran."


@contextmanager
def explain() -> Iterator[Report]:
    """Reports how the message and reduce functions that run inside a ``with`` block are fused.

    Print the report, or read its ``calls``. Each has the ``file`` and ``line`` that passed the
    messages, the ``functions``, what was ``fused``, and what ``stopped`` more from being fused.
    """
    report = Report()
    token = _REPORTS.set((*_REPORTS.get(), report))
    try:
        yield report
    finally:
        _REPORTS.reset(token)


def new_call(functions: tuple[Any, ...]) -> Call | None:
    """``None`` unless someone is asking."""
    if not (reports := _REPORTS.get()):
        return None
    call = Call(*users_line(), [getattr(f, "__qualname__", None) or repr(f) for f in functions])
    for report in reports:
        report.calls.append(call)
    return call


def users_line() -> tuple[str, int]:
    frame, _ = _users_frame()
    return frame.f_code.co_filename, frame.f_lineno


def our_op() -> str | None:
    """The name of the op or the method of ours that the user is calling, if any."""
    _, callee = _users_frame()
    is_op = callee.f_globals["__name__"].startswith(("mpkernels.ops", "mpkernels._passing"))
    return callee.f_code.co_name if is_op else None


def is_our_call() -> bool:
    """Whether the call that a watcher sees comes from inside mpkernels. Layers count as users."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(_GO_BETWEENS):
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else ""
    return file.startswith(_LIBRARIES[0]) and not file.startswith(_LAYERS)


def _users_frame() -> tuple[FrameType, FrameType]:
    """The innermost one outside mpkernels and torch, and the one that it called."""
    frame = callee = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame, callee = frame.f_back, frame
    return frame, callee
