"""Graph layers with DGL's arguments and parameter names, so that its checkpoints load."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels._pickles import publish as _publish
from mpkernels.nn._atomic_conv import AtomicConv
from mpkernels.nn._cf_conv import CFConv
from mpkernels.nn._diffusion import APPNPConv, ChebConv, SGConv, TAGConv
from mpkernels.nn._dot_gat_conv import DotGatConv
from mpkernels.nn._edge_conv import EdgeConv
from mpkernels.nn._edge_weight_norm import EdgeWeightNorm
from mpkernels.nn._egnn_conv import EGNNConv
from mpkernels.nn._gat_conv import GATConv
from mpkernels.nn._gated_gcn_conv import GatedGCNConv
from mpkernels.nn._gated_graph_conv import GatedGraphConv
from mpkernels.nn._gatv2_conv import GATv2Conv
from mpkernels.nn._gin_conv import GINConv, GINEConv
from mpkernels.nn._graph_conv import GraphConv
from mpkernels.nn._hetero import HeteroEmbedding, HeteroGraphConv, HeteroLinear
from mpkernels.nn._hgt_conv import HGTConv
from mpkernels.nn._nn_conv import NNConv
from mpkernels.nn._pooling import (
    AvgPooling,
    GlobalAttentionPooling,
    MaxPooling,
    Set2Set,
    SortPooling,
    SumPooling,
    WeightAndSum,
)
from mpkernels.nn._rel_graph_conv import RelGraphConv
from mpkernels.nn._sage_conv import SAGEConv
from mpkernels.nn._stacking import JumpingKnowledge, Sequential
from mpkernels.nn._typed_linear import TypedLinear

__all__ = [
    "APPNPConv",
    "AtomicConv",
    "AvgPooling",
    "CFConv",
    "ChebConv",
    "DotGatConv",
    "EGNNConv",
    "EdgeConv",
    "EdgeWeightNorm",
    "GATConv",
    "GATv2Conv",
    "GINConv",
    "GINEConv",
    "GatedGCNConv",
    "GatedGraphConv",
    "GlobalAttentionPooling",
    "GraphConv",
    "HGTConv",
    "HeteroEmbedding",
    "HeteroGraphConv",
    "HeteroLinear",
    "JumpingKnowledge",
    "MaxPooling",
    "NNConv",
    "RelGraphConv",
    "SAGEConv",
    "SGConv",
    "Sequential",
    "Set2Set",
    "SortPooling",
    "SumPooling",
    "TAGConv",
    "TypedLinear",
    "WeightAndSum",
]

_publish(__name__, weights_only=True)

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
