"""Graph layers with DGL's arguments and parameter names, so that its checkpoints load."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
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

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
