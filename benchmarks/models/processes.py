"""Processes in which ``dgl`` is mpkernels, or real DGL.

They need the clients' environment. Real DGL is not installed there: it lies in a folder beside it.
"""

import importlib.util
import multiprocessing
import os
import sys
import types
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

REAL_DGL = Path(sys.prefix, "dgl-2.1.0")


def worker(library: str, folder: str | Path, threads: int) -> ProcessPoolExecutor:
    """A process whose home and working directory are ``folder``."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, _start, (library, str(folder), threads))


def _start(library: str, folder: str, threads: int) -> None:
    os.environ["HOME"] = folder
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder  # so that compiling is timed from scratch
    os.environ["KINETO_LOG_LEVEL"] = "6"  # or torch's profiler announces each start and stop
    os.chdir(folder)
    torch.set_num_threads(threads)
    if library == "dgl":
        sys.path.append(str(REAL_DGL))
        os.environ["DGLBACKEND"] = "pytorch"
        # GraphBolt needs a binary built for this very torch, and nothing here uses it.
        sys.modules["dgl.graphbolt"] = types.ModuleType("dgl.graphbolt")
        importlib.import_module("dgl").utils.set_num_threads(threads)
    else:
        if importlib.util.find_spec("dgl"):
            raise RuntimeError("real DGL must be absent: use `make bench-models` or `test-clients`")
        importlib.import_module("mpkernels.compat").install()
