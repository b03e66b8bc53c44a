"""Random parts of a graph: neighbours, walks, and pairs of nodes that no edge joins."""

from mpkernels._pickles import publish as _publish
from mpkernels._structure.grouped_sampling import sample_etype_neighbors as sample_etype_neighbors
from mpkernels._structure.grouped_sampling import sample_neighbors_biased as sample_neighbors_biased
from mpkernels._structure.labor_sampling import sample_labors as sample_labors
from mpkernels._structure.negative_sampling import (
    global_uniform_negative_sampling as global_uniform_negative_sampling,
)
from mpkernels._structure.neighbour_sampling import sample_neighbors as sample_neighbors
from mpkernels._structure.neighbour_sampling import sample_neighbors_fused as sample_neighbors_fused
from mpkernels._structure.neighbour_sampling import select_topk as select_topk
from mpkernels.sampling import utils as utils
from mpkernels.sampling._pinsage import PinSAGESampler as PinSAGESampler
from mpkernels.sampling._pinsage import RandomWalkNeighborSampler as RandomWalkNeighborSampler
from mpkernels.sampling._walks import node2vec_random_walk as node2vec_random_walk
from mpkernels.sampling._walks import pack_traces as pack_traces
from mpkernels.sampling._walks import random_walk as random_walk

_publish(__name__, weights_only=True)
