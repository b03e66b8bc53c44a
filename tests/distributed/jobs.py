"""What the ranks do. Each job returns what it saw, for the tests to judge."""

import contextlib
import gc
import io
import os
import runpy
import sys
import weakref
from unittest import mock

import torch
import torch.distributed as dist

import mpkernels as mp
from mpkernels.distributed import load_part
from tests.distributed import cases

TYPES = [torch.bool, torch.int16, torch.int64, torch.bfloat16, torch.float32, torch.complex64]
SHAPES = [(), (0,), (1,), (2, 3)]


def rows_for(ids, dtype, shape):
    """Rows that tell which node they belong to, and are not contiguous."""
    return (ids % 7).to(dtype).expand(*shape[::-1], -1).permute(*range(len(shape), -1, -1))


def everything(folder):
    size, seen = dist.get_world_size(), {}
    for cut in cases.CUTS[size]:
        if not (folder / cut).exists():
            continue
        part = load_part(folder / cut)
        seen[cut] = {
            "layers": {name: cases.outcome(part, name, size) for name in cases.LAYERS},
            "again": cases.outcome(part, "GATConv", size),
            "ddp": _ddp_gradients(part),
            "rows": _exchanged_rows(part),
            "sources": part.graph.srcdata[mp.NID],
            "own": part.graph.num_dst_nodes(),
            "training": int(part.graph.dstdata["train"].sum()),
        }
    return seen


def _ddp_gradients(part):
    network = cases.Network("GraphConv")
    model = torch.nn.parallel.DistributedDataParallel(network)
    for _ in range(2):  # The second step has rebuilt buckets.
        model.zero_grad()
        cases.loss_of(part, model(part, part.graph.dstdata["x"], None)).backward()
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


def _exchanged_rows(part):
    inputs = [rows_for(part.graph.dstdata[mp.NID], t, shape) for t in TYPES for shape in SHAPES]
    return [(part.exchange(rows), part.gather(rows)) for rows in inputs]


def refusals(folder):
    """The error from each folder, and then proof that the ranks are still in step."""
    seen = {}
    for bad in sorted((folder / "bad").iterdir()):
        try:
            load_part(bad)
        except mp.DGLError as error:
            seen[bad.name] = str(error)

    pair = dist.new_group([0, 2])
    try:
        part = load_part(folder / "bad" / "two parts", group=pair)
        seen["pair"] = part.exchange(part.graph.dstdata[mp.NID]), part.graph.srcdata[mp.NID]
    except mp.DGLError as error:
        seen["pair"] = str(error)

    gc.disable()
    part = load_part(folder / "good")
    part.graph.srcdata["h"] = part.exchange(part.graph.dstdata["x"].requires_grad_())
    graph = weakref.ref(part.graph)
    del part
    return seen | {"freed": graph() is None}


def script(path, flags, folder):
    """What a program for torchrun prints. It finds its group made already."""
    os.environ.update(RANK=str(dist.get_rank()), MPKERNELS_DATA=str(folder / "data"))
    sys.argv, sys.path[0] = [str(path), *flags], str(path.parent)
    with (
        mock.patch.multiple(dist, init_process_group=id, destroy_process_group=dist.barrier),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        runpy.run_path(str(path), run_name="__main__")
    return output.getvalue()


def one_dies(folder):
    part = load_part(folder / "parts")
    loss = part.exchange(part.graph.dstdata["x"].requires_grad_()).sum()
    if dist.get_rank() == 1:
        os._exit(1)
    loss.backward()
    return "survived"
