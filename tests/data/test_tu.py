import pickle
import re
import zipfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import mpkernels
from mpkernels import DGLError
from mpkernels.data import BAShapeDataset, KarateClubDataset, LegacyTUDataset, TUDataset
from tests.data import tiny

PATH, LONE_NODE, PAIR = [[0, 1], [1, 0], [1, 2], [2, 1]], [], [[0, 1], [1, 0]]


def contents(dataset):
    return [(g.edges(), dict(g.ndata), dict(g.edata), label) for g, label in dataset]


def test_members_labels_and_fields(root):
    tiny.write_tu(root)
    dataset = TUDataset("TINY")
    graphs, labels = zip(*dataset, strict=True)
    assert [g.num_nodes() for g in graphs] == [3, 1, 3]
    assert [torch.stack(g.edges(), dim=1).tolist() for g in graphs] == [PATH, LONE_NODE, PAIR]
    assert [label.tolist() for label in labels] == [[1], [0], [1]]
    assert (len(dataset), dataset.num_classes, dataset.max_num_node) == (3, 2, 3)
    assert graphs[2].ndata["node_labels"].tolist() == [[1], [1], [0]]
    assert graphs[1].ndata["node_attr"].tolist() == [[3.5, -3]]
    assert graphs[0].edata["edge_labels"].tolist() == [[1], [0], [3], [2]]


@pytest.mark.parametrize(
    "chosen",
    [slice(1, None), [1, -1], range(1, 3), np.array([1, 2]), torch.arange(3) > 0],
    ids=["slice", "list", "range", "array", "mask"],
)
def test_several_indices_give_a_subset(chosen, root):
    tiny.write_tu(root)
    dataset = TUDataset("TINY", transform=mpkernels.add_self_loop)
    assert [(g.num_edges(), int(label)) for g, label in dataset[chosen]] == [(1, 0), (5, 1)]
    assert [len(dataset[:]), len(dataset[chosen][:1]), len(dataset[[]])] == [3, 1, 0]
    assert dataset[torch.tensor([2])][0].num_edges() == 5


def test_regression(root):
    tiny.write_tu(root, tiny.MOLECULES | {"graph_labels": None, "graph_attributes": ".5\n2\n-1\n"})
    dataset = TUDataset("TINY")
    assert dataset.num_classes is None
    assert dataset.graph_labels.tolist() == [[0.5], [2], [-1]]


def test_transform_survives_pickling(root):
    tiny.write_tu(root)
    dataset = pickle.loads(pickle.dumps(TUDataset("TINY", transform=mpkernels.add_self_loop)))
    assert [g.num_edges() for g, _ in dataset] == [7, 1, 5]


def test_saved_edits_last_until_force_reload(root):
    tiny.write_tu(root)
    dataset = LegacyTUDataset("TINY")
    plain = dataset.statistics()
    for g in dataset.graph_lists:
        g.ndata["feat"] = torch.ones(g.num_nodes(), 9)
    dataset.save()
    Path(dataset.save_path, "note").touch()
    assert LegacyTUDataset("TINY").statistics() == (9, *plain[1:])
    assert LegacyTUDataset("TINY", hidden_size=4).statistics() == plain
    assert "feat" not in TUDataset("TINY")[0][0].ndata
    assert LegacyTUDataset("TINY", force_reload=True).statistics() == plain
    assert LegacyTUDataset("TINY").statistics() == plain


def test_a_set_that_cannot_keep_edits_says_so(root):
    tiny.write_tu(root)
    for dataset in KarateClubDataset(), pickle.loads(pickle.dumps(TUDataset("TINY"))):
        with pytest.warns(UserWarning, match="no cache to save to"):
            dataset.save()


def test_only_a_users_save_fails_where_the_cache_cannot_be_written(root, monkeypatch):
    monkeypatch.setattr("mpkernels.data._builtin.save_graphs", Mock(side_effect=DGLError("full")))
    dataset = BAShapeDataset(10, 2, 2, seed=0, verbose=False)
    with pytest.raises(DGLError, match="full"):
        dataset.save()


SAVED_AGAIN = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM and empty rows": lambda text: "\ufeff" + text.replace("\n", "\n \n,\n"),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "tabs": lambda text: text.replace(", ", "\t"),
    "spaces": lambda text: text.replace(", ", " "),
    "Excel": lambda text: "sep=;\n" + text.replace(", ", ";"),
    "floats": lambda text: re.sub(r"(?<![.\d])(\d+)(?![.\d])", r"\1.0", text),
    "savetxt": lambda text: re.sub(r"[-.\d]+", lambda number: f"{float(number[0]):.18e}", text),
}


