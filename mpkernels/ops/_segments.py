"""Reductions over consecutive runs of rows."""

from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import as_integers
from mpkernels._adjacency.segments import segments
from mpkernels._errors import DGLError
from mpkernels.ops._messages import REDUCERS, check_choice, check_field, compute
from mpkernels.ops._softmax import softmax


def segment_reduce(seglen: Tensor, value: Tensor, reducer: str = "sum") -> Tensor:
    """One row for each run of ``seglen[i]`` rows of ``value``. An empty run gives 0."""
    check_choice("reducer", reducer, REDUCERS)
    return compute(_segments(seglen, value), "copy", reducer, ("e", value, "value"))


def segment_softmax(seglen: Tensor, value: Tensor) -> Tensor:
    """The softmax of each column of ``value`` within each run of ``seglen[i]`` rows."""
    return softmax(_segments(seglen, value), value, "value")


def _segments(seglen: Tensor, value: Tensor) -> Adjacency:
    check_field(value, "value")
    lengths, rows = as_integers(seglen, "seglen"), value.shape[0]
    shortest, longest = map(int, lengths.aminmax()) if len(lengths) else (0, 0)
    if shortest < 0:
        raise DGLError(f"seglen must not be negative, but has {shortest}")
    total = sum(lengths.tolist()) if longest > rows else int(lengths.sum())  # no overflow
    if total != rows:
        raise DGLError(f"seglen adds up to {total}, but 'value' has {rows} rows")
    return segments(lengths.to(value.device), rows)
