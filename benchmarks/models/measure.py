"""One row of the table: a model in two fresh processes, checked and then timed in turns."""

import contextlib
import functools
import io
import pickle
import tempfile
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import torch

from benchmarks.agreement import check_agreement
from benchmarks.models.catalogue import ALL, CHECKED_IN_FLOAT64
from benchmarks.models.processes import worker
from benchmarks.models.report import DGL, Row
from benchmarks.models.training import Outcome, Training
from benchmarks.results import US
from benchmarks.timing import Schedule, Trial

# Where rounding flips a ReLU or a maximum, the outputs barely move but the gradients jump: in
# float32, changing the weights' last bits moves some by 2e-3.
_GRADIENT_TOLERANCE = 2e-2
# Of the largest gradient. Some, like that of a bias before a batch norm, are nothing but rounding.
_NOISE = 1e-5


def measure(name: str, threads: int, budget: float) -> Row:
    with contextlib.ExitStack() as stack:
        processes = {}
        for library in (DGL, US):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            processes[library] = stack.enter_context(worker(library, folder, threads))
        for built in [process.submit(_build, name) for process in processes.values()]:
            built.result()
        run = {key: functools.partial(_run, process, name) for key, process in processes.items()}

        weights = run[DGL](Training.weights)
        dtype = torch.float64 if name in CHECKED_IN_FLOAT64 else torch.float32
        check_outcomes(name, *(run[key](Training.outcome, weights, dtype) for key in (US, DGL)))
        for each in run.values():
            each(Training.step)  # makes the optimiser's state
        # A worker times its own step, which leaves out the round trip to it.
        schedule = Schedule(budget, clock=lambda call: (call(), None))
        trials = {library: Trial.of(each, Training.seconds) for library, each in run.items()}
        seconds = schedule.race(trials)
        products = run[US](Training.seconds_in_products)
        peak = {library: each(Training.peak_bytes) for library, each in run.items()}
    return Row(seconds, peak, products)


def check_outcomes(name: str, ours: Outcome, theirs: Outcome) -> None:
    """Compares each output, and each weight's gradient."""
    (outputs, gradients), (their_outputs, their_gradients) = ours, theirs
    for key, want in their_outputs.items():
        check_agreement(f"{name}, {key}", [outputs[key]], [want])
    noise = _NOISE * max(gradient.norm() for gradient in their_gradients.values())
    for key, want in their_gradients.items():
        if not gradients[key].dist(want) <= noise:
            what = f"{name}, gradient of {key}"
            check_agreement(what, [gradients[key]], [want], _GRADIENT_TOLERANCE)


def _run(process: Executor, name: str, method: Callable[..., Any], *arguments: object) -> Any:
    """Tensors travel as plain pickles: torch would move each into a file of shared memory."""
    return pickle.loads(process.submit(_call, name, pickle.dumps((method, arguments))).result())


def _call(name: str, request: bytes) -> bytes:
    method, arguments = pickle.loads(request)
    return pickle.dumps(method(_training(name), *arguments))


def _build(name: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        _training(name)


@functools.cache
def _training(name: str) -> Training:
    return Training(ALL[name].build())
