"""Loaders of minibatches: from a data set of graphs, or sampled from one large graph."""

from mpkernels._pickles import publish as _publish
from mpkernels.dataloading import negative_sampler as negative_sampler
from mpkernels.dataloading._cluster import ClusterGCNSampler as ClusterGCNSampler
from mpkernels.dataloading._edge_prediction import EdgePredictionSampler as EdgePredictionSampler
from mpkernels.dataloading._edge_prediction import (
    as_edge_prediction_sampler as as_edge_prediction_sampler,
)
from mpkernels.dataloading._exclusion import SpotTarget as SpotTarget
from mpkernels.dataloading._exclusion import find_exclude_eids as find_exclude_eids
from mpkernels.dataloading._graph_loader import GraphCollator as GraphCollator
from mpkernels.dataloading._graph_loader import GraphDataLoader as GraphDataLoader
from mpkernels.dataloading._labor import LaborSampler as LaborSampler
from mpkernels.dataloading._loader import DataLoader as DataLoader
from mpkernels.dataloading._samplers import BlockSampler as BlockSampler
from mpkernels.dataloading._samplers import (
    MultiLayerFullNeighborSampler as MultiLayerFullNeighborSampler,
)
from mpkernels.dataloading._samplers import MultiLayerNeighborSampler as MultiLayerNeighborSampler
from mpkernels.dataloading._samplers import NeighborSampler as NeighborSampler
from mpkernels.dataloading._samplers import Sampler as Sampler
from mpkernels.dataloading._subgraphs import SAINTSampler as SAINTSampler
from mpkernels.dataloading._subgraphs import ShaDowKHopSampler as ShaDowKHopSampler

_publish(__name__, weights_only=True)
