import importlib
import sys
from itertools import combinations, pairwise
from pathlib import Path

import pytest

from tests.data import tiny

EXAMPLES = Path(__file__).parents[2] / "examples"


def cliques_and_paths():
    """TU tables in which only the edges tell the two classes apart."""
    edges, owners, labels = [], [], []
    for graph in range(40):
        nodes = [len(owners) + i for i in range(1, 6)]
        clique = graph % 2
        for u, v in combinations(nodes, 2) if clique else pairwise(nodes):
            edges += [f"{u}, {v}", f"{v}, {u}"]
        owners += [str(graph + 1)] * len(nodes)
        labels.append(str(clique))
    tables = {"A": edges, "graph_indicator": owners, "graph_labels": labels}
    tables["node_labels"] = ["0"] * len(owners)
    return {name: "\n".join(lines) for name, lines in tables.items()}


@pytest.fixture
def example(monkeypatch):
    """Imports an example by name."""
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def run(example, tmp_path, monkeypatch, capsys):
    """Runs an example on tiny data sets, and gives the last number that it prints."""
    tiny.write_planetoid(tmp_path, "cora")
    tiny.write_tu(tmp_path, cliques_and_paths(), "MUTAG")
    monkeypatch.setenv("MPKERNELS_DATA", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pooch", None)  # Nothing may be downloaded.

    def run(name, *flags):
        monkeypatch.setattr(sys, "argv", [name, *map(str, flags)])
        example(name).main()
        return float(capsys.readouterr().out.split()[-1])

    return run
