"""What the graph and the kernels must know of fusing, which is built on top of them."""

from threading import get_ident
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling

WATCHERS: dict[int, list[Any]] = {}
"""For each thread that is inside a recorded call, what watches it. The innermost is last."""


class Unstored(Tensor):
    """A tensor without values so far. A look at its memory would compute them."""


def fused_call() -> Any:
    """The call of ``fuse`` that this thread is in, if that could defer work now."""
    if is_dynamo_compiling() or not WATCHERS:
        return None
    watchers = WATCHERS.get(get_ident())
    return watchers[-1] if watchers and watchers[-1].takes_builtins() else None
