"""One attention's inputs and scratch memory, in the form that the native kernels take."""

from typing import Any

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.cpu import runtime
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import DTYPES, threads
from mpkernels._backends.edges import EdgeOrder, Operand
from mpkernels._tensors import with_dense_rows

_NO_SOFTMAX = Attention("dot", 1.0, 0.0, 0.0)


class Call:
    """One attention's passes over the edges.

    Without a ``spec`` there is no softmax, and the only pass is backward: see ``Score::none``. Its
    sources are the nodes of the order's rows, whichever end those are.
    """

    def __init__(self, spec: Attention | None, inputs: Inputs, seed: Tensor | None = None) -> None:
        q, k, v, *_ = inputs
        kinds = runtime.isa, DTYPES[q.dtype], native.Score[spec.score if spec else "none"]
        self._plan = native.AttentionPlan(*kinds, *q.shape[1:], v.shape[2], k.is_set_to(v))
        self._spec, self._inputs, self._seed = spec, inputs, 0 if seed is None else int(seed)
        self._destinations: Tensor | None = None

    def forward(self, order: EdgeOrder, out: Tensor, state: Tensor) -> None:
        found = self._as_found_by(order, by_source=False)
        self._plan.forward(found, _by_row(out), state, threads())

    def prepare(
        self, order: EdgeOrder, out: Tensor | None, grad: Tensor, state: Tensor | None
    ) -> None:
        """Packs the destinations, for both backward passes."""
        self._destinations = self._room_for(self._inputs.q, of_sources=False)
        fields = (x if x is None else with_dense_rows(x, keep_broadcast=False) for x in (out, grad))
        found = self._as_found_by(order, by_source=True)
        self._plan.prepare(found, *map(_by_row, fields), state, threads())

    def backward(
        self,
        order: EdgeOrder,
        *,
        own: Tensor | None = None,
        values: Tensor | None = None,
        bias: Tensor | None = None,
        weight: Tensor | None = None,
        vector: Tensor | None = None,
    ) -> None:
        """One pass, which fills in these gradients. ``own`` is that of the queries or the keys."""
        found = self._as_found_by(order, by_source=order.end == "u" or not self._spec)
        of_edges = order.operand("e", bias), order.operand("e", weight)
        self._plan.backward(found, _by_row(own), _by_row(values), *of_edges, vector, threads())

    def _room_for(self, nodes: Tensor, *, of_sources: bool) -> Tensor:
        return empty((self._plan.packed_bytes(of_sources, nodes.shape[0]),), torch.uint8)

    def _as_found_by(self, order: EdgeOrder, *, by_source: bool) -> tuple[Any, ...]:
        """The ``Attention`` of attention_call.h."""
        (q, k, v, vector, *of_edges), spec = self._inputs, self._spec or _NO_SOFTMAX
        (_, _, num_edges, _), num_src = order.rows, k.shape[0]
        # With no more edges than sources, it is cheaper to pack each edge's source as it comes.
        stores_sources = not by_source and num_edges > num_src
        return (
            order.rows,
            order.indices["u"],
            order.indices["e"],
            by_source,
            (self._room_for(k, of_sources=True) if stores_sources else None, num_src),
            (self._destinations, q.shape[0]),
            *map(_by_row, (q, k, v)),
            vector,
            *[(order.operand("e", x), int(x is not None and x.shape[1] > 1)) for x in of_edges],
            spec.scale,
            spec.slope,
            spec.kept_scale(),
            self._seed,
            spec.threshold(),
        )


def _by_row(field: Tensor | None) -> Operand:
    return field, None, 0, 0 if field is None else field.stride()[0], 0
