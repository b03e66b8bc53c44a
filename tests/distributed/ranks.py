"""Runs a function in real processes, which meet through a file and talk on loopback."""

import multiprocessing
import os
import sys
import time
import traceback
from datetime import timedelta

import torch
import torch.distributed as dist

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
PATIENCE = 240  # seconds, after which ranks count as hanging


def launch(job, size, folder):
    """Each rank's ``job(folder)``, or the traceback that ended it, or ``None`` if it vanished."""
    context = multiprocessing.get_context("forkserver")
    # Imported only once for all ranks. DistributedDataParallel needs the second.
    context.set_forkserver_preload(["mpkernels.distributed", "torch._dynamo"])
    ranks = [context.Process(target=_run, args=(job, rank, size, folder)) for rank in range(size)]
    deadline = time.monotonic() + PATIENCE
    try:
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(max(deadline - time.monotonic(), 0))
        assert not any(process.is_alive() for process in ranks), "the ranks hang"
    finally:
        for process in ranks:
            if process.is_alive():
                process.kill()
    results = [folder / f"result-{rank}" for rank in range(size)]
    return [torch.load(path) if path.exists() else None for path in results]


def _run(job, rank, size, folder):
    os.environ.update(LOOPBACK)
    torch.set_num_threads(1)
    # Longer than PATIENCE, so that no error comes merely from waiting.
    timeout = timedelta(seconds=2 * PATIENCE)
    dist.init_process_group("gloo", f"file://{folder}/store", timeout, size, rank)
    try:
        result = job(folder)
    except Exception:
        result = traceback.format_exc()
    torch.save(result, folder / f"result-{rank}")
    dist.destroy_process_group()
