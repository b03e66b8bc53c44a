"""From a graph, or from points, to a new graph or to features: as functions and as objects."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels._pickles import publish as _publish
from mpkernels._structure.line_graph import line_graph
from mpkernels._structure.mutation import add_edges, add_nodes, remove_edges, remove_nodes
from mpkernels._structure.renumbering import compact_graphs, reorder_graph, to_block
from mpkernels._structure.simple import to_simple
from mpkernels._structure.transforms import add_self_loop, remove_self_loop, reverse
from mpkernels.transforms._classes import (
    AddReverse,
    AddSelfLoop,
    BaseTransform,
    Compose,
    DropEdge,
    DropNode,
    RemoveSelfLoop,
    RowFeatNormalizer,
    ToSimple,
)
from mpkernels.transforms._encodings import lap_pe, laplacian_pe, random_walk_pe
from mpkernels.transforms._fields import norm_by_dst, to_bfloat16, to_double, to_float, to_half
from mpkernels.transforms._knn import knn_graph, segmented_knn_graph
from mpkernels.transforms._paths import khop_graph, metapath_reachable_graph
from mpkernels.transforms._radius import radius_graph
from mpkernels.transforms._symmetric import add_reverse_edges, to_bidirected

__all__ = [
    "AddReverse",
    "AddSelfLoop",
    "BaseTransform",
    "Compose",
    "DropEdge",
    "DropNode",
    "RemoveSelfLoop",
    "RowFeatNormalizer",
    "ToSimple",
    "add_edges",
    "add_nodes",
    "add_reverse_edges",
    "add_self_loop",
    "compact_graphs",
    "khop_graph",
    "knn_graph",
    "lap_pe",
    "laplacian_pe",
    "line_graph",
    "metapath_reachable_graph",
    "norm_by_dst",
    "radius_graph",
    "random_walk_pe",
    "remove_edges",
    "remove_nodes",
    "remove_self_loop",
    "reorder_graph",
    "reverse",
    "segmented_knn_graph",
    "to_bfloat16",
    "to_bidirected",
    "to_block",
    "to_double",
    "to_float",
    "to_half",
    "to_simple",
]

_publish(__name__, weights_only=True)

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
