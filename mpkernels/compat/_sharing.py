"""Graphs and tensors that several processes of one machine use."""

import math
import os
import tempfile
from collections.abc import Callable, Sequence
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any
from urllib.parse import quote

import torch
import torch.distributed
from torch import Tensor

from mpkernels._arguments import checked_name
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._weak import WeakValues

_by_name = WeakValues[DGLGraph]()


def shared_memory(g: DGLGraph, name: str, formats: Any = ("coo", "csr", "csc")) -> DGLGraph:
    """The graph without its fields. While it lives, this process and its forks find it by name."""
    shared = _without_fields(g.formats(formats))
    shared.create_formats_()
    _by_name.put(checked_name(name), shared)
    return shared


def hetero_from_shared_memory(name: str) -> DGLGraph:
    if (g := _by_name.get(name)) is None:
        raise DGLError(
            f"no graph is shared as {name!r}. Only the process that keeps the result of "
            "shared_memory, and its forks, can find it. Pass the graph itself to any other"
        )
    return _without_fields(g)


def _without_fields(g: DGLGraph) -> DGLGraph:
    bare = g.clone()
    for table in bare._tables():
        table.fields = {}
    return bare


def call_once_and_share(
    func: Callable[[], Any], shape: Sequence[int], dtype: torch.dtype, rank: int = 0
) -> Tensor:
    """One tensor for all the ranks, which must be on one machine. ``rank`` fills it by ``func``."""
    if not torch.distributed.is_initialized():
        raise DGLError("sharing a tensor needs torch.distributed.init_process_group to come first")
    with tempfile.NamedTemporaryFile() as file:  # The mappings outlive its name.
        paths = [file.name]
        torch.distributed.broadcast_object_list(paths, rank)
        shared = _mapped(paths[0], shape, dtype)
        if torch.distributed.get_rank() == rank:
            shared[...] = func()
        torch.distributed.barrier()
    return shared


def shared_tensor(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Tensor:
    return call_once_and_share(lambda: 0, shape, dtype)


def create_shared_mem_array(name: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Zeros that any process of this machine finds by name, until this one exits."""
    path = _shared_file(name)
    path.unlink(missing_ok=True)  # A killed run may have left it.
    # Unlike atexit, this runs when a worker exits too, and never in a fork of the creator.
    Finalize(None, path.unlink, kwargs={"missing_ok": True}, exitpriority=0)
    size = math.prod(shape) * dtype.itemsize
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        try:
            os.posix_fallocate(file.fileno(), 0, size or 1)  # or a later write would be a bus error
        except OSError as error:
            path.unlink()
            raise DGLError(f"{path.parent} cannot hold {size} bytes: {error.strerror}") from None
    return _mapped(path, shape, dtype)


def get_shared_mem_array(name: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    path = _shared_file(name)
    if not path.exists():
        raise DGLError(f"no array is shared as {name!r}. Its creator must still be running")
    if (size := path.stat().st_size) < math.prod(shape) * dtype.itemsize:
        raise DGLError(f"{name!r} has {size} bytes, too few for shape {tuple(shape)} of {dtype}")
    return _mapped(path, shape, dtype)


def _shared_file(name: str) -> Path:
    return Path("/dev/shm", f"mpkernels-{quote(name, safe='')}")


def _mapped(path: str | Path, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.from_file(str(path), True, math.prod(shape), dtype=dtype).view(tuple(shape))
