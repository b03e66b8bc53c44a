"""A subclass of DGLDataset goes through the same steps on ours as on DGL's."""

import os

import pytest
import torch

import mpkernels as mp

URL = "https://example.invalid/rings.zip"  # only hashed
ATTRIBUTES = (
    *("name", "url", "raw_dir", "raw_path", "save_dir", "save_path", "verbose", "hash"),
    *("_name", "_url", "_raw_dir", "_save_dir", "_force_reload", "_hash_key", "_transform"),
)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DGL_DOWNLOAD_DIR", str(tmp_path / "downloads"))


def rings(library, **options):
    """A data set as DGL's users write one. ``steps`` records what was called."""

    class Rings(library.data.DGLDataset):
        def __init__(self):
            self.steps = []
            super().__init__("rings", **options)

        @property
        def cache(self):
            return os.path.join(self.save_path, f"{self.hash}.bin")

        def download(self):
            self.steps.append("download")
            os.mkdir(self.raw_path)

        def process(self):
            self.steps.append("process")
            self.graphs = [library.graph((ids, ids.roll(1))) for ids in map(torch.arange, (3, 4))]

        def save(self):
            self.steps.append("save")
            library.save_graphs(self.cache, self.graphs)

        def load(self):
            self.steps.append("load")
            self.graphs, _ = library.load_graphs(self.cache)

        def has_cache(self):
            self.steps.append("has_cache")
            return os.path.exists(self.cache)

        def __getitem__(self, idx):
            return self.graphs[idx]

        def __len__(self):
            return len(self.graphs)

    return Rings()


def test_the_steps_are_dgls(dgl):
    for library in (mp, dgl):
        runs = [{}, {}, {"force_reload": True}, {"hash_key": (1,)}]
        assert [rings(library, raw_dir=library.__name__, **run).steps for run in runs] == [
            ["has_cache", "download", "process", "save"],
            ["has_cache", "load"],
            ["process", "save"],
            ["has_cache", "process", "save"],
        ]


@pytest.mark.parametrize(
    "options",
    [{}, {"url": URL, "raw_dir": "raw"}, {"save_dir": "saved", "hash_key": (1, "a", None)}],
)
def test_a_cache_that_dgl_made_is_found(options, dgl):
    theirs, ours = rings(dgl, **options), rings(mp, **options)
    assert ours.steps == ["has_cache", "load"]
    assert [g.num_edges() for g in ours] == [3, 4]
    assert repr(ours) == repr(theirs)
    for name in ATTRIBUTES:
        assert getattr(ours, name) == getattr(theirs, name), name


def test_a_damaged_cache_is_built_afresh(capsys):
    os.truncate(rings(mp).cache, 5000)
    with pytest.warns(UserWarning, match="cache failed to load.*cut short"):
        assert rings(mp).steps == ["has_cache", "load", "process", "save"]
    assert capsys.readouterr().out == ""
    assert rings(mp, verbose=True).steps == ["has_cache", "load"]
    assert capsys.readouterr().out == "rings was read from its cache.\n"


def test_a_subclass_must_give_its_items():
    dataset = mp.data.DGLDataset("nothing")
    for use in (len, lambda dataset: dataset[0]):
        with pytest.raises(NotImplementedError, match="DGLDataset must define __"):
            use(dataset)
