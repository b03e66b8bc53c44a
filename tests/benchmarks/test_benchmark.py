"""The benchmark runs from end to end on a tiny graph. Nothing here asserts a timing."""

import json
from collections import Counter

import pytest
import torch

import mpkernels
from benchmarks import __main__ as cli
from benchmarks import memory, page, report, small
from benchmarks.agreement import DisagreementError, check_agreement
from benchmarks.bare_loop import BareLoops
from benchmarks.contenders.torch_sparse import TorchSparse
from benchmarks.gpu.results import GpuResults
from benchmarks.graphs import GRAPHS, skewed
from benchmarks.kernels import Arena
from benchmarks.ops import OPS, Workload
from benchmarks.results import BOTH, FORWARD, US, Cell, Footprint, Results
from benchmarks.run import ALL_OPS
from benchmarks.small import TASKS
from benchmarks.timing import MIN_CALLS, Schedule, Trial


@pytest.fixture
def bench(monkeypatch, tmp_path):
    monkeypatch.setattr(cli, "DOCS", tmp_path / "docs")
    monkeypatch.setenv("MPKERNELS_DATA", str(tmp_path))
    monkeypatch.setitem(GRAPHS, "tiny", lambda: skewed(40, 400))
    monkeypatch.setattr("gc.collect", lambda: None)  # It would scan the whole suite's objects.
    monkeypatch.setattr(small, "_MEMBERS", 4)
    # Each bare loop takes a second to compile.
    monkeypatch.setattr(BareLoops, "fastest", lambda *_: Trial.of(lambda: None))
    quick = f"--graphs tiny --widths 8 --repeats 1 --threads {torch.get_num_threads()}"
    return lambda options, *more: cli.main([*quick.split(), *options.split(), *map(str, more)])


def test_every_op_agrees_with_every_peer_and_is_reported(bench, dgl, tmp_path):
    pytest.importorskip("torch_geometric")
    bench("--ops", *ALL_OPS, "--out", tmp_path)
    results = Results.joined([tmp_path / "benchmark.json"])
    assert {cell.op for cell in results.cells} == OPS.keys()
    assert results.small.keys() == TASKS.keys()
    assert [row.op for row in results.sampling] == ["neighbours", "walks"]
    assert results.cells[-1].seconds[BOTH].keys() == {US, "dgl", "pyg"}
    if memory.can_measure():
        assert {f.op for f in results.footprints} == OPS.keys() - {
            "edge_softmax_heads",
            "dot_attention_shapes",
        }
        assert all(f.peak.keys() >= {US, "dgl", "pyg"} for f in results.footprints)
    written = (tmp_path / "benchmark.md").read_text()
    assert all(f"| {op.title} | " in written for op in OPS.values())
    assert "<svg" in (tmp_path / "benchmark.svg").read_text()


def test_the_manual_has_the_page_of_its_data():
    results = Results.joined([report.DOCS / "benchmark.json"])
    stale = "run `python -m benchmarks --redraw docs/benchmark.json`"
    assert (report.DOCS / "benchmark.md").read_text("utf-8") == page.page(results), stale


def test_a_partial_run_skips_missing_graphs_and_spares_the_docs(bench, tmp_path, capsys):
    bench("--ops u_dot_v --peers torch --graphs tolokers tiny")
    printed = capsys.readouterr().out
    assert "Skipping tolokers: set MPKERNELS_DATA" in printed
    assert "u_dot_v, tiny, width 8" in printed
    bench("--ops u_dot_v --peers --out", tmp_path / "docs")
    assert not (tmp_path / "docs").exists()


def test_only_a_full_run_replaces_the_manuals_page(monkeypatch, tmp_path):
    def run(plan, save):
        save(results := Results([f"{len(plan.ops)} ops"]))
        return results, plan

    monkeypatch.setattr(cli, "run", run)
    monkeypatch.setattr(cli, "DOCS", tmp_path / "docs")
    monkeypatch.setattr(cli, "_UNFINISHED", tmp_path / "build")
    cli.main([])
    full = {path: path.read_text() for path in tmp_path.glob("*/*")}
    assert full.keys() >= {tmp_path / "docs/benchmark.md", tmp_path / "build/benchmark.json"}
    cli.main(["--ops", "small"])
    assert {path: path.read_text() for path in full} == full


def test_a_wrong_gradient_stops_the_run_and_earlier_cells_are_saved(bench, monkeypatch, tmp_path):
    monkeypatch.setattr(TorchSparse, "_transposed_matrix", TorchSparse._matrix)
    with pytest.raises(SystemExit, match=r"u_mul_e sum .* gradient 1"):
        bench("--ops u_add_v copy_u_max u_mul_e_sum --peers torch --out", tmp_path)
    assert Results.joined([tmp_path / "benchmark.json"]).ops == ["copy_u_max", "u_add_v"]


