"""The benchmark's own programs agree with DGL at tiny sizes. tests/clients runs it end to end."""

import runpy
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import torch

import mpkernels
from benchmarks.agreement import DisagreementError
from benchmarks.models import __main__ as cli
from benchmarks.models import programs
from benchmarks.models.catalogue import MODELS
from benchmarks.models.measure import check_outcomes
from benchmarks.models.programs import Program, regress
from benchmarks.models.report import Row, Run
from benchmarks.models.training import Training
from benchmarks.models.ways import COMPILED, DGL, FUSED, PYG, WAYS
from benchmarks.results import US
from mpkernels._fusion import scope

TINY = {
    "GAT-mailbox": {"graphs": 2, "nodes": 12, "heads": 2, "layers": 2},
    "GraphTransformer": {"graphs": 2, "nodes": 12, "layers": 2},
    "NGCF": {"users": 9, "items": 14, "ratings": 60, "layers": 2},
    "R-GCN": {"entities": 20, "edges": 80, "relations": 5},
    "GatedGCN": {"graphs": 2, "nodes": 12, "layers": 2},
    "MeshGraphNet": {"side": 4, "layers": 2},
    "GAT-ops": {"nodes": 20, "degree": 4, "width": 16},
}
PAGE = """<!-- make bench-models -->
<!-- end -->
<!-- make bench-models ARGS=--pyg -->
<!-- end -->
"""
ROW = Row(
    seconds={DGL: 0.4, US: 0.2, FUSED: 0.1, PYG: 0.5, COMPILED: 0.3},
    first={US: 0.3, FUSED: 0.5, PYG: 0.6, COMPILED: 20.4},
    resized={US: 0.22, FUSED: 0.12},
    peak={DGL: 30_000_000, FUSED: 15_000_000},
    products=0.025,
)


def build(name, library):
    """A program, with ``library`` as its ``dgl``."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "dgl", library)
        patch.setitem(sys.modules, "dgl.function", library.function)
        data = SimpleNamespace(**runpy.run_module(f"{programs.__name__}.data"))
        patch.setattr(programs, "data", data, raising=False)
        torch.manual_seed(0)
        return runpy.run_module(MODELS[name].module)["build"](**TINY[name])


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.code == "ours"])
def test_a_program_gives_dgls_outputs_and_gradients(dgl, name, monkeypatch):
    ours, theirs = (Training(build(name, library)) for library in (mpkernels, dgl))
    assert isinstance(ours.program.batch()[0], mpkernels.DGLGraph)
    assert isinstance(theirs.program.batch()[0], dgl.DGLGraph)
    want = theirs.outcome(theirs.weights())
    check_outcomes(name, ours.outcome(theirs.weights()), want)

    monkeypatch.setattr(scope, "THRESHOLD", 0)
    with mpkernels.explain() as report:
        check_outcomes(name, Training(WAYS[FUSED](ours.program)).outcome(theirs.weights()), want)
    assert report.calls[0].functions == [type(ours.model).forward.__qualname__]


@pytest.mark.parametrize(
    ("part", "key", "factor"),
    [(0, "loss", 1.001), (1, "large", 1.1), (1, "small", 0), (1, "small", torch.nan)],
)
def test_a_wrong_output_or_gradient_is_an_error(part, key, factor):
    def outcome():
        gradients = {"large": torch.ones(3), "small": torch.full((3,), 1e-4)}
        return {"loss": torch.tensor(2.0)}, gradients | {"noise": torch.randn(3) * 1e-8}

    check_outcomes("model", outcome(), outcome())
    wrong = outcome()
    wrong[part][key] *= factor
    with pytest.raises(DisagreementError, match=key):
        check_outcomes("model", wrong, outcome())


def test_a_step_trains_and_stops_at_nan():
    x, y = torch.randn(2, 5, 3)
    training = Training(Program(torch.nn.Linear(3, 3), lambda: (x, y), regress))
    before = regress(training.model, (x, y))["loss"]
    training.step()
    assert regress(training.model, (x, y))["loss"] < before
    x[0] = torch.nan
    with pytest.raises(FloatingPointError):
        training.step()


@pytest.fixture
def page(monkeypatch, tmp_path):
    """Stands in for the manual's page, in a folder that stands in for docs."""
    monkeypatch.setattr(cli, "DOCS", tmp_path)
    (tmp_path / "performance.md").write_text(PAGE)
    return tmp_path / "performance.md"


def test_runs_are_saved_as_they_go_and_only_a_whole_one_reaches_the_manual(monkeypatch, page):
    def measure(name, *_):
        if name == last:
            raise KeyboardInterrupt
        return ROW

    *others, last = MODELS
    first, second, chart = map(page.with_name, ["1.json", "2.json", "models.svg"])
    monkeypatch.setattr(cli, "measure", measure)
    with pytest.raises(KeyboardInterrupt):
        cli.main(["--out", str(first)])
    assert list(Run.joined([first]).rows) == others

    name, last = last, None
    cli.main(["--models", name, "--out", str(second)])
    assert page.read_text() == PAGE and not chart.exists()

    cli.main(["--redraw", str(first), str(second)])
    after = page.read_text()
    assert after.count("| 400 | 200 | 100 | 2.00 | 4.00 | 16.0 | 30.0 | 15.0 | 0.50 |") == len(
        MODELS
    )
    assert after.count("| +0.30 | 1.10 / 1.20 |") == len(MODELS)
    assert "| **2.00** | **4.00** |  |  |  | **0.50** |" in after
    assert after.partition("<!-- end -->")[2] == PAGE.partition("<!-- end -->")[2]
    labels = list(ElementTree.parse(chart).getroot().itertext())
    assert labels.count("4.0\N{MULTIPLICATION SIGN}") == len(MODELS) + 1

    page.write_text(PAGE)
    cli.main(["--redraw"])
    assert page.read_text() == after


def test_pyg_has_its_own_place_on_the_page(monkeypatch, page):
    monkeypatch.setattr(cli, "measure", lambda *_: ROW)
    cli.main(["--pyg"])
    before, _, after = page.read_text().partition("--pyg")
    assert PAGE.startswith(before) and "| GatedGCN | 500 | 300 | 20.0 | 100 |" in after
