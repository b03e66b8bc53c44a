"""Graph layers with DGL's arguments and parameter names, so that its checkpoints load."""

from mpkernels._pickles import publish as _publish
from mpkernels.nn._atomic_conv import AtomicConv as AtomicConv
from mpkernels.nn._cf_conv import CFConv as CFConv
from mpkernels.nn._diffusion import APPNPConv as APPNPConv
from mpkernels.nn._diffusion import ChebConv as ChebConv
from mpkernels.nn._diffusion import SGConv as SGConv
from mpkernels.nn._diffusion import TAGConv as TAGConv
from mpkernels.nn._dot_gat_conv import DotGatConv as DotGatConv
from mpkernels.nn._edge_conv import EdgeConv as EdgeConv
from mpkernels.nn._edge_weight_norm import EdgeWeightNorm as EdgeWeightNorm
from mpkernels.nn._egnn_conv import EGNNConv as EGNNConv
from mpkernels.nn._gat_conv import GATConv as GATConv
from mpkernels.nn._gated_gcn_conv import GatedGCNConv as GatedGCNConv
from mpkernels.nn._gated_graph_conv import GatedGraphConv as GatedGraphConv
from mpkernels.nn._gatv2_conv import GATv2Conv as GATv2Conv
from mpkernels.nn._gin_conv import GINConv as GINConv
from mpkernels.nn._gin_conv import GINEConv as GINEConv
from mpkernels.nn._graph_conv import GraphConv as GraphConv
from mpkernels.nn._hetero import HeteroEmbedding as HeteroEmbedding
from mpkernels.nn._hetero import HeteroGraphConv as HeteroGraphConv
from mpkernels.nn._hetero import HeteroLinear as HeteroLinear
from mpkernels.nn._hgt_conv import HGTConv as HGTConv
from mpkernels.nn._knn_graph import KNNGraph as KNNGraph
from mpkernels.nn._knn_graph import SegmentedKNNGraph as SegmentedKNNGraph
from mpkernels.nn._nn_conv import NNConv as NNConv
from mpkernels.nn._pooling import AvgPooling as AvgPooling
from mpkernels.nn._pooling import GlobalAttentionPooling as GlobalAttentionPooling
from mpkernels.nn._pooling import MaxPooling as MaxPooling
from mpkernels.nn._pooling import Set2Set as Set2Set
from mpkernels.nn._pooling import SortPooling as SortPooling
from mpkernels.nn._pooling import SumPooling as SumPooling
from mpkernels.nn._pooling import WeightAndSum as WeightAndSum
from mpkernels.nn._rel_graph_conv import RelGraphConv as RelGraphConv
from mpkernels.nn._sage_conv import SAGEConv as SAGEConv
from mpkernels.nn._stacking import JumpingKnowledge as JumpingKnowledge
from mpkernels.nn._stacking import Sequential as Sequential
from mpkernels.nn._typed_linear import TypedLinear as TypedLinear

_publish(__name__, weights_only=True)
