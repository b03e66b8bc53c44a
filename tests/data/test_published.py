"""Each set that is downloaded, on a small file in its publisher's format."""

import hashlib
import importlib
import inspect
import os
import pickle
import re
import sys
import types
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError, data
from tests.data import formats, publishers, tiny
from tests.data.cases import CASES, RDF, Case, case_of, supplied
from tests.data.plain import assert_same_items, plain

pytestmark = [pytest.mark.usefixtures("offline"), pytest.mark.filterwarnings("ignore")]

# After reordering, DGL leaves the edges into one node in no fixed order.
REORDERED = re.compile("CoraFull|Coauthor|AmazonCoBuy|WikiCS|Reddit|Yelp")
ATTRIBUTES = """name num_classes num_labels num_tasks num_rels num_nodes num_graphs num_atom_types
    num_bond_types predict_category is_temporal vocab_size dim_nfeats gclasses nclasses N n m
    glabel_dict nlabel_dict max_num_node data_mode train_mask feature start_time end_time"""
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@pytest.fixture
def oracle(dgl, monkeypatch):
    """``dgl.data`` with the sets that it offers only beside OGB, and no way to the network."""
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "ogb.utils", types.SimpleNamespace(smiles2graph=None))
        lrgb = importlib.import_module("dgl.data.lrgb")
    monkeypatch.setattr("requests.get", mock.Mock(side_effect=AssertionError))
    return types.SimpleNamespace(**vars(lrgb) | vars(dgl.data))


def from_dgl(case, oracle, monkeypatch):
    def download(url, path, **_):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(case.download(url))
        return path

    def expected_md5(self, path):
        return self.md5sum_data if path.endswith("gz") else self.md5sum_stratified_split

    if case.name in RDF:
        pytest.importorskip("rdflib")
    if case.name == "SSTDataset":  # NLTK reads corpora only from its data folders.
        monkeypatch.setattr(pytest.importorskip("nltk").data, "path", [data.get_download_dir()])
    if case.name == "PeptidesStructuralDataset":  # DGL indexes rows as only pandas 2 allowed.
        as_tensor = oracle.F.tensor
        monkeypatch.setattr(
            oracle.F,
            "tensor",
            lambda x, dtype=None: as_tensor(np.float64(x) if dtype else x, dtype),
        )
    cls = getattr(oracle, case.name)
    module = sys.modules[cls.download.__module__]
    monkeypatch.setattr(module, "download", download)
    monkeypatch.setattr(module, "check_sha1", lambda *_: True, raising=False)
    monkeypatch.setattr(cls, "_md5sum", expected_md5, raising=False)
    return case.load(oracle)


@each_case
def test_what_dgl_downloaded_gives_what_dgl_gives(case, oracle, monkeypatch, root):
    theirs, ours = from_dgl(case, oracle, monkeypatch), case.load(data)
    if "SuperPixel" in case.name:  # DGL partitions the weights apart from the edges.
        for g in (*ours.graphs, *theirs.graphs):
            g.edata["feat"] = g.edata["feat"][:, 0].sort()[0][-5:].sum().expand(g.num_edges())
    assert_same_items(ours, theirs, ordered=not REORDERED.match(case.name))
    assert len(ours) == (1 if "Fraud" in case.name else len(theirs))  # DGL's raises
    for name in filter(partial(hasattr, theirs), ATTRIBUTES.split()):
        np.testing.assert_equal(
            np.array(getattr(ours, name)), np.array(getattr(theirs, name)), name
        )
    if "Peptides" in case.name:
        torch.testing.assert_close(ours.get_idx_split(), theirs.get_idx_split())
    assert not root.exists()


@each_case
def test_offline_it_says_which_file_to_put_where(case, tmp_path):
    first = supplied(case, raw_dir=tmp_path / "mine")
    with torch.device("meta"):
        again = case.load(data, raw_dir=tmp_path / "mine")
    assert_same_items(first, pickle.loads(pickle.dumps(again)))
    assert isinstance(first, data.DGLDataset) and len(list(first)) == len(first)
    assert list(tmp_path.iterdir()) == [tmp_path / "mine"]