@pytest.mark.parametrize("change", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
def test_tables_saved_by_another_program(change, root):
    tiny.write_tu(root)
    expected = contents(TUDataset("TINY"))
    tiny.write_tu(root, {table: change(text) for table, text in tiny.MOLECULES.items()})
    torch.testing.assert_close(contents(TUDataset("TINY")), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": None}, r"holds no TINY_A\.txt"),
        ({"graph_labels": None}, "neither graph_labels nor graph_attributes"),
        ({"A": "1, 2\n2, x\n"}, r"TINY_A\.txt, line 2: could not convert string ' x'"),
        ({"A": "\n1, 2\n\n\nx, 1\n2, 1\n"}, "line 5: could not convert string 'x'"),
        ({"A": "1, 2\n\n2\n2, 1\n"}, "line 3: the number of columns changed from 2 to 1"),
        ({"A": "1, 2\n\n2, 1.5\n2, 1\n"}, r"line 3: 1\.5 is not a whole number"),
        ({"node_labels": "1\nnan\n"}, "line 2: nan is not a whole number"),
        ({"node_attributes": "0,5;1,5\n"}, "line 1: could not convert string '0,5'"),
        (
            {"graph_indicator": "0, 1\n"},
            "each line of graph_indicator holds 2 ids, but must hold 1",
        ),
        ({"A": "\n"}, r"TINY_A\.txt, there are no lines"),
        ({"A": "1, 2, 1\n"}, "each line of A holds 3 ids, but must hold 2"),
        ({"A": "1, 8\n"}, "A holds the id 8, outside 1 to 7"),
        ({"A": "0, 1\n"}, "A holds the id 0, outside 1 to 7"),
        ({"A": "1, 2\n3, 4\n"}, r"the edge \[3, 4\] of A joins two different graphs"),
        ({"graph_labels": "1\n-1\n"}, "graph_indicator holds the id 3, outside 1 to 2"),
        ({"node_labels": "1\n2\n"}, "node_labels has 2 lines, where 7 are needed"),
    ],
)
def test_a_bad_table_is_named(change, message, root):
    tiny.write_tu(root, tiny.MOLECULES | change)
    with pytest.raises(DGLError, match=rf"TINY\.zip: .*{message}"):
        TUDataset("TINY")


def test_a_cut_archive(root):
    path = tiny.write_tu(root)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DGLError, match=r"TINY\.zip: .*not a zip file.*delete it"):
        TUDataset("TINY")


@pytest.mark.parametrize("name", ["", "../MUTAG", "data/MUTAG.zip"])
def test_a_path_is_no_name(name):
    with pytest.raises(DGLError, match="name of a data set"):
        TUDataset(name)


def test_agrees_with_dgl(dgl, root, monkeypatch):
    # DGL fails when the last node is isolated, and on class labels under NumPy 2.4.
    tables = tiny.MOLECULES | {"A": tiny.MOLECULES["A"].replace("6", "7")}
    tables |= {"graph_labels": None, "graph_attributes": "0.5\n2\n-1\n"}
    tables["edge_attributes"] = "".join(f"0.{i}\n" for i in range(6))
    with zipfile.ZipFile(tiny.write_tu(root, tables)) as archive:
        archive.extractall(root / "unpacked")
    monkeypatch.setattr(dgl.data.TUDataset, "raw_path", str(root / "unpacked"))
    theirs = dgl.data.TUDataset("TINY", raw_dir=str(root))
    torch.testing.assert_close(contents(TUDataset("TINY")), contents(theirs))


@pytest.mark.parametrize(
    ("name", "graphs", "nodes", "edges"),
    [("MUTAG", 188, 3371, 7442), ("PROTEINS", 1113, 43471, 162088), ("NCI1", 4110, 122747, 265506)],
)
def test_real_data(name, graphs, nodes, edges, real_root):
    dataset = TUDataset(name, raw_dir=real_root(name))
    whole = mpkernels.batch([g for g, _ in dataset])
    assert (whole.batch_size, whole.num_nodes(), whole.num_edges()) == (graphs, nodes, edges)
    assert dataset.num_classes == 2
