"""The sweep runs at toy size and catches wrong answers. Nothing here asserts a timing."""

from dataclasses import replace
from itertools import cycle

import pytest
import torch

import mpkernels
from benchmarks.results import FORWARD
from benchmarks.sweep import __main__ as cli
from benchmarks.sweep import measure, report
from benchmarks.sweep.cases import GROUPS, Case
from benchmarks.sweep.cliffs import find_cliffs
from benchmarks.sweep.measure import Cell, SweepGraph
from benchmarks.timing import Schedule
from mpkernels._backends.cpu import runtime

COPY = Case("copy", "u", "sum", ((16,),))


@pytest.fixture
def sweep(monkeypatch):
    """Plain torch is a peer at any size, and what the sweep selects is put back."""
    monkeypatch.setattr(measure, "TORCH_FROM", 0)
    monkeypatch.setattr(runtime, "isa", runtime.isa)
    threads = torch.get_num_threads()
    quick = ["--edges", "60", "--repeats", "1", "--threads", str(threads)]
    yield lambda *options: cli.main([*quick, *map(str, options)])
    torch.set_num_threads(threads)


def test_each_group_agrees_with_its_peers_and_is_reported(sweep, dgl, monkeypatch, tmp_path):
    # A prime stride spreads over the axes. `make sweep` checks the whole product.
    for group, cases in GROUPS.items():
        monkeypatch.setitem(GROUPS, group, list(cases())[::13].copy)
    sweep("--isas", runtime.instruction_sets()[0], "--out", tmp_path)
    page = (tmp_path / "sweep.md").read_text()
    own = {"half": ["float32"], "hub": ["one thread"]}
    for group in GROUPS:
        assert all(f"| {group} | {peer} |" in page for peer in own.get(group, ["DGL", "torch"]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("spoil", "part"),
    [(lambda x: x.roll(1, 0), "the output"), (lambda x: x + (x - x.detach()), "gradient 1")],
)
def test_a_wrong_answer_stops_the_sweep(sweep, monkeypatch, tmp_path, dtype, spoil, part):
    right = mpkernels.ops.edge_softmax
    monkeypatch.setattr(mpkernels.ops, "edge_softmax", lambda *args: spoil(right(*args)))
    with pytest.raises(SystemExit, match=f"disagree.*edge_softmax.*{part}"):
        sweep("--groups", "operators", "--match", f"softmax.* {dtype}", "--out", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("lucky", [0, 1])
def test_every_way_gets_its_best_round_whoever_wins_the_first(sweep, lucky):
    rounds = [[1, 9, 8], [9, 2, 3]]  # ours, and torch's two ways
    ticks = cycle(rounds[lucky] + rounds[1 - lucky])
    schedule = Schedule(repeats=1, clock=lambda call: (next(ticks), call()))
    graph = SweepGraph("uniform", 60, runtime.instruction_sets()[:1], torch.get_num_threads(), None)
    cells = graph.measure("widths", COPY, schedule)
    assert [cell.speedups() for cell in cells] == [{"torch": 2}, {"torch": 2}]


def test_the_sweep_writes_no_page_into_the_manual(sweep, monkeypatch, tmp_path):
    monkeypatch.setattr("benchmarks.report.DOCS", tmp_path.resolve())
    sweep("--groups", "half", "--match", "copy_u sum", "--out", tmp_path)
    assert not list(tmp_path.iterdir())


def test_slower_cells_and_cliffs_are_listed():
    def cell(width, seconds):
        case = replace(COPY, shapes=((width,),))
        return Cell("widths", case, FORWARD, "avx2", seconds, {"DGL": 8})

    cells = [cell(16, 1), cell(32, 2), cell(33, 16), cell(128, 8)]
    assert [(c.cell, c.axis, round(c.height)) for c in find_cliffs(cells)] == [
        (cells[2], "shapes", 5)
    ]
    slower = report.findings(cells).split("## ")[2]
    assert slower.count("copy_u") == 1
    assert "| `copy_u sum [33] float32 uniform 10,000` | DGL | 0.500 / - |" in slower
