"""The benchmark runs from end to end on a tiny graph. Nothing here asserts a timing."""

import pytest
import torch

from benchmarks import __main__ as cli
from benchmarks import memory
from benchmarks.agreement import DisagreementError, check_agreement
from benchmarks.contenders.torch_sparse import TorchSparse
from benchmarks.ops import OPS
from benchmarks.results import BOTH, FORWARD, US, Cell, Results
from benchmarks.small import TASKS
from benchmarks.targets import verdicts
from benchmarks.timing import Schedule, Trial


@pytest.fixture
def bench(monkeypatch, tmp_path):
    monkeypatch.setattr(cli, "_DOCS", tmp_path / "docs")
    monkeypatch.setenv("MPKERNELS_DATA", str(tmp_path))
    quick = f"--graphs tiny --widths 5 --repeats 1 --threads {torch.get_num_threads()}"
    return lambda options, *more: cli.main([*quick.split(), *options.split(), *map(str, more)])


def test_every_op_agrees_with_every_peer_and_is_reported(bench, dgl, tmp_path):
    pytest.importorskip("torch_geometric")
    bench("--out", tmp_path)
    results = Results.load(tmp_path / "benchmark.json")
    assert {cell.op for cell in results.cells} == OPS.keys()
    assert results.small.keys() == TASKS.keys()
    assert results.cells[-1].seconds[BOTH].keys() == {US, "dgl", "pyg"}
    page = (tmp_path / "benchmark.md").read_text()
    assert all(f"### {op.title}\n" in page for op in OPS.values())
    assert "<svg" in (tmp_path / "benchmark.svg").read_text()

    bench("--redraw", tmp_path / "benchmark.json", "--out", tmp_path / "again")
    assert (tmp_path / "again/benchmark.md").read_text() == page


def test_a_partial_run_skips_missing_graphs_and_spares_the_docs(bench, tmp_path, capsys):
    bench("--ops u_dot_v --peers torch --graphs tolokers tiny")
    printed = capsys.readouterr().out
    assert "Skipping tolokers: set MPKERNELS_DATA" in printed
    assert "u_dot_v, tiny, width 5" in printed
    bench("--ops u_dot_v --peers --out", tmp_path / "docs")
    assert not (tmp_path / "docs").exists()


def test_a_wrong_gradient_stops_the_run(bench, monkeypatch):
    monkeypatch.setattr(TorchSparse, "_transposed_matrix", TorchSparse._matrix)
    with pytest.raises(SystemExit, match=r"copy_u sum .* gradient 1"):
        bench("--ops copy_u_sum --peers torch")


@pytest.mark.parametrize("wrong", [0.0, float("nan"), float("inf")])
def test_one_wrong_value_in_millions_is_a_disagreement(wrong):
    ours, theirs = torch.ones(2, 3_000_000)
    theirs[-1] = wrong
    with pytest.raises(DisagreementError):
        check_agreement("ones", [ours], [theirs])


def test_contenders_take_turns():
    calls = []
    Schedule(repeats=3).race({name: Trial.of(calls.append, name) for name in "ab"})
    assert "".join(calls) == "ababab"


def test_verdicts_take_geometric_means_and_find_the_worst_cell():
    def cell(width, dgl, pyg):
        seconds = {US: 1.0, "dgl": dgl, "pyg": pyg}
        return Cell("u_add_v", "tiny", width, {FORWARD: seconds, BOTH: seconds | {US: 2.0}})

    forward, both, worst = verdicts(Results([], [cell(1, 1.5, 9), cell(2, 6, 1)]))
    assert (forward.measured, forward.met) == (pytest.approx(3), True)
    assert (both.measured, both.met) == (pytest.approx(1.5), False)
    assert worst.measured == 0.5
    assert "width 2" in worst.title and "PyG" in worst.title


@pytest.mark.skipif(not memory.can_measure(), reason="needs Linux with glibc")
def test_peak_memory_sees_a_temporary():
    peak, _ = memory.peak_growth(lambda: torch.ones(25_000_000).sum())
    assert peak == pytest.approx(100e6, rel=0.2)
