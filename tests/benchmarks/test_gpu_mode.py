"""The GPU mode on CPU tensors, with stand-in clocks. Only the card itself is left out."""

import re
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch

import mpkernels
from benchmarks import __main__ as cli
from benchmarks.agreement import DisagreementError
from benchmarks.contenders.dgl_api import DglApi
from benchmarks.contenders.torch_sparse import TorchSparse
from benchmarks.gpu import graphs, models, run
from benchmarks.gpu.card import Card
from benchmarks.gpu.kernels import GpuArena
from benchmarks.gpu.results import GpuCell, GpuResults
from benchmarks.graphs import skewed
from benchmarks.models.catalogue import Model
from benchmarks.ops import OPS, Workload
from benchmarks.results import BOTH, MODES, US
from tests.compat.conftest import without_dgl  # noqa: F401  a fixture


@pytest.fixture
def bench(monkeypatch, tmp_path, without_dgl):  # noqa: F811
    """Runs the command into a folder, and gives back its results and its page."""
    meters = lambda f: (2e-3, f()), lambda f: (4e-5, f()), lambda f: (8_000_000, f())
    card = Card("A card", torch.device("cpu"), *meters)
    monkeypatch.setattr(Card, "current", lambda: card)
    monkeypatch.setattr(cli, "_check_gpu", lambda: None)
    monkeypatch.setattr(cli, "DOCS", tmp_path / "docs")
    monkeypatch.setattr(run, "_HOST_GRAPH", (50, 200))
    monkeypatch.setitem(graphs.GRAPHS, "tiny", lambda: skewed(40, 400))
    monkeypatch.setitem(graphs.GENERATED, "skewed-1m", (100, 600))
    gated = Model("ours", "small", "benchmarks.models.programs.gated_gcn", arguments=(2, 10, 1))
    monkeypatch.setattr(models, "MODELS", {"GatedGCN": gated})
    quick = (
        f"--device cuda --graphs tiny --widths 8 --repeats 1 --threads {torch.get_num_threads()}"
    )

    def main(folder, options="", *more):
        out = tmp_path / folder
        cli.main([*quick.split(), *options.split(), *map(str, more), "--out", str(out)])
        assert {path.name for path in out.iterdir()} == {"benchmark-cuda.json", "benchmark-cuda.md"}
        page = (out / "benchmark-cuda.md").read_text(encoding="utf-8")
        return GpuResults.joined([out / "benchmark-cuda.json"]), page

    return main


def test_every_op_agrees_with_its_peers_and_is_reported(bench):
    pytest.importorskip("torch_geometric")
    results, page = bench("all", "--graphs tiny skewed-1m")
    layers = {name for name, op in OPS.items() if op.layer}
    assert {cell.op for cell in results.cells} == OPS.keys()
    assert {cell.op for cell in results.host} == OPS.keys() - layers
    assert {footprint.op for footprint in results.footprints} == layers
    assert all(cell.seconds[BOTH]["pyg"] == 2e-3 for cell in results.cells)
    assert "| skewed-1m | 8 | 2.00 / 2.00 | 2.00 / 2.00 | 2.00 / 2.00 |" in page
    assert "| copy_u sum | 40.0 / 40.0 | 40.0 / 40.0 | 40.0 / 40.0 |" in page
    assert f"| GatedGCN | small |{' 2.00 ms, 8 MB |' * 3}" in page


def test_the_headline_needs_no_data_folder(bench, monkeypatch):
    monkeypatch.delenv("MPKERNELS_DATA", raising=False)
    assert set(run.HEADLINE.graphs) <= graphs.GENERATED.keys()
    results, _ = bench("out", "--headline --graphs skewed-1m --peers torch")
    assert {*results.ops, run.HOST} == set(run.HEADLINE.ops)


