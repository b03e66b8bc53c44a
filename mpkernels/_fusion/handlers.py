"""The recorded calls that need more than their operands' layouts: sizes, seeds, ids, statistics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._fusion import calls, norms, sources, views, watching
from mpkernels._fusion.deferred import Deferred, Leaf, can_read, compute_deferred, tensors_in
from mpkernels._fusion.scope import outnumber
from mpkernels._fusion.templates import FLOATS
from mpkernels._fusion.terms import Unknown, require
from mpkernels._fusion.translations import TRANSLATIONS

if TYPE_CHECKING:
    from mpkernels._fusion.recording import Recording


def _resize(recording: Recording, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    x, simpler = args[0], calls.RESIZES[func]
    require(recording.own_value(x) and not kwargs)
    sizes = calls.sizes_in(args[1:])
    axes, row = views.resized(
        simpler, x._value.template.layout.axes, tuple(x.shape), sizes, recording.leads
    )
    if axes == "nd" or sizes[0] != (1 if simpler is views.repeat else -1):
        recording.note_size()
    if simpler in (views.expand, views.repeat) and x.shape[1:2] == (1,):
        recording.note_size()  # The size that it gets may be a degree.
    return recording.known(simpler, (x, axes, row), {}, lambda x: func(x, sizes))


def _resize_as(recording: Recording, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    require(len(args) == 2 and isinstance(args[1], Tensor))
    recording.note_size()
    call = calls.RESIZES_AS[func], (args[0], args[1].shape), kwargs
    if isinstance(args[0], Deferred):
        return _resize(recording, *call)
    return calls.plainly(*call)


def _convert(recording: Recording, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Conversions and ``new_zeros`` and its kin read only a type and a device."""
    x = args[0]
    empty = [_empty_like(x) if isinstance(x, Deferred) else x for x in args]
    require(any(isinstance(each, Deferred) for each in args) and "memory_format" not in kwargs)
    rest = args[1:] if func in calls.FACTORIES else empty[1:]
    result = calls.plainly(func, (empty[0], *rest), kwargs)
    if func in calls.FACTORIES or not isinstance(x, Deferred):
        return result
    if result is empty[0]:
        return x
    require(isinstance(result, Tensor) and result.device == x.device)
    require(result.layout == torch.strided)
    return recording.known(views.cast, (x, result.dtype), {})


def _dropout(recording: Recording, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    """A product with a mask, which follows from a seed that is drawn now."""
    x, rate = args[0], kwargs["p"]
    require(recording.own_value(x) and isinstance(rate, int | float) and 0 <= rate < 1)
    if not (kwargs["training"] and rate):
        return x
    axes, row, dtype, _ = x._value.template.layout
    require(axes in ("e", "nd", "m") and recording.scope.adopts(dtype))
    product = recording.in_place if kwargs["inplace"] else recording.known
    return product(Tensor.mul, (x, recording.mask(axes, row, rate)), {})


def _look_up(recording: Recording, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    table, index = calls.table_and_index(func, args, kwargs)
    if index is None:
        require(func in TRANSLATIONS)
        return recording.known(func, args, kwargs)
    require(index.shape == recording.leads.get("e") and table.dtype in FLOATS)
    compute_deferred([table, index], "a look-up")  # The ids' range is checked now.
    require(can_read(table, recording.scope) and can_read(index, recording.scope) and table.dim())
    require(not outnumber(len(table), len(index)))
    if found := sources.end_of(recording.graphs(), table, index):
        graph, end = found
        return recording.defer(
            sources.builtin(recording.scope, graph, "copy", (end, table, "rows"))
        )
    require(index.is_cpu)
    return recording.defer(sources.looked_up(recording.scope, table, index, calls.LOOKUPS[func]))


def _scatter(recording: Recording, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    """``index_add`` or ``scatter_add`` by one end of a graph is a sum over its edges."""
    scope, (target, index, rows) = recording.scope, calls.scattered(func, args, kwargs)
    require(index.shape == recording.leads.get("e") and scope.adopts(rows.dtype))
    compute_deferred(target, func)
    require(can_read(target, scope) and can_read(index, scope))
    if not (found := sources.end_of(recording.graphs(), target, index)):
        raise Unknown
    graph = found[0] if found[1] == "v" else found[0].cached(Adjacency.reversed)
    messages = sources.builtin(scope, graph, "copy", ("e", rows, "rows"), read=recording.read)
    compute_deferred(total := recording.defer(sources.reduction(graph, messages, "sum")), func)
    if not func.__name__.endswith("_"):
        return target + total
    watching.before_editing([target], func.__name__)
    return target.add_(total)


def _batch_norm(recording: Recording, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    (x, *running), weight, bias = args, kwargs["weight"], kwargs["bias"]
    momentum, eps, given = kwargs["momentum"], kwargs["eps"], [*running, weight, bias]
    require(
        x.dim() == 2 and x.shape[:1] == recording.leads.get("e") and recording.scope.adopts(x.dtype)
    )
    require(isinstance(momentum, int | float) and isinstance(eps, float) and eps > 0)
    for each in tensors_in(given):
        require(can_read(each, recording.scope))
        require((each.shape, each.dtype) == (x.shape[1:], x.dtype))
    is_tracked = [each is not None and not each.requires_grad for each in running]
    if not kwargs["training"]:
        require(all(is_tracked))
        require(recording.own_value(x) or can_read(x, recording.scope))
        mean, variance = running[0].clone(), running[1]
    else:
        require(all(is_tracked) or running[0] is running[1] is None)
        compute_deferred(x, "the statistics of a batch norm")
        require(can_read(x, recording.scope))
        watching.before_editing([*tensors_in(running)], "batch_norm")
        with recording.scope.saved.boxing([]):
            x, mean, variance = norms.moments(recording.scope.adjacency, x)
        norms.track(running[0], mean, momentum)
        norms.track(running[1], variance.detach() * (len(x) / (len(x) - 1)), momentum)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = torch.zeros_like(mean) if bias is None else bias
    return recording.defer(
        sources.standardised(recording.own_value(x) or Leaf(x, "e"), mean, scale, shift)
    )


def _empty_like(x: Tensor) -> Tensor:
    return torch.empty(0, dtype=x.dtype, device=x.device)


HANDLERS = {
    **dict.fromkeys(calls.RESIZES, _resize),
    **dict.fromkeys(calls.RESIZES_AS, _resize_as),
    **dict.fromkeys(calls.CONVERSIONS | calls.FACTORIES, _convert),
    **dict.fromkeys(calls.LOOKUPS, _look_up),
    **dict.fromkeys(calls.SCATTERS, _scatter),
    F.dropout: _dropout,
    F.batch_norm: _batch_norm,
}
