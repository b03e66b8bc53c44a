"""Graph layers with DGL's arguments and parameter names, so that its checkpoints load."""

from mpkernels.nn._gat_conv import GATConv
from mpkernels.nn._gin_conv import GINConv
from mpkernels.nn._graph_conv import GraphConv
from mpkernels.nn._pooling import AvgPooling, MaxPooling, SumPooling
from mpkernels.nn._sage_conv import SAGEConv

__all__ = [
    "AvgPooling",
    "GATConv",
    "GINConv",
    "GraphConv",
    "MaxPooling",
    "SAGEConv",
    "SumPooling",
]
