import importlib
import random
import sys
from itertools import combinations, pairwise, permutations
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


@pytest.fixture
def families(run, tmp_path):
    """Thirty families of four. Some facts are held out, but each one's mirror image is known."""
    lines = {"train": [], "valid": [], "test": []}
    for family in range(30):
        for a, b in permutations(range(4), 2):
            split = {(0, 1): "valid", (2, 3): "test"}.get((a, b), "train")
            lines[split].append(f"{family:03}{a}\t_kin_{family % 2}\t{family:03}{b}\n")
    (tmp_path / "WN18RR").mkdir()
    for split, facts in lines.items():
        (tmp_path / f"WN18RR/{split}.txt").write_text("".join(facts))
    return tmp_path / "WN18RR"


@pytest.fixture
def tastes(tmp_path):
    """Each user keeps to one of eight genres, whose ten films are about equally popular."""
    rng = random.Random(0)
    rows = [
        (user, user % 8 * 10 + film, 5, rng.randrange(10**6))
        for user in range(200)
        for film in rng.sample(range(10), 7)
    ]
    path = tmp_path / "movietweetings/ratings.dat"
    path.parent.mkdir()
    path.write_text("".join("::".join(map(str, row)) + "\n" for row in rows))
    return path
