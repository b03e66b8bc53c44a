"""Runs the clients' programs in two processes: in one ``dgl`` is mpkernels, in the other real DGL.

Real DGL is not installed in the clients' environment. It lies in a folder beside it.
"""

import contextlib
import functools
import importlib
import io
import multiprocessing
import os
import sys
import types
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

REAL_DGL = Path(sys.prefix, "dgl-2.1.0")
PROGRAMS = {
    "dgllife": (
        *("AttentiveFP", "GAT", "GATv2", "GCN", "GIN", "GNNOGB", "MGCN", "MPNN", "NF", "PAGTN"),
        *("SchNet", "Weave", "ACNN"),
    ),
    "matgl": ("CHGNet", "M3GNet", "MEGNet", "SO3Net", "TensorNet"),
}


class Program(NamedTuple):
    model: torch.nn.Module
    batch: Callable[[], Any]  # makes the batch anew, as each step of training does
    forward: Callable[[torch.nn.Module, Any], dict[str, torch.Tensor]]  # "loss" is among them


def worker(library, folder, threads):
    """A process whose home and working directory are ``folder``."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, _start, (library, str(folder), threads))


def _start(library, folder, threads):
    os.environ["HOME"] = folder
    os.chdir(folder)
    torch.set_num_threads(threads)
    if library == "mpkernels":
        if importlib.util.find_spec("dgl"):
            raise RuntimeError("real DGL must be absent: use `make test-clients`")
        importlib.import_module("mpkernels.compat").install()
    else:
        sys.path.append(str(REAL_DGL))
        os.environ["DGLBACKEND"] = "pytorch"
        # GraphBolt needs a binary built for this very torch, and nothing here uses it.
        sys.modules["dgl.graphbolt"] = types.ModuleType("dgl.graphbolt")
        importlib.import_module("dgl").utils.set_num_threads(threads)


@functools.cache
def _program(client, name):
    torch.manual_seed(0)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        program = importlib.import_module(f"tests.clients.{client}_programs").build(name)
    return program, torch.optim.SGD(program.model.parameters(), lr=1e-5)


def _saved(anything):
    file = io.BytesIO()
    torch.save(anything, file)
    return file.getvalue()


def train_step(client, name):
    """Batching, the forward and backward passes, and the update."""
    program, optimizer = _program(client, name)
    optimizer.zero_grad()
    program.forward(program.model, program.batch())["loss"].backward()
    optimizer.step()


def checkpoint(client, name):
    return _saved(_program(client, name)[0].model.state_dict())


def trained(client, name, weights):
    """From these weights on: the outputs, a step's gradients, and the outputs after that step."""
    program, _ = _program(client, name)
    model = program.model
    model.load_state_dict(torch.load(io.BytesIO(weights)), strict=True)

    def outputs():
        torch.manual_seed(0)
        found = program.forward(model, program.batch())
        return {key: value.detach().numpy() for key, value in found.items()}

    before = outputs()
    torch.manual_seed(0)
    train_step(client, name)
    gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    after = {f"{key} after a step": value for key, value in outputs().items()}
    return before | {"gradients": torch.cat(gradients).numpy()} | after


def call(client, function, *args):
    """Any function of a client's programs."""
    return getattr(importlib.import_module(f"tests.clients.{client}_programs"), function)(*args)
