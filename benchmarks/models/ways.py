"""The contenders: what each makes of a DGL program."""

from collections.abc import Callable

import torch

import mpkernels
from benchmarks.models.programs import Program
from benchmarks.results import US

DGL, FUSED, PYG, COMPILED = "dgl", "fused", "pyg", "compiled pyg"


def _fused(program: Program) -> Program:
    return program._replace(model=mpkernels.fuse(program.model))


def _in_pyg(program: Program) -> Program:
    from benchmarks.models.pyg import ported  # It imports ``dgl``, which only a worker has.

    return ported(program)


def _compiled(program: Program) -> Program:
    """With dynamic shapes, since real batches differ in size."""
    return _in_pyg(program)._replace(forward=torch.compile(program.forward, dynamic=True))


WAYS: dict[str, Callable[[Program], Program]] = {
    DGL: lambda program: program,
    US: lambda program: program,
    FUSED: _fused,
    PYG: _in_pyg,
    COMPILED: _compiled,
}
