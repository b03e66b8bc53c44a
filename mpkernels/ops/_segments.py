"""Reductions over consecutive runs of rows."""

from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import as_integers
from mpkernels._adjacency.segments import checked_segments
from mpkernels._arguments import check_choice
from mpkernels._primitives.compute import REDUCERS, check_field, compute
from mpkernels._primitives.softmax import softmax


def segment_reduce(seglen: Tensor, value: Tensor, reducer: str = "sum") -> Tensor:
    """One row for each run of ``seglen[i]`` rows of ``value``. An empty run gives 0.

    ``reducer`` is ``"sum"``, ``"mean"``, ``"max"`` or ``"min"``. The runs must cover ``value``.
    """
    check_choice("reducer", reducer, REDUCERS)
    return compute(_segments(seglen, value), "copy", reducer, ("e", value, "value"))


def segment_softmax(seglen: Tensor, value: Tensor) -> Tensor:
    """The softmax of each column of ``value`` within each run of ``seglen[i]`` rows."""
    return softmax(_segments(seglen, value), value, "value")


def _segments(seglen: Tensor, value: Tensor) -> Adjacency:
    check_field(value, "value")
    return checked_segments(as_integers(seglen, "seglen"), value.shape[0], value.device)
