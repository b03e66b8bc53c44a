"""What the graphs of point clouds share."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._limits import check_count, check_room
from mpkernels._tensors import check_values
from mpkernels._tracing import in_transform, is_eager


def block_size(points: Tensor) -> int:
    """How many distances to hold at a time: on the CPU, few enough to stay in its cache."""
    return 2**20 if points.is_cpu else 2**26


def checked_points(x: Any, dims: tuple[int, ...]) -> Tensor:
    """Coordinates in float32 or float64, whose squared distances cannot overflow."""
    check_values(x, "x")
    if x.is_complex():
        raise DGLError(f"x must be a tensor of real coordinates, but got {x.dtype}")
    if x.dim() not in dims:
        allowed = " or ".join(map(str, dims))
        raise DGLError(f"x must have {allowed} dimensions, but has shape {tuple(x.shape)}")
    if not x.numel():
        raise DGLError(f"x is an empty point set, of shape {tuple(x.shape)}")
    check_count(x.numel() // x.shape[-1], "points")
    check_room(x.numel() * torch.float64.itemsize, "a copy of the points", x.device)
    is_narrow = x.is_floating_point() and x.dtype != torch.float64
    points = x.to(torch.float32 if is_narrow else torch.float64)
    limit = (torch.finfo(points.dtype).max / (16 * x.shape[-1])) ** 0.5
    if not (largest := float(points.detach().abs().max())) < limit:
        raise DGLError(f"coordinates must be finite and below {limit:.1g}, but found {largest:g}")
    return points


def is_small(points: Tensor, set_size: int) -> bool:
    """Whether trying all pairs takes so little that one native call beats torch's several."""
    return points.is_cpu and is_eager() and points.numel() * set_size <= 2**19


def suits_tree(points: Tensor, set_size: int) -> bool:
    """Whether a k-d tree beats trying all pairs, as it does for many points in few dimensions."""
    readable = points.is_cpu and not in_transform()  # torch.func hides the memory from SciPy
    return readable and set_size >= 400 and points.shape[-1] <= 4


def kd_tree(points: Tensor) -> Any:
    from scipy.spatial import KDTree  # slow to import, and few programs need it

    return KDTree(points.numpy(force=True), leafsize=24, balanced_tree=False)