@pytest.mark.parametrize(
    ("owner", "method", "row"),
    [
        (TorchSparse, "_sampled", "| 2.00 / 2.00 | out of memory | - |"),
        (TorchSparse, "__init__", "| 2.00 / 2.00 | out of memory | - |"),
        (DglApi, "u_dot_v", "| out of memory | - | - |"),
    ],
)
def test_running_out_of_memory_is_recorded(bench, monkeypatch, owner, method, row):
    def exhaust(*args):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(owner, method, exhaust)
    results, page = bench("out", "--ops u_dot_v u_add_v --peers torch")
    assert f"| tiny | 8 {row}" in page.partition("### u_dot_v")[2].partition("###")[0]
    assert US in results.cells[1].seconds[BOTH]


def test_a_wrong_answer_fails_the_run_but_costs_only_its_own_cell(bench, monkeypatch, tmp_path):
    monkeypatch.setattr(TorchSparse, "_transposed_matrix", TorchSparse._matrix)
    with pytest.raises(SystemExit, match="Failed: copy_u_sum on tiny at width 8: Disagreement"):
        bench("out", "--ops u_add_v copy_u_sum copy_u_max --peers torch")
    saved = GpuResults.joined([tmp_path / "out" / "benchmark-cuda.json"])
    assert saved.ops == ["copy_u_max", "u_add_v"]


@pytest.mark.parametrize(("error", "agrees"), [(1e-3, True), (0.1, False)])
def test_the_gradients_of_attention_layers_may_differ_by_a_few_flips(error, agrees):
    class Rough(DglApi):
        def attention_layers(self, layer):
            layers = super().attention_layers(layer)
            return lambda x, weights: layers(x + error * (x - x.detach()), weights)

    edges = skewed(40, 400)
    arena = GpuArena("tiny", edges, [])
    with nullcontext() if agrees else pytest.raises(DisagreementError, match="gradient 1"):
        arena.check("pyg", Rough(mpkernels, edges), OPS["gatv2"], Workload(edges, 64))


def test_parts_join_into_the_page_of_one_run(bench, tmp_path):
    options = "--ops u_dot_v host --peers torch --graphs"
    _, whole = bench("whole", options, "tiny", "skewed-1m")
    for name in ("tiny", "skewed-1m"):
        bench(name, options, name)
    parts = [tmp_path / name / "benchmark-cuda.json" for name in ("tiny", "skewed-1m")]
    assert bench("joined", "--device cpu --redraw", *parts)[1] == whole


def test_a_mean_leaves_out_the_cells_that_did_not_fit():
    def cell(width, **peers):
        seconds = {mode: {US: 1.0, **peers} for mode in MODES}
        return GpuCell("copy_u_max", "tiny", width, seconds, [] if peers else ["pyg"])

    results = GpuResults([], [cell(1, pyg=2), cell(2, pyg=18), cell(3)])
    assert results.speedup("copy_u_max", BOTH, "pyg") == pytest.approx(6)


def test_generated_edges_are_distinct_skewed_and_repeatable():
    edges, again = (graphs.skewed_on(torch.device("cpu"), 1000, 10_000) for _ in range(2))
    assert len((edges.src * 1000 + edges.dst).unique()) == len(edges) == 10_000
    assert min(edges.src.bincount().max(), edges.dst.bincount().max()) > 150
    assert edges.src.equal(again.src) and edges.dst.equal(again.dst)


@pytest.mark.slow
def test_host_time_is_measured_without_a_gpu():
    command = [sys.executable, "-m", "benchmarks.gpu.host", "--samples", "1"]
    assert re.search(r"\| dot_attention \| [\d.]+ \|", subprocess.check_output(command, text=True))


def test_without_a_gpu_the_error_says_so(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="needs an NVIDIA GPU"):
        cli.main(["--device", "cuda"])


@pytest.mark.parametrize(
    "options",
    [
        "cuda --peers dgl",
        "cuda --ops small",
        "cpu --ops host",
        "cpu --graphs skewed-1m",
        "cpu --headline",
    ],
)
def test_a_device_refuses_the_choices_of_the_other(options, capsys):
    with pytest.raises(SystemExit):
        cli.main(["--device", *options.split()])
    assert options.replace(" ", " has no ", 1) in capsys.readouterr().err
