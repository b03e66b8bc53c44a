"""What a known call gives, found once for each spelling and each layout of its operands.

The translation gives the expression. The user's own call, on samples of two or three rows, gives
the type and the strides, and confirms the shape. If it raises, so will the real one.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mpkernels._backends.contraction import Shape
from mpkernels._backends.expression import Expr, in_order
from mpkernels._fusion.expressions import slot, transformed
from mpkernels._fusion.terms import Axes, Term, Unknown, require
from mpkernels._fusion.translations import COMPARISONS, TAKERS, TRANSLATIONS
from mpkernels._fusion.views import SAMPLE_LEADS, full_shape

FLOATS = (torch.float32, torch.float64)
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
_SETTINGS = (type(None), type(...), str, torch.dtype)


class Layout(NamedTuple):
    """All that a call can depend on, of a tensor with any number of rows."""

    axes: Axes
    row: Shape
    dtype: torch.dtype
    strides: Shape | None = None  # those of a sample, unless it is contiguous

    def sample(self) -> Tensor:
        shape = full_shape(SAMPLE_LEADS, self.axes, self.row)
        if self.strides is None:
            return torch.ones(shape, dtype=self.dtype, device="cpu")
        return torch.empty_strided(shape, self.strides, dtype=self.dtype, device="cpu").fill_(1)


class Template(NamedTuple):
    """One result of a call. The slots of ``expr`` are its tensors, and then ``numbers``."""

    expr: Expr | None  # None if only torch can compute it
    layout: Layout
    numbers: tuple[float, ...] = ()
    is_view: bool = False


class Outcome(NamedTuple):
    templates: tuple[Template, ...]  # none if the call gives back its first operand
    container: Any  # the type of the sequence that holds the results, if any
    dtype: torch.dtype | None  # the one float type that the call reads or gives


def layout_of(x: Tensor, axes: Axes) -> Layout:
    row = tuple(x.shape)[len(axes) :]
    if x.is_contiguous():
        return Layout(axes, row, x.dtype)
    order = sorted(range(x.dim()), key=lambda dim: -x.stride()[dim])
    sample = torch.empty_permuted(full_shape(SAMPLE_LEADS, axes, row), order, device="meta")
    return Layout(axes, row, x.dtype, sample.stride())


def frozen(arg: Any, layout: Callable[[Tensor], Layout]) -> Any:
    """Arguments as a key, which tells 1 from 1.0 and ``True``."""
    kind = type(arg)
    if kind is int or kind is bool:
        return kind, arg
    if kind in (tuple, list, torch.Size):
        return list if kind is list else tuple, *map(frozen, arg, repeat(layout))
    if isinstance(arg, Tensor):
        return layout(arg)
    if isinstance(arg, float):
        return float, arg.hex()
    if kind in _SETTINGS:
        return arg
    if kind is slice:
        return slice, *[frozen(each, layout) for each in (arg.start, arg.stop, arg.step)]
    if isinstance(arg, np.number):
        return frozen(arg.item(), layout)
    raise Unknown


def _thawed(key: Any, tensor: Callable[[Layout], Any]) -> Any:
    if isinstance(key, Layout):
        return tensor(key)
    if not isinstance(key, tuple):
        return key
    kind, *parts = key
    if kind in (int, bool, float):
        return float.fromhex(parts[0]) if kind is float else parts[0]
    parts = [_thawed(part, tensor) for part in parts]
    return slice(*parts) if kind is slice else kind(parts)


def _call(func: Any, names: Sequence[str], args: Sequence[Any]) -> Any:
    count = len(args) - len(names)
    return func(*args[:count], **dict(zip(names, args[count:], strict=True)))


def called(func: Any, key: Any, names: Sequence[str], *tensors: Tensor) -> Any:
    """The call that was frozen, on these tensors."""
    remaining = iter(tensors)
    return _call(func, names, _thawed(key, lambda _: next(remaining)))


@lru_cache(maxsize=4096)
def outcome(func: Any, key: Any, names: tuple[str, ...], default_dtype: Any) -> Outcome | None:
    """For frozen arguments, the last of which have these names. ``None`` if it is unknown."""
    try:
        return _outcome(func, key, names)
    except Exception:  # The real call will raise it, if it is the user's error.
        return None


def _outcome(func: Any, key: Any, names: tuple[str, ...]) -> Outcome:
    layouts: list[Layout] = []
    samples: list[Tensor] = []

    def term(layout: Layout) -> Term:
        require(layout.axes not in TAKERS or func in TAKERS[layout.axes])
        layouts.append(layout)
        return Term(slot(len(layouts) - 1, layout.row), layout.axes)

    def sample(layout: Layout) -> Tensor:
        samples.append(layout.sample())
        return samples[-1]

    own_names = [_NUMPY_NAMES.get(name, name) for name in names]
    terms = _call(TRANSLATIONS[func], own_names, _thawed(key, term))
    with torch.inference_mode(False):  # There, a view would not know its base.
        results = _call(func, names, _thawed(key, sample))
    if results is samples[0]:
        return Outcome((), None, None)
    container = None if isinstance(results, Tensor) else type(results)
    if container is None:
        terms, results = [terms], [results]

    templates = []
    for each, result in zip(terms, results, strict=True):
        axes, row = (each or terms[0]).axes, (each or terms[0]).row
        require(axes and result.numel() and result.shape == full_shape(SAMPLE_LEADS, axes, row))
        is_view = result.untyped_storage().data_ptr() == samples[0].untyped_storage().data_ptr()
        is_truth = func in COMPARISONS and all(_is_exact(x.dtype) for x in layouts)
        require(result.dtype in FLOATS or is_view or is_truth or not each)
        strides = None if result.is_contiguous() else result.stride()
        expr, numbers = _with_slots_for_numbers(each.expr, len(layouts)) if each else (None, ())
        templates.append(Template(expr, Layout(axes, row, result.dtype, strides), numbers, is_view))
    # A single number takes the type of the rest.
    used = [x for x in layouts if x.axes or x.row] + [templates[0].layout]
    floats = {x.dtype for x in used if x.dtype in FLOATS}
    require(len(floats) < 2)
    return Outcome(tuple(templates), container, floats.pop() if floats else None)


def _is_exact(dtype: torch.dtype) -> bool:
    """Whether floats hold all its values: programs compute in nothing else."""
    return dtype in FLOATS or dtype is torch.bool


def _with_slots_for_numbers(expr: Expr, first: int) -> tuple[Expr, tuple[float, ...]]:
    numbers = [node for node in in_order([expr]) if node.op == "number"]
    slots = {node: slot(i, ()) for i, node in enumerate(numbers, first)}
    (expr,) = transformed([expr], slots.get)
    return expr, tuple(float(node.detail[0]) for node in numbers)
