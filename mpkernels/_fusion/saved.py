"""Copy on write, for the tensors that fused steps save for the backward pass.

A kernel saves its operands, where the plain path would have saved gathered copies, or nothing. So
the user may edit them. They are copied before an edit that we see, and when we stop watching, if
the user can still reach them.
"""

import operator
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._torch import base_of, count_edits


def storage_of(x: Tensor) -> int | None:
    try:
        return x.untyped_storage().data_ptr()
    except RuntimeError:  # sparse, or without memory
        return None


class _Box:
    __slots__ = ("__weakref__", "_edits", "_tensor")

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self._edits = tensor.detach(), count_edits(tensor)

    def opened(self) -> Tensor:
        if count_edits(self._tensor) != self._edits:
            raise DGLError(
                "A tensor that fused work needs for its backward pass was edited in place, in a "
                "way that fusing cannot see: edit a copy, or set MPKERNELS_FUSE=0"
            )
        return self._tensor

    def copy(self, copies: dict[Any, Tensor]) -> None:
        """Boxes of one tensor share its copy."""
        if count_edits(x := self._tensor) == self._edits:
            if (key := (x.data_ptr(), x.dtype, x.shape, x.stride())) not in copies:
                with torch.inference_mode(False):
                    copies[key] = x.clone()
            self._tensor, self._edits = copies[key], count_edits(copies[key])


def _again(compute: Callable[..., Tensor], boxes: Iterable[Any], *layout: Any) -> Tensor:
    with torch.no_grad():
        return compute(*[opened() for opened in boxes]).as_strided(*layout)


class Saved:
    def __init__(self) -> None:
        self._boxes: defaultdict[int | None, list[weakref.ref[_Box]]] = defaultdict(list)
        self._editable: list[weakref.ref[Tensor]] = []
        self.aliased: set[int | None] = set()  # The user may hold these by another tensor.
        self._recipes: dict[int | None, Any] = {}

    @contextmanager
    def boxing(self, editable: Iterable[Tensor]) -> Iterator[None]:
        """Takes what is saved inside a ``with`` block."""
        self._editable += [weakref.ref(base_of(x)) for x in editable]
        try:
            with torch.autograd.graph.saved_tensors_hooks(self._box, operator.call):
                yield
        finally:
            self._recipes.clear()

    def _box(self, tensor: Tensor) -> Callable[[], Tensor]:
        if tensor.numel() and not any(tensor.stride()):  # One number is cheaper to copy at once.
            return tensor.detach().as_strided((), ()).clone().expand(tensor.shape).detach
        result, *recipe = self._recipes.get(storage_of(tensor), (lambda: None,))
        if result() is not None:
            return partial(_again, *recipe, tensor.shape, tensor.stride(), tensor.storage_offset())
        box = _Box(tensor)
        self._boxes[storage_of(tensor)].append(weakref.ref(box))
        return box.opened

    def recomputes(self, result: Tensor, compute: Callable[..., Tensor], *inputs: Tensor) -> None:
        """If ``result`` gets saved, it is computed again instead, from inputs that are saved."""
        self._recipes[storage_of(result)] = weakref.ref(result), compute, [*map(self._box, inputs)]

    def before_editing(self, storages: Iterable[int | None]) -> None:
        for storage in storages:
            copies: dict[Any, Tensor] = {}
            for reference in self._boxes.pop(storage, ()):
                if box := reference():
                    box.copy(copies)

    def release(self) -> None:
        held = {storage_of(x) for ref in self._editable if (x := ref()) is not None}
        self.before_editing(held | self.aliased)
        self._boxes.clear()
        self._editable.clear()
