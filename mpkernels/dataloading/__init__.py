"""Loaders of minibatches: from a data set of graphs, or sampled from one large graph."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels._pickles import publish as _publish
from mpkernels.dataloading import negative_sampler
from mpkernels.dataloading._edge_prediction import EdgePredictionSampler, as_edge_prediction_sampler
from mpkernels.dataloading._graph_loader import GraphDataLoader
from mpkernels.dataloading._loader import DataLoader
from mpkernels.dataloading._samplers import (
    BlockSampler,
    MultiLayerFullNeighborSampler,
    MultiLayerNeighborSampler,
    NeighborSampler,
    Sampler,
)

__all__ = [
    "BlockSampler",
    "DataLoader",
    "EdgePredictionSampler",
    "GraphDataLoader",
    "MultiLayerFullNeighborSampler",
    "MultiLayerNeighborSampler",
    "NeighborSampler",
    "Sampler",
    "as_edge_prediction_sampler",
    "negative_sampler",
]

_publish(__name__, weights_only=True)

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
