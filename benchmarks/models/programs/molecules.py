"""dgllife's predictors at their default sizes."""

from functools import partial

from dgllife.model import AttentiveFPPredictor, MPNNPredictor

from benchmarks.models.programs import Program, data, regress

ATOM, BOND = 74, 13  # the widths of its canonical features


def mpnn() -> Program:
    samples = data.molecules(64, ATOM, BOND)
    return Program(MPNNPredictor(ATOM, BOND), partial(data.collate, samples), regress)


def attentive_fp() -> Program:
    samples = data.molecules(128, ATOM, BOND)
    return Program(AttentiveFPPredictor(ATOM, BOND), partial(data.collate, samples), regress)
