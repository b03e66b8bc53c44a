"""Training steps of whole DGL programs on a GPU, with more and more of each fused."""

import os
from contextlib import AbstractContextManager, suppress
from typing import Any
from unittest.mock import patch

import torch

import mpkernels
import mpkernels.compat
from benchmarks.gpu.card import Card
from benchmarks.gpu.results import WAYS, ModelRow
from benchmarks.models import catalogue
from benchmarks.models.measure import check_outcomes
from benchmarks.models.programs import Program
from benchmarks.models.training import Training
from benchmarks.timing import Schedule, Trial

# The others need DGL's source or their own packages.
MODELS = {name: x for name, x in catalogue.MODELS.items() if x.code == "ours"}


def measure(name: str, card: Card, schedule: Schedule) -> ModelRow:
    mpkernels.compat.install()
    row = ModelRow(name, MODELS[name].size, {}, {})
    with suppress(torch.OutOfMemoryError):
        _fill(row, _moved(MODELS[name].build(), card.device), card, schedule)
    return row


def _moved(program: Program, device: torch.device) -> Program:
    """With one batch that stays on the device, since collating is the host's work."""
    batch = [part.to(device) for part in program.batch()]
    return program._replace(model=program.model.to(device), batch=lambda: batch)


def _fill(row: ModelRow, program: Program, card: Card, schedule: Schedule) -> None:
    fused = program._replace(forward=mpkernels.fuse(program.forward))
    weights = {name: x.clone() for name, x in program.model.state_dict().items()}
    outcomes = []
    for way, each in zip(WAYS, (program, program, fused), strict=True):
        training = Training(each)
        with _fusing(way != "plain"):
            outcomes.append(training.outcome(weights))
            check_outcomes(f"{row.op}, {way}", outcomes[-1], outcomes[0])
            training.step()  # compiles the kernels, and makes the optimiser's state
            row.seconds.update(schedule.race({way: Trial.of(training.step)}))
            training.optimizer.zero_grad()
            row.peak[way] = card.gauge(training.step)[0]


def _fusing(is_on: bool) -> AbstractContextManager[Any]:
    return patch.dict(os.environ, MPKERNELS_FUSE=str(int(is_on)))
