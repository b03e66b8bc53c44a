"""What the tests ask of the clients' programs, in a process where ``dgl`` is either library."""

import contextlib
import copy
import functools
import importlib
import io
import os

import torch

import mpkernels
from mpkernels._fusion import api, scope

PROGRAMS = {
    "dgllife": (
        *("AttentiveFP", "GAT", "GATv2", "GCN", "GIN", "GNNOGB", "MGCN", "MPNN", "NF", "PAGTN"),
        *("SchNet", "Weave", "ACNN"),
    ),
    "matgl": ("CHGNet", "M3GNet", "MEGNet", "SO3Net", "TensorNet"),
}


@functools.cache
def _program(client, name):
    torch.manual_seed(0)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return call(client, "build", name)


def _saved(anything):
    file = io.BytesIO()
    torch.save(anything, file)
    return file.getvalue()


def _train_step(program, model):
    """Batching, the forward and backward passes, and the update."""
    program.forward(model, program.batch())["loss"].backward()
    torch.optim.SGD(model.parameters(), lr=1e-5).step()


def fuse_everything():
    """What ``run --fuse`` does to a process, and on graphs of any size."""
    os.environ["MPKERNELS_FUSE"], scope.THRESHOLD = "modules", 0
    api.fuse_modules_if_asked()


def fused_in_outermost_call(client, name):
    program = _program(client, name)
    with mpkernels.explain() as report:
        _train_step(program, copy.deepcopy(program.model))
    return report.calls[0].fused


def checkpoint(client, name):
    return _saved(_program(client, name).model.state_dict())


def trained(client, name, weights, has_dropout):
    """From these weights on: the outputs, a step's gradients, and the outputs after that step."""
    program = _program(client, name)
    model = copy.deepcopy(program.model)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout) and not has_dropout:
            module.p = 0.0
    model.load_state_dict(torch.load(io.BytesIO(weights)), strict=True)

    def outputs():
        torch.manual_seed(0)
        found = program.forward(model, program.batch())
        return {key: value.detach().numpy() for key, value in found.items()}

    before = outputs()
    torch.manual_seed(0)
    _train_step(program, model)
    gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    after = {f"{key} after a step": value for key, value in outputs().items()}
    return before | {"gradients": torch.cat(gradients).numpy()} | after


def call(client, function, *args):
    """Any function of a client's programs."""
    return getattr(importlib.import_module(f"tests.clients.{client}_programs"), function)(*args)
