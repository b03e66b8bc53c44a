"""Random parts of a graph: neighbours, walks, and pairs of nodes that no edge joins."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels._pickles import publish as _publish
from mpkernels._structure.negative_sampling import global_uniform_negative_sampling
from mpkernels._structure.neighbour_sampling import sample_neighbors, select_topk
from mpkernels.sampling._pinsage import PinSAGESampler, RandomWalkNeighborSampler
from mpkernels.sampling._walks import node2vec_random_walk, pack_traces, random_walk

__all__ = [
    "PinSAGESampler",
    "RandomWalkNeighborSampler",
    "global_uniform_negative_sampling",
    "node2vec_random_walk",
    "pack_traces",
    "random_walk",
    "sample_neighbors",
    "select_topk",
]

_publish(__name__, weights_only=True)

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
