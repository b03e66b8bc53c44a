"""Loaders that turn a data set of graphs into a stream of batches."""

from mpkernels.dataloading._graph_loader import GraphDataLoader

__all__ = ["GraphDataLoader"]
