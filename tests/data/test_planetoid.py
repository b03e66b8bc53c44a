import os
import pickle

import pytest
import scipy.sparse
import torch

import mpkernels
from mpkernels import DGLError
from mpkernels.data import CiteseerGraphDataset, CoraGraphDataset, PubmedGraphDataset
from tests.data import tiny


@pytest.fixture(autouse=True)
def written(root):
    return tiny.write_planetoid(root)


def pairs(g):
    return torch.stack(g.edges(), dim=1).tolist()


def test_each_node_gets_its_own_row(written):
    dataset = CoraGraphDataset()
    words, labels = torch.from_numpy(written["words"]), torch.from_numpy(written["labels"])
    words[tiny.UNDESCRIBED] = labels[tiny.UNDESCRIBED] = 0
    torch.testing.assert_close(dataset[0].ndata["feat"], words / words.sum(1, True).clamp(min=1))
    assert torch.equal(dataset[0].ndata["label"], labels)
    assert dataset.num_classes == dataset.num_labels == tiny.NUM_CLASSES


def test_splits(written):
    g = CoraGraphDataset()[0]
    train, val, test = (g.nodes()[g.ndata[f"{s}_mask"]].tolist() for s in ("train", "val", "test"))
    assert train == list(range(30))
    assert val == list(range(30, 530))
    assert test == sorted(written["test_ids"])


def test_repeated_citations_count_once(written):
    expected = sorted([u, v] for u, vs in written["neighbours"].items() for v in set(vs))
    assert sorted(pairs(CoraGraphDataset()[0])) == expected
    assert sorted(pairs(CoraGraphDataset(reverse_edge=False)[0])) == [
        [u, v] for u, v in expected if u < v
    ]


def test_it_is_a_sequence_of_one_transformed_graph():
    dataset = CoraGraphDataset(transform=mpkernels.add_self_loop)
    (g,) = dataset
    assert len(dataset) == 1
    assert g.num_edges() == CoraGraphDataset()[0].num_edges() + tiny.NUM_NODES
    with pytest.raises(IndexError, match="one graph"):
        dataset[1]


def test_verbose(capsys):
    CoraGraphDataset(verbose=False)
    assert capsys.readouterr().out == ""
    CoraGraphDataset()
    assert "640 nodes" in capsys.readouterr().out


@pytest.mark.parametrize("options", [{}, {"reverse_edge": False}, {"reorder": True}], ids=str)
def test_agrees_with_dgl(options, dgl, root, monkeypatch):
    tiny.write_planetoid(root, "citeseer")
    monkeypatch.setattr(dgl.data.CiteseerGraphDataset, "raw_path", str(root / "citeseer"))
    theirs = dgl.data.CiteseerGraphDataset(raw_dir=str(root), **options)[0]
    ours = CiteseerGraphDataset(**options)[0]
    # After reordering, DGL leaves the edges into one node in no fixed order.
    order = sorted if "reorder" in options else list
    assert order(pairs(ours)) == order(pairs(theirs))
    assert torch.equal(ours.edges()[1], theirs.edges()[1])
    torch.testing.assert_close(dict(ours.ndata), dict(theirs.ndata))


@pytest.mark.parametrize(("start", "line_end"), [("", "\r\n"), ("", "\r"), ("\ufeff", "\n\n")])
def test_an_index_saved_by_another_editor(start, line_end, root):
    expected = dict(CoraGraphDataset()[0].ndata)
    path = root / "cora/ind.cora.test.index"
    path.write_bytes((start + path.read_text().replace("\n", line_end)).encode())
    torch.testing.assert_close(dict(CoraGraphDataset()[0].ndata), expected)


def test_a_pickle_cannot_call_what_is_not_listed(root):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(root / "made"),)

    (root / "cora/ind.cora.graph").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(DGLError, match=r"ind\.cora\.graph: it names \w+\.mkdir, which is not"):
        CoraGraphDataset()
    assert not (root / "made").exists()


@pytest.mark.parametrize("part", ["y", "allx", "graph", "test.index"])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b"<html>Sign in</html>"]
)
def test_a_damaged_file_is_named(part, damage, root):
    path = root / f"cora/ind.cora.{part}"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DGLError, match=rf"Cannot read .*\b{part}\b"):
        CoraGraphDataset()


def test_a_test_id_among_the_known_nodes(root, written):
    ids = [7, *written["test_ids"][1:]]
    (root / "cora/ind.cora.test.index").write_text("\n".join(map(str, ids)))
    with pytest.raises(DGLError, match="holds 7, outside 540 to 639"):
        CoraGraphDataset()


@pytest.mark.parametrize("array", ["indices", "indptr"])
def test_a_matrix_that_points_out_of_range(array, root, written):
    words = scipy.sparse.csr_matrix(written["words"][: tiny.NUM_KNOWN])
    getattr(words, array)[1] = 10**8
    if array == "indptr":
        words.indptr[-1] = 0  # SciPy's own full check passes whatever claims to have no entries.
    (root / "cora/ind.cora.allx").write_bytes(tiny.python2_pickle(words))
    with pytest.raises(DGLError, match=r"ind\.cora\.allx: .*damaged matrix"):
        CoraGraphDataset()


@pytest.mark.parametrize(
    ("load", "name", "shape", "edges", "train"),
    [
        (CoraGraphDataset, "cora", (2708, 1433), 10556, 140),
        (CiteseerGraphDataset, "citeseer", (3327, 3703), 9228, 120),
        (PubmedGraphDataset, "pubmed", (19717, 500), 88651, 60),
    ],
)
def test_real_data(load, name, shape, edges, train, real_root):
    g = load(raw_dir=real_root(name))[0]
    assert (g.ndata["feat"].shape, g.num_edges()) == (shape, edges)
    assert [g.ndata[f"{s}_mask"].sum() for s in ("train", "val", "test")] == [train, 500, 1000]
