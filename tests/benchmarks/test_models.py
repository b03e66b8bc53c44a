"""The benchmark's own programs agree with DGL at tiny sizes. tests/clients runs it end to end."""

import runpy
import sys
from types import SimpleNamespace

import pytest
import torch

import mpkernels
from benchmarks.agreement import DisagreementError
from benchmarks.models import __main__ as cli
from benchmarks.models import programs
from benchmarks.models.catalogue import MODELS
from benchmarks.models.measure import check_outcomes
from benchmarks.models.programs import Program, regress
from benchmarks.models.report import DGL, Row, Run
from benchmarks.models.training import Training
from benchmarks.report import DOCS
from benchmarks.results import US

TINY = {
    "GAT-mailbox": {"graphs": 2, "nodes": 12, "heads": 2, "layers": 2},
    "GraphTransformer": {"graphs": 2, "nodes": 12, "layers": 2},
    "NGCF": {"users": 9, "items": 14, "ratings": 60, "layers": 2},
    "R-GCN": {"entities": 20, "edges": 80, "relations": 5},
    "GatedGCN": {"graphs": 2, "nodes": 12, "layers": 2},
    "MeshGraphNet": {"side": 4, "layers": 2},
    "GAT-ops": {"nodes": 20, "degree": 4, "width": 16},
}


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
def test_a_program_gives_dgls_outputs_and_gradients(dgl, name):
    ours, theirs = (Training(build(name, library)) for library in (mpkernels, dgl))
    assert isinstance(ours.program.batch()[0], mpkernels.DGLGraph)
    assert isinstance(theirs.program.batch()[0], dgl.DGLGraph)
    check_outcomes(name, *(each.outcome(theirs.weights()) for each in (ours, theirs)))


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


def test_runs_are_saved_as_they_go_and_only_a_whole_one_reaches_the_manual(monkeypatch, tmp_path):
    def measure(name, threads, budget):
        if name == last:
            raise KeyboardInterrupt
        return Row({DGL: 0.2, US: 0.1}, {DGL: 30_000_000, US: 20_000_000}, products=0.025)

    *others, last = MODELS
    page, first, second = (tmp_path / name for name in ("performance.md", "1.json", "2.json"))
    page.write_text(before := (DOCS / page.name).read_text())
    monkeypatch.setattr(cli, "DOCS", tmp_path)
    monkeypatch.setattr(cli, "measure", measure)
    with pytest.raises(KeyboardInterrupt):
        cli.main(["--out", str(first)])
    assert list(Run.joined([first]).rows) == others

    name, last = last, None
    cli.main(["--models", name, "--out", str(second)])
    assert page.read_text() == before

    cli.main(["--redraw", str(first), str(second)])
    after = page.read_text()
    assert after.count("| 200 | 100 | 2.00 | 30.0 | 20.0 | 25% |") == len(MODELS)
    assert "**2.00**" in after
    assert after.partition("<!-- end -->")[2] == before.partition("<!-- end -->")[2]