@pytest.mark.slow
@each_case
def test_a_damaged_file_is_named(case, dgl_dir, root):
    """Or it is one that this case does not read, and changes nothing."""
    whole, refusals = supplied(case), 0
    options = {} if case.name == "FakeNewsDataset" else {"force_reload": True}
    for path in filter(Path.is_file, list(Path(whole.raw_path).rglob("*"))):
        content = path.read_bytes()
        path.write_bytes(b"<html>Sign in</html>")
        try:
            dataset = case.load(data, **options)
        except DGLError as error:
            assert str(error).startswith(f"Cannot read {whole.raw_path}")
            refusals += 1
        else:
            if path.name != "vocab.txt":  # Any text is a vocabulary.
                assert_same_items(dataset, whole)
        path.write_bytes(content)
    assert refusals


def test_every_class_of_dgls_takes_dgls_arguments_and_is_loaded_by_a_test(oracle):
    def arguments(function):
        found = inspect.signature(function).parameters.values()
        return [(p.name, p.default or None) for p in found]

    offered = {name: value for name, value in vars(oracle).items() if callable(value)}
    offered = {k: v for k, v in offered.items() if str(v.__module__).startswith("dgl.data")}
    for name in offered.keys() - {"CoraFull"}:  # whose arguments are **kwargs in DGL
        assert arguments(getattr(data, name)) == arguments(offered[name]), name
    others = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    tested = {case.name for case in CASES} | set(re.findall(r"\w+Dataset", others))
    assert {name for name in offered if name.endswith("Dataset")} <= tested


@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_dgls_copy_of_a_citation_set_serves_where_planetoids_is_missing(name, dgl_dir, root):
    stem = name.replace("cora", "cora_v2")
    url = f"{os.environ['DGL_REPO']}/dataset/{stem}.zip"
    tiny.write_planetoid(dgl_dir, stem)
    (dgl_dir / stem).rename(dgl_dir / f"{stem}_{hashlib.sha1(url.encode()).hexdigest()[:8]}")
    data.register_data_args(parser := ArgumentParser())
    assert data.load_data(parser.parse_args(["--dataset", name]))[0].num_nodes() == tiny.NUM_NODES
    tiny.write_planetoid(root, name)
    (root / name / f"ind.{name}.y").write_bytes(b"")
    with pytest.raises(DGLError, match=rf"ind\.{name}\.y"):
        data.CitationGraphDataset(name.upper())


def test_sets_by_name():
    for name in ("CoauthorCS", "AmazonCoBuyPhoto", "WN18"):
        supplied(case_of(name))
    assert (data.Coauthor("cs").num_classes, data.AmazonCoBuy("photo").num_classes) == (15, 8)
    assert data.load_knowledge_graph("wn18").num_rels == 4
    with pytest.raises(DGLError, match=r"reddit_self_loop\.zip"):
        data.load_data(types.SimpleNamespace(dataset="reddit-self-loop"))
    with pytest.raises(ValueError, match=r"one of \('cora', .*not None"):
        data.load_data(types.SimpleNamespace(dataset=None))


def test_an_archive_is_downloaded_into_the_root_and_unpacked_for_dgl(root, monkeypatch):
    def fetch(self, url, file, _):
        file.write(case_of("ZINC").download(url))

    monkeypatch.setattr("pooch.HTTPDownloader.__call__", fetch)
    dataset = data.ZINCDataset("valid")
    assert [path.name for path in root.rglob("*")] == ["zinc", "ZINC12k.zip"]
    assert os.listdir(dataset.raw_path) == ["ZincDGL_valid.bin"]


def test_a_builtin_set_of_ones_own(dgl_dir):
    with pytest.raises(DGLError, match=rf"save it as {dgl_dir}/mine\.zip"):
        data.DGLBuiltinDataset("mine", "https://example.invalid/a.zip")
    (dgl_dir / "mine.zip").write_bytes(formats.packed({"a.txt": ""}, ""))
    dataset = data.DGLBuiltinDataset("mine", "https://example.invalid/a.zip")
    assert os.listdir(dataset.raw_path) == ["a.txt"]