def test_a_sampler_that_draws_too_few_edges_stops_the_run(bench, monkeypatch):
    sampler = mpkernels.dataloading.NeighborSampler([15, 9, 5])
    monkeypatch.setattr(mpkernels.dataloading, "NeighborSampler", lambda *_, fused: sampler)
    with pytest.raises(SystemExit, match=r"NeighborSampler.* does not follow the graph"):
        bench("--ops sampling --peers")


def test_a_layer_with_misplaced_weights_stops_the_run(bench, monkeypatch):
    pytest.importorskip("torch_geometric")
    names = "benchmarks.contenders.pyg_layers._RENAMED"
    monkeypatch.setattr(
        names, {"fc.weight": "lin.weight", "attn_l": "att_dst", "attn_r": "att_src"}
    )
    with pytest.raises(SystemExit, match=r"two GATConv with dropout .* the output"):
        bench("--ops gat_dropout --peers pyg")


@pytest.mark.parametrize("name", ["gat_dropout", "gatv2_dropout"])
def test_every_library_is_timed_with_its_dropout_on(name, dgl):
    pytest.importorskip("torch_geometric")
    op, edges = OPS[name], GRAPHS["tiny"]()
    inputs = Workload(edges, *op.widths).inputs(op)
    for ways in Arena(edges, ["dgl", "pyg"]).ways.values():
        kernels = [way.kernel(op) for way in ways if way.offers(op)]
        assert kernels and not any(kernel(*inputs).equal(kernel(*inputs)) for kernel in kernels)


def test_later_rows_replace_earlier_ones_in_a_join(bench, tmp_path):
    def cell(op, seconds):
        return Cell(op, "tiny", 64, {mode: {US: seconds} for mode in (FORWARD, BOTH)})

    def footprint(op, peak):
        return Footprint(op, "tiny", 64, 1, 1, {US: peak})

    kept, replaced = cell("u_dot_v", 1.0), cell("gat", 2.0)
    old = Results(["a"], [kept, replaced], {"unbatch": {US: 1.0}}, [footprint("gat", 1)])
    new = Results(["a", "b"], [cell("gat", 3.0), cell("gcn", 4.0)], {}, [footprint("gat", 2)])
    paths = tmp_path / "old.json", tmp_path / "new.json"
    old.save(paths[0])
    new.save(paths[1])
    bench("--redraw", *paths, "--out", tmp_path / "docs")
    joined = Results.joined([tmp_path / "docs/benchmark.json"])
    assert joined == Results(["a", "b"], [kept, *new.cells], old.small, new.footprints)

    GpuResults([]).save(paths[1])
    with pytest.raises(SystemExit):
        bench("--redraw", *paths, "--out", tmp_path / "mixed")


def test_a_file_that_calls_the_bare_loop_a_limit_opens(tmp_path):
    cell = {"op": "u_dot_v", "graph": "tiny", "width": 8, "seconds": {}}
    cell["limit"] = {FORWARD: 1.0, BOTH: 3.0}
    (tmp_path / "old.json").write_text(json.dumps({"setup": [], "small": {}, "cells": [cell]}))
    assert Results.joined([tmp_path / "old.json"]).cells[0].bare_loop == 1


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


def test_a_slow_contender_is_repeated_and_sheds_a_stall():
    ticks = iter([60, 90, 61])
    schedule = Schedule(clock=lambda call: (next(ticks), call()))
    assert schedule.race({"slow": Trial.of(lambda: None)}) == {"slow": 61}


def test_every_way_of_a_peer_is_warmed_up_and_timed(monkeypatch):
    calls, multiply = Counter(), TorchSparse.copy_u_sum

    def counted(way, x):
        calls[type(way), x.requires_grad] += 1
        return multiply(way, x)

    monkeypatch.setattr(TorchSparse, "copy_u_sum", counted)
    monkeypatch.setattr(BareLoops, "fastest", lambda *_: Trial.of(lambda: None))
    arena, slow = Arena(GRAPHS["tiny"](), ["torch"]), Schedule(clock=lambda call: (60, call()))
    arena.measure("copy_u_sum", "tiny", Workload(arena.edges, 8), slow)
    for way in map(type, arena.ways["torch"]):
        assert (calls[way, False], calls[way, True]) == (MIN_CALLS, 1 + MIN_CALLS)


def test_the_page_takes_geometric_means_and_lists_every_loss():
    def cell(width, dgl):
        seconds = {FORWARD: {US: 1.0, "dgl": dgl}, BOTH: {US: 20.0, "dgl": dgl}}
        return Cell("u_add_v", "tiny", width, seconds, bare_loop=dgl / 8)

    text = page.page(Results([], [cell(width, 2 if width % 2 else 8) for width in range(8)]))
    assert "| u_add_v | 4.00 / 0.200 | 0.50 |" in text
    assert "16 comparisons, and a peer is faster in 8." in text
    assert text.count("| forward + backward | DGL | 0.") == 8


@pytest.mark.skipif(not memory.can_measure(), reason="needs Linux with glibc")
def test_peak_memory_sees_a_temporary():
    peak, _ = memory.peak_growth(lambda: torch.ones(25_000_000).sum())
    assert peak == pytest.approx(100e6, rel=0.2)
