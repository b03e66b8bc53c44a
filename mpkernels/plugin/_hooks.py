"""Patches DGL below its public functions, so that names imported earlier are affected too."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any

from mpkernels._conversion.real_dgl import import_real_dgl
from mpkernels._errors import DGLError
from mpkernels.plugin import _kernels, _structure

_RELEASES = ("1.1.", "2.0.", "2.1.")
_patches = ExitStack()


def enable() -> None:
    """From now on, DGL's builtins run on our kernels, in this process and in its forks."""
    dgl = import_real_dgl()
    if not dgl.__version__.startswith(_RELEASES):
        raise DGLError(f"the plugin knows DGL 1.1 to 2.1, but this is DGL {dgl.__version__}")
    disable()
    spmm, sddmm = sys.modules["dgl.ops.spmm"], sys.modules["dgl.ops.sddmm"]
    softmax = sys.modules["dgl.ops.edge_softmax"]
    index = dgl.heterograph_index.HeteroGraphIndex
    hooks: list[tuple[object, str, Callable[..., object]]] = [
        (spmm, "gspmm_internal", _kernels.gspmm),
        (spmm, "gspmm_internal_hetero", _kernels.gspmm_hetero),
        (sddmm, "gsddmm_internal", _kernels.gsddmm),
        (sddmm, "gsddmm_internal_hetero", _kernels.gsddmm_hetero),
        (softmax, "edge_softmax_internal", _kernels.edge_softmax),
        (softmax, "edge_softmax_hetero_internal", _kernels.edge_softmax_hetero),
        (dgl.core, "message_passing", partial(_kernels.update_all, dgl, dgl.core.message_passing)),
        (index, "get_relation_graph", partial(_structure.one_relation, index.get_relation_graph)),
    ]
    for owner, name, hook in hooks:
        original = getattr(owner, name)
        _patches.callback(setattr, owner, name, original)
        setattr(owner, name, wraps(original)(_raising(dgl.DGLError, hook)))


def disable() -> None:
    """Gives DGL its own kernels back."""
    _patches.close()


def _raising(their_error: type[Exception], hook: Callable[..., object]) -> Callable[..., object]:
    """Programs written for DGL catch DGL's ``DGLError``, not ours."""

    def call(*args: Any, **kwargs: Any) -> object:
        try:
            return hook(*args, **kwargs)
        except DGLError as error:
            raise their_error(str(error)) from error

    return call
