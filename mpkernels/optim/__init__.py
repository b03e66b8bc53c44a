"""Optimisers for ``NodeEmbedding``, which update only the rows that a step has used."""

from mpkernels._pickles import publish as _publish
from mpkernels.optim._sparse import SparseAdagrad as SparseAdagrad
from mpkernels.optim._sparse import SparseAdam as SparseAdam

_publish(__name__)