@pytest.mark.parametrize("name", ["Reddit", "Tolokers", "Texas"])
def test_a_subclasss_process_is_honoured_and_leaves_the_cache_alone(name):
    before = supplied(case := case_of(name))[0].num_edges()

    class Looped(getattr(data, case.name)):
        def process(self):
            assert os.listdir(self.raw_path)
            super().process()
            self._g, self._num_classes = mp.add_self_loop(self._g), 99

    assert (Looped()[0].num_edges(), Looped().num_classes) == (before + publishers.N, 99)
    assert case.load(data)[0].num_edges() == before


def test_a_subclass_of_a_released_set_finds_dgls_layout_and_may_set_attributes(root):
    class Counted(data.TUDataset):
        def process(self):
            self.name, self.raw_dir, self.verbose = self.name, self.raw_dir, False
            text = Path(self.raw_path, self.name, "TINY_graph_labels.txt").read_text()
            self.graph_lists, self.graph_labels = text.split(), range(3)

    tiny.write_tu(root)
    assert list(Counted("TINY")) == [("1", 0), ("-1", 1), ("1", 2)]


def test_a_slow_set_is_cached_until_force_reload():
    dataset = supplied(case_of("Reddit"))
    Path(dataset.raw_path, "reddit_data.npz").unlink()
    assert_same_items(data.RedditDataset(), dataset)
    with pytest.raises(DGLError, match=r"reddit_data\.npz.* delete it to download it again"):
        data.RedditDataset(force_reload=True)


def test_indexing_and_transforms():
    dataset = supplied(case_of("ZINC"), transform=mp.add_self_loop)
    graphs, labels = dataset[1:]
    assert ([g.num_nodes() for g in graphs], labels.tolist()) == ([6], [2])
    assert [g.num_edges() for g, _ in dataset[torch.tensor([1])]] == [graphs[0].num_edges()]
    assert dataset[-1][0].num_edges() == dataset.graphs[1].num_edges() + 6
    with pytest.raises(IndexError, match="holds 2 graphs"):
        dataset[2]


def test_a_subclass_finds_a_single_file_where_dgl_leaves_it():
    class Counted(data.QM9Dataset):
        def process(self):
            self.label = np.load(f"{self.raw_dir}/qm9_eV.npz")["mu"]

    expected = supplied(case_of("QM9"))
    assert len(Counted(["mu"])) == len(expected)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ogb.utils.mol", None)
    with pytest.raises(ImportError, match=r"^SMILES needs .*pip install ogb rdkit$"):
        supplied(Case("PeptidesFunctional", publishers.peptides))


def test_each_superpixel_edge_has_its_own_weight():
    g, _ = supplied(case_of("MNISTSuperPixel"))[0]
    distances = torch.cdist(*[g.ndata["feat"][:, -2:]] * 2)
    nearness = (-((distances / distances.sort()[0][:, 1:9].mean(1, True)) ** 2)).exp()
    torch.testing.assert_close(g.edata["feat"][:, 0], ((nearness + nearness.T) / 2)[g.edges()])


def test_sentiment_trees_and_glove(tmp_path):
    (glove := tmp_path / "glove.txt").write_text("It 1 2\nother 3 4\nworks 5 6\n")
    dataset = supplied(Case("SST", publishers.sst, "train", glove))
    assert dataset[0].edges()[1].tolist() == [0, 0, 2, 3, 3, 2]
    assert plain(dataset[0])["_N"][1]["x"].tolist() == [-1, 1, -1, -1, -1, 0, 2]
    assert dataset.pretrained_emb[:2].tolist() == [[5, 6], [1, 2]]
    assert 0 < dataset.pretrained_emb[2:].abs().max() <= 0.05


def test_legacy_tu_on_real_data(real_root):
    dataset = data.LegacyTUDataset("MUTAG", raw_dir=real_root("MUTAG"))
    assert (len(dataset), dataset.statistics()) == (188, (7, 3, 28))
