"""One row: a model in a fresh process for each contender, checked and then timed in turns."""

import contextlib
import functools
import io
import pickle
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import torch

from benchmarks.agreement import check_agreement
from benchmarks.models.catalogue import ALL, CHECKED_IN_FLOAT64
from benchmarks.models.processes import worker
from benchmarks.models.report import Row
from benchmarks.models.training import Outcome, Training
from benchmarks.models.ways import DGL, FUSED, WAYS
from benchmarks.results import US
from benchmarks.timing import Schedule, Trial, timed

# Where rounding flips a ReLU or a maximum, the outputs barely move but the gradients jump: in
# float32, changing the weights' last bits moves some by 2e-3.
_GRADIENT_TOLERANCE = 2e-2
# Of the largest gradient. Some, like that of a bias before a batch norm, are nothing but rounding.
_NOISE = 1e-5


def measure(name: str, ways: Sequence[str], threads: int, budget: float) -> Row:
    """The first of the ``ways`` gives the weights, and the results that the others must match."""
    with contextlib.ExitStack() as stack:
        processes = {}
        for way in ways:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            processes[way] = stack.enter_context(worker(DGL if way == DGL else US, folder, threads))
        for built in [process.submit(_build, name, way) for way, process in processes.items()]:
            built.result()
        run = {way: functools.partial(_run, processes[way], name, way) for way in ways}

        weights = run[ways[0]](Training.weights)
        first = {way: each(Training.seconds) for way, each in run.items()}
        dtype = torch.float64 if name in CHECKED_IN_FLOAT64 else torch.float32
        want = run[ways[0]](Training.outcome, weights, dtype)
        for way in ways[1:]:
            check_outcomes(f"{name}, {way}", run[way](Training.outcome, weights, dtype), want)
        # A worker times its own step, which leaves out the round trip to it.
        schedule = Schedule(budget, clock=lambda call: (call(), None))
        seconds = schedule.race({way: Trial.of(run[way], Training.seconds) for way in ways})
        resizable = [way for way in ways if way in (US, FUSED) and ALL[name].smaller]
        resized = {way: run[way](_seconds_at_new_size, name) for way in resizable}
        products = run[FUSED](Training.seconds_in_products)
        peak = {way: each(Training.peak_bytes) for way, each in run.items()}
    return Row(seconds, first, resized, peak, products)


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


def _seconds_at_new_size(training: Training, name: str) -> float:
    smaller = ALL[name].build(**ALL[name].smaller)
    return timed(lambda: training.step(smaller.batch))[0]


def _run(
    process: Executor, name: str, way: str, method: Callable[..., Any], *arguments: object
) -> Any:
    """Tensors travel as plain pickles: torch would move each into a file of shared memory."""
    request = pickle.dumps((method, arguments))
    return pickle.loads(process.submit(_call, name, way, request).result())


def _call(name: str, way: str, request: bytes) -> bytes:
    method, arguments = pickle.loads(request)
    return pickle.dumps(method(_training(name, way), *arguments))


def _build(name: str, way: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        _training(name, way)


@functools.cache
def _training(name: str, way: str) -> Training:
    return Training(WAYS[way](ALL[name].build()))
