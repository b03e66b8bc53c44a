"""From a graph, or from points, to a new graph or to features: as functions and as objects."""

from mpkernels._pickles import publish as _publish
from mpkernels._structure.line_graph import line_graph as line_graph
from mpkernels._structure.mutation import add_edges as add_edges
from mpkernels._structure.mutation import add_nodes as add_nodes
from mpkernels._structure.mutation import remove_edges as remove_edges
from mpkernels._structure.mutation import remove_nodes as remove_nodes
from mpkernels._structure.renumbering import compact_graphs as compact_graphs
from mpkernels._structure.renumbering import reorder_graph as reorder_graph
from mpkernels._structure.renumbering import to_block as to_block
from mpkernels._structure.simple import to_simple as to_simple
from mpkernels._structure.simple import to_simple_graph as to_simple_graph
from mpkernels._structure.transforms import add_self_loop as add_self_loop
from mpkernels._structure.transforms import remove_self_loop as remove_self_loop
from mpkernels._structure.transforms import reverse as reverse
from mpkernels.transforms._algebra import adj_product_graph as adj_product_graph
from mpkernels.transforms._algebra import adj_sum_graph as adj_sum_graph
from mpkernels.transforms._augmentations import AddEdge as AddEdge
from mpkernels.transforms._augmentations import FeatMask as FeatMask
from mpkernels.transforms._augmentations import NodeShuffle as NodeShuffle
from mpkernels.transforms._classes import AddReverse as AddReverse
from mpkernels.transforms._classes import AddSelfLoop as AddSelfLoop
from mpkernels.transforms._classes import BaseTransform as BaseTransform
from mpkernels.transforms._classes import Compose as Compose
from mpkernels.transforms._classes import DropEdge as DropEdge
from mpkernels.transforms._classes import DropNode as DropNode
from mpkernels.transforms._classes import RemoveSelfLoop as RemoveSelfLoop
from mpkernels.transforms._classes import RowFeatNormalizer as RowFeatNormalizer
from mpkernels.transforms._classes import ToSimple as ToSimple
from mpkernels.transforms._derived import AddMetaPaths as AddMetaPaths
from mpkernels.transforms._derived import KHopGraph as KHopGraph
from mpkernels.transforms._derived import LineGraph as LineGraph
from mpkernels.transforms._derived import ToLevi as ToLevi
from mpkernels.transforms._diffusion import GDC as GDC
from mpkernels.transforms._diffusion import PPR as PPR
from mpkernels.transforms._diffusion import GCNNorm as GCNNorm
from mpkernels.transforms._diffusion import HeatKernel as HeatKernel
from mpkernels.transforms._diffusion import SIGNDiffusion as SIGNDiffusion
from mpkernels.transforms._distances import (
    double_radius_node_labeling as double_radius_node_labeling,
)
from mpkernels.transforms._distances import shortest_dist as shortest_dist
from mpkernels.transforms._encoders import SVDPE as SVDPE
from mpkernels.transforms._encoders import LaplacianPE as LaplacianPE
from mpkernels.transforms._encoders import LapPE as LapPE
from mpkernels.transforms._encoders import RandomWalkPE as RandomWalkPE
from mpkernels.transforms._encodings import lap_pe as lap_pe
from mpkernels.transforms._encodings import laplacian_pe as laplacian_pe
from mpkernels.transforms._encodings import random_walk_pe as random_walk_pe
from mpkernels.transforms._encodings import svd_pe as svd_pe
from mpkernels.transforms._fields import norm_by_dst as norm_by_dst
from mpkernels.transforms._fields import to_bfloat16 as to_bfloat16
from mpkernels.transforms._fields import to_double as to_double
from mpkernels.transforms._fields import to_float as to_float
from mpkernels.transforms._fields import to_half as to_half
from mpkernels.transforms._knn import knn_graph as knn_graph
from mpkernels.transforms._knn import segmented_knn_graph as segmented_knn_graph
from mpkernels.transforms._partition import metis_partition as metis_partition
from mpkernels.transforms._partition import metis_partition_assignment as metis_partition_assignment
from mpkernels.transforms._partition import partition_graph_with_halo as partition_graph_with_halo
from mpkernels.transforms._paths import khop_adj as khop_adj
from mpkernels.transforms._paths import khop_graph as khop_graph
from mpkernels.transforms._paths import metapath_reachable_graph as metapath_reachable_graph
from mpkernels.transforms._radius import radius_graph as radius_graph
from mpkernels.transforms._spectra import laplacian_lambda_max as laplacian_lambda_max
from mpkernels.transforms._symmetric import add_reverse_edges as add_reverse_edges
from mpkernels.transforms._symmetric import to_bidirected as to_bidirected
from mpkernels.transforms._tags import sort_csc_by_tag as sort_csc_by_tag
from mpkernels.transforms._tags import sort_csr_by_tag as sort_csr_by_tag

_publish(__name__, weights_only=True)
