"""What the convolutions have in common."""

from collections.abc import Callable
from typing import Any, TypeGuard, TypeVar

import torch
from torch import Tensor, nn

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import computed_type
from mpkernels._dglgraph import DGLGraph
from mpkernels._primitives.compute import check_field, compute, converted
from mpkernels._torch import has_hooks
from mpkernels.nn._checks import check_in_degrees
from mpkernels.nn._old_pickles import ChangedInDGL

Transform = Callable[[Tensor], Tensor]

_Module = TypeVar("_Module", bound=nn.Module)


class NeedsInEdges(ChangedInDGL):
    """A layer that refuses 0-in-degree nodes, unless it is told to allow them."""

    _allow_zero_in_degree: bool

    def set_allow_zero_in_degree(self, set_value: bool) -> None:
        """Sets whether the layer accepts nodes that no edge enters, or raises ``DGLError``."""
        self._allow_zero_in_degree = set_value

    def _check_in_degrees(self, graph: DGLGraph) -> None:
        if not self._allow_zero_in_degree:
            check_in_degrees(graph)


def is_unmodified(module: object, kind: type[_Module]) -> TypeGuard[_Module]:
    """Whether ``module`` is exactly a ``kind`` with no hooks, so that a layer need not call it."""
    # Libraries that offload or quantise wrap a module by giving the instance a forward.
    return type(module) is kind and not has_hooks(module) and "forward" not in module.__dict__


def overrides_message(layer: Any) -> bool:
    """Whether ``message`` is no longer ``_formula``, the one that the layer computes by hand."""
    return type(layer).message is not type(layer)._formula or "message" in layer.__dict__


def reduce_neighbours(
    adjacency: Adjacency,
    reducer: str,
    feat: Tensor,
    weight: Tensor | None,
    name: str = "edge_weight",
) -> Tensor:
    """SpMM: reduces each destination's sources, times the edges' ``weight`` if there is one."""
    if weight is None:
        return compute(adjacency, "copy", reducer, ("u", feat, "feat"))
    weight = in_dtype_of(feat, weight, name)
    return compute(adjacency, "mul", reducer, ("u", feat, "feat"), ("e", weight, name))


def in_dtype_of(feat: Tensor, values: Tensor, name: str) -> Tensor:
    """Values on the edges, such as NumPy's float64 weights, must not change the output's dtype."""
    check_field(values, name)
    if values.dtype is feat.dtype or not (values.is_floating_point() and feat.is_floating_point()):
        return values
    if values.dtype != torch.float64 and torch.is_autocast_enabled(feat.device.type):
        return values  # The next layer takes either precision.
    return converted(values, feat.dtype, name)


def look_up(table: Tensor, checked_ids: Tensor) -> Tensor:
    """``table[checked_ids]``, with a gradient that is summed in a fixed order."""
    loops = Adjacency(checked_ids, checked_ids, len(table), len(table))
    return compute(loops, "copy", None, ("v", table, "table"))


def degree_scale(degrees: Tensor, power: float, like: Tensor) -> Tensor:
    """``degrees ** power``, with 0 counted as 1, ready to multiply the rows of ``like``."""
    # A hub's degree overflows float16, though its inverse does not.
    scale = degrees.clamp(min=1).to(computed_type(like.dtype)).pow(power)
    if like.is_floating_point():
        scale = scale.to(like.dtype)
    return scale.view(-1, *[1] * (like.dim() - 1))


def init_glorot(*parts: nn.Module | Tensor | None) -> None:
    """Draws Glorot-normal values for tensors and for ``nn.Linear`` weights, and zeroes biases."""
    for part in parts:
        if isinstance(part, nn.Linear):
            zero_biases(part)
        if isinstance(part, nn.Linear | Tensor):
            weight = part if isinstance(part, Tensor) else part.weight
            nn.init.xavier_normal_(weight, nn.init.calculate_gain("relu"))


def zero_biases(*modules: nn.Module | None) -> None:
    for module in modules:
        if isinstance(bias := getattr(module, "bias", None), Tensor):
            nn.init.zeros_(bias)


def finish(out: Tensor, *steps: Transform | None) -> Tensor:
    """Applies those of ``steps`` that are given, such as an activation and a norm."""
    given = [step for step in steps if step is not None]
    for step in given:
        out = step(out)
    # Functions such as relu save their result for backward, and the caller may edit it in place.
    return out.clone() if given and out.requires_grad else out
