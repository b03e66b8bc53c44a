"""What the tests ask of the clients' programs, in a process where ``dgl`` is either library."""

import contextlib
import functools
import importlib
import io

import torch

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
        program = importlib.import_module(f"tests.clients.{client}_programs").build(name)
    return program, torch.optim.SGD(program.model.parameters(), lr=1e-5)


def _saved(anything):
    file = io.BytesIO()
    torch.save(anything, file)
    return file.getvalue()


def _train_step(client, name):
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
    _train_step(client, name)
    gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    after = {f"{key} after a step": value for key, value in outputs().items()}
    return before | {"gradients": torch.cat(gradients).numpy()} | after


def call(client, function, *args):
    """Any function of a client's programs."""
    return getattr(importlib.import_module(f"tests.clients.{client}_programs"), function)(*args)
