"""The benchmark runs from end to end on a tiny graph. Nothing here asserts a timing."""

import pytest
import torch

import mpkernels
from benchmarks import __main__ as cli
from benchmarks import limit, memory
from benchmarks.agreement import DisagreementError, check_agreement
from benchmarks.contenders.torch_sparse import TorchSparse
from benchmarks.gpu.results import GpuResults
from benchmarks.graphs import GRAPHS
from benchmarks.kernels import Arena
from benchmarks.ops import OPS, Workload
from benchmarks.results import BOTH, FORWARD, US, Cell, Footprint, Results
from benchmarks.small import TASKS
from benchmarks.targets import verdicts
from benchmarks.timing import Schedule, Trial


@pytest.fixture
def bench(monkeypatch, tmp_path):
    monkeypatch.setattr(cli, "_DOCS", tmp_path / "docs")
    monkeypatch.setenv("MPKERNELS_DATA", str(tmp_path))
    # Each bare loop takes a second to compile.
    monkeypatch.setattr(limit, "_PASSES", {"copy_u_max": limit._PASSES["copy_u_max"]})
    quick = f"--graphs tiny --widths 8 --repeats 1 --threads {torch.get_num_threads()}"
    return lambda options, *more: cli.main([*quick.split(), *options.split(), *map(str, more)])


def test_every_op_agrees_with_every_peer_and_is_reported(bench, dgl, tmp_path):
    pytest.importorskip("torch_geometric")
    bench("--out", tmp_path)
    results = Results.joined([tmp_path / "benchmark.json"])
    assert {cell.op for cell in results.cells} == OPS.keys()
    assert [cell.op for cell in results.cells if cell.share(BOTH)] == ["copy_u_max"]
    assert results.small.keys() == TASKS.keys()
    assert [row.op for row in results.sampling] == ["neighbours", "walks"]
    assert results.cells[-1].seconds[BOTH].keys() == {US, "dgl", "pyg"}
    if memory.can_measure():
        assert {f.op for f in results.footprints} == OPS.keys() - {"edge_softmax_heads"}
        assert all(f.peak.keys() == {US, "dgl", "pyg"} for f in results.footprints)
    targets = [v.target for v in verdicts(results) if v.title.startswith(("dot attention", "two"))]
    assert targets == [10, 6, 6, 10, 10, 1.25, 1.25]
    page = (tmp_path / "benchmark.md").read_text()
    assert all(f"### {op.title}\n" in page for op in OPS.values())
    assert "<svg" in (tmp_path / "benchmark.svg").read_text()

    bench("--redraw", tmp_path / "benchmark.json", "--out", tmp_path / "again")
    assert (tmp_path / "again/benchmark.md").read_text() == page


def test_a_partial_run_skips_missing_graphs_and_spares_the_docs(bench, tmp_path, capsys):
    bench("--ops u_dot_v --peers torch --graphs tolokers tiny")
    printed = capsys.readouterr().out
    assert "Skipping tolokers: set MPKERNELS_DATA" in printed
    assert "u_dot_v, tiny, width 8" in printed
    bench("--ops u_dot_v --peers --out", tmp_path / "docs")
    assert not (tmp_path / "docs").exists()


def test_a_wrong_gradient_stops_the_run(bench, monkeypatch):
    monkeypatch.setattr(TorchSparse, "_transposed_matrix", TorchSparse._matrix)
    with pytest.raises(SystemExit, match=r"copy_u sum .* gradient 1"):
        bench("--ops copy_u_sum --peers torch")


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
    with pytest.raises(SystemExit, match=r"two GATConv, dropout .* the output"):
        bench("--ops gat_dropout --peers pyg")


@pytest.mark.parametrize("name", ["gat_dropout", "gatv2_dropout"])
def test_every_library_is_timed_with_its_dropout_on(name, dgl):
    pytest.importorskip("torch_geometric")
    op, edges = OPS[name], GRAPHS["tiny"]()
    inputs = Workload(edges, *op.widths).inputs(op)
    for ways in Arena(edges, ["dgl", "pyg"]).ways.values():
        kernels = [way.kernel(op) for way in ways if way.offers(op)]
        assert kernels and not any(kernel(*inputs).equal(kernel(*inputs)) for kernel in kernels)


def test_heads_divide_the_width_and_layers_keep_to_their_graph():
    assert OPS["dot_attention"].widths_on("skewed", [16, 50, 64]) == [16, 64]
    assert OPS["gat"].widths_on("tolokers", [16]) == (64,)
    assert not OPS["gat"].widths_on("skewed", [64])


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
