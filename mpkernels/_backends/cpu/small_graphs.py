"""Small graphs in one native call. Each function gives private int32 sources and destinations."""

import _mpkernels as native
import numpy as np
import torch
from torch import Tensor

from mpkernels._tensors import with_dense_rows
from mpkernels._tracing import outside_inference

Ends = tuple[Tensor, Tensor]


def line_graph(src: Tensor, dst: Tensor, num_nodes: int, backtracking: bool) -> Ends:
    return _as_ids(native.line_graph(src, dst, src.shape[0], num_nodes, bool(backtracking)))


def knn_graph(points: Tensor, set_sizes: list[int], k: int, exclude_self: bool) -> Ends:
    search = native.knn_graph_float32 if points.dtype is torch.float32 else native.knn_graph_float64
    return _as_ids(search(*_rows(points), set_sizes, k, bool(exclude_self)))


def radius_graph(points: Tensor, radius: float, self_loops: bool) -> Ends:
    is_narrow = points.dtype is torch.float32
    search = native.radius_graph_float32 if is_narrow else native.radius_graph_float64
    return _as_ids(search(*_rows(points), radius, bool(self_loops)))


def _rows(points: Tensor) -> tuple[Tensor, int, int]:
    count, dims = points.shape
    return with_dense_rows(points, keep_broadcast=False).contiguous(), count, dims


def _as_ids(ends: tuple[bytearray, bytearray]) -> Ends:
    with outside_inference():
        src, dst = [torch.from_numpy(np.frombuffer(ids, np.int32)) for ids in ends]
    return src, dst
