"""Functions that tune DGL and change no result."""

import logging
from typing import Any

from mpkernels._backends.contraction import End
from mpkernels._dglgraph import DGLGraph
from mpkernels.dataloading._samplers import (
    checked_names,
    current_step,
    prefetch_edges,
    prefetch_nodes,
)

_settings = {"libxsmm": True}


def set_node_lazy_features(g: DGLGraph, feature_names: Any) -> None:
    """In a loader's sampler, gathers these fields of the loader's graph for the subgraph ``g``."""
    _prefetch_nodes(g, feature_names, None)


def set_src_lazy_features(g: DGLGraph, feature_names: Any) -> None:
    _prefetch_nodes(g, feature_names, "u")


def set_dst_lazy_features(g: DGLGraph, feature_names: Any) -> None:
    _prefetch_nodes(g, feature_names, "v")


def set_edge_lazy_features(g: DGLGraph, feature_names: Any) -> None:
    if step := current_step.get():
        prefetch_edges(step.graph, g, checked_names(feature_names))


def _prefetch_nodes(g: DGLGraph, names: Any, end: End | None) -> None:
    if step := current_step.get():
        prefetch_nodes(step.graph, g, checked_names(names), end)


def use_libxsmm(flag: bool) -> None:
    """Only ``is_libxsmm_enabled`` follows it. Our kernels use no such library."""
    _settings["libxsmm"] = bool(flag)


def is_libxsmm_enabled() -> bool:
    return _settings["libxsmm"]


def enable_verbose_logging() -> None:
    """Sets the level of DGL's logger, to which mpkernels writes nothing."""
    logging.getLogger("dgl-core").setLevel(logging.DEBUG)
