import importlib
import sys
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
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


def pairs():
    """Arrays of tolokers in which a node's label is the feature of its one neighbour."""
    rng = np.random.default_rng(0)
    features, parts = rng.normal(size=(300, 1)), rng.integers(3, size=(10, 300))
    masks = {f"{name}_masks": parts == i for i, name in enumerate(["train", "val", "test"])}
    return masks | {
        "edges": np.arange(300).reshape(-1, 2),
        "node_features": features.astype(np.float32),
        "node_labels": (features[np.arange(300) ^ 1, 0] > 0).astype(np.int64),
    }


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
    tiny.write_tolokers(tmp_path, **pairs())
    monkeypatch.setenv("MPKERNELS_DATA", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pooch", None)  # Nothing may be downloaded.

    def run(name, *flags):
        monkeypatch.setattr(sys, "argv", [name, *map(str, flags)])
        example(name).main()
        return float(capsys.readouterr().out.split()[-1])

    return run
