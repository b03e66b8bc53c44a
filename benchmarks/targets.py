"""The speed and memory that the project holds itself to, beside what a run measured."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.ops import OPS
from benchmarks.results import BOTH, FORWARD, MODES, NAMES, US, Cell, Results, mean
from benchmarks.sampling import SAMPLING_TASKS
from benchmarks.small import TASKS


class Verdict(NamedTuple):
    title: str
    measured: float
    target: float
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.measured <= self.target if self.at_most else self.measured >= self.target


def verdicts(results: Results) -> Iterator[Verdict]:
    """One for each target that the run has the figures for."""
    for name, op in OPS.items():
        for mode in MODES if op.is_builtin else [BOTH]:
            if ratio := mean(results.speedups(name, mode, "dgl")):
                yield Verdict(f"{op.title}, {mode}: times DGL", ratio, op.target)
    for name in ("copy_u_sum", "u_mul_e_sum", "u_dot_v"):
        for mode in MODES:
            if share := results.share(name, mode):
                yield Verdict(f"{OPS[name].title}, {mode}: share of the limit", share, 0.8)
    yield from _worst_cell(results)
    for mode in MODES:
        if ratio := mean(results.speedups("u_dot_v", mode, "torch")):
            yield Verdict(f"u_dot_v, {mode}: times sampled_addmm", ratio, 2)
    yield from _cost_of_dot_backward(results)
    for key, seconds in results.small.items():
        if "dgl" in seconds:
            task = TASKS[key]
            yield Verdict(f"{task.title}: times DGL", seconds["dgl"] / seconds[US], task.target)
    yield from _sampling(results)
    if calls := [f for f in results.footprints if not OPS[f.op].layer]:
        share, name = max(((f.peak[US] - f.results) / f.messages, f.op) for f in calls)
        # Storing every message would make this 1 or more.
        title = f"most scratch ({OPS[name].title}): share of one edges-by-width tensor"
        yield Verdict(title, max(share, 0), 0.25, at_most=True)


def place(cell: Cell) -> str:
    return f"{OPS[cell.op].title}, {cell.graph}, width {cell.width}"


def _sampling(results: Results) -> Iterator[Verdict]:
    for op, task in SAMPLING_TASKS.items():
        timings = (row.seconds for row in results.sampling if row.op == op)
        if ratio := mean(seconds["dgl"] / seconds[US] for seconds in timings if "dgl" in seconds):
            yield Verdict(f"{task.title}: times DGL", ratio, task.target)


def _worst_cell(results: Results) -> Iterator[Verdict]:
    ratios = [
        (seconds[peer] / seconds[US], f"worst cell ({place(cell)}, {mode}): times {NAMES[peer]}")
        for cell in results.cells
        for mode, seconds in cell.seconds.items()
        for peer in seconds.keys() - {US}
    ]
    if ratios:
        ratio, title = min(ratios)
        yield Verdict(title, ratio, 0.95)


def _cost_of_dot_backward(results: Results) -> Iterator[Verdict]:
    """The backward pass is two weighted sums, so 2 is what it should cost."""
    weighted = {(c.graph, c.width): c for c in results.cells if c.op == "u_mul_e_sum"}
    ratios = [
        (dot.seconds[BOTH][US] - dot.seconds[FORWARD][US])
        / weighted[dot.graph, dot.width].seconds[FORWARD][US]
        for dot in results.cells
        if dot.op == "u_dot_v" and (dot.graph, dot.width) in weighted
    ]
    # On a noisy machine the difference of two medians can come out negative.
    if ratio := mean(ratio for ratio in ratios if ratio > 0):
        yield Verdict("u_dot_v's backward: time of one forward u_mul_e sum", ratio, 2.5, True)
