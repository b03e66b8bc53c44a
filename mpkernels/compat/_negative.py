"""The base that programs give their own negative samplers, though it is private in DGL."""

from typing import Any

from mpkernels._dglgraph import DGLGraph
from mpkernels._graphs.storage import Canonical
from mpkernels.dataloading._negative import _NegativeSampler


class _BaseNegativeSampler:
    """A subclass defines ``_generate``, which gives sources and destinations for one edge type."""

    # Not inherited, since programs call the constructors of their bases without a ``k``.
    __call__ = _NegativeSampler.__call__

    def _pairs(self, g: DGLGraph, eids: Any, etype: Canonical) -> Any:
        return self._generate(g, eids, etype)

    def _generate(self, g: DGLGraph, eids: Any, canonical_etype: Canonical) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _generate")
