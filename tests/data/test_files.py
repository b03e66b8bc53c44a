import ast
import os
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import torch

from mpkernels import DGLError, data
from mpkernels.data import CoraGraphDataset, TolokersDataset, TUDataset
from tests.data import tiny
from tests.graphs.twins import assert_same_graph


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.fixture
def read_only_root(root, monkeypatch):
    # A superuser ignores permission bits, so say what they would have said.
    root.mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).startswith(str(root)))
    return root


@pytest.mark.parametrize(
    ("write", "load"),
    [
        (tiny.write_planetoid, CoraGraphDataset),
        (tiny.write_tolokers, TolokersDataset),
        (tiny.write_tu, lambda: TUDataset("TINY")),
    ],
)
def test_downloads_once_into_the_root(write, load, server, root, cache):
    write(server.folder)
    load()
    assert len(server.served) == len(files_under(root)) > 0
    server.served.clear()
    load()
    assert server.served == []
    assert not cache.exists()


def test_fetch_takes_any_file(server, root):
    published = tiny.write_tu(server.folder)
    url = f"http://127.0.0.1:{server.server_port}/TINY/TINY.zip"
    assert data.fetch(url, "mine") == data.fetch(url, "mine") == root / "mine/TINY.zip"
    assert (root / "mine/TINY.zip").read_bytes() == published.read_bytes()
    assert len(server.served) == 1


@pytest.mark.parametrize(
    ("write", "load"),
    [
        (tiny.write_planetoid, lambda: CoraGraphDataset(reorder=True)[0]),
        (tiny.write_tolokers, lambda: TolokersDataset()[0]),
        (tiny.write_tu, lambda: TUDataset("TINY")[0][0]),
        (tiny.write_wn18rr, lambda: data.WN18RRDataset()[0]),
        (lambda root: None, lambda: data.KarateClubDataset()[0]),
    ],
)
def test_torchs_default_device_changes_nothing(write, load, root):
    write(root)
    with torch.device("meta"):
        g = load()
    assert_same_graph(g, load())


def test_downloads_only_what_is_missing(server, root):
    tiny.write_planetoid(server.folder)
    tiny.write_planetoid(root)
    (root / "cora/ind.cora.tx").unlink()
    CoraGraphDataset()
    assert server.served == ["/cora/ind.cora.tx"]


def test_without_a_root_the_cache_serves(server, cache, monkeypatch):
    monkeypatch.delenv("MPKERNELS_DATA")
    tiny.write_tu(server.folder)
    TUDataset("TINY")
    assert files_under(cache) == [cache / "TINY/TINY.zip"]


def test_raw_dir_wins_over_the_environment(root, tmp_path):
    tiny.write_tu(root)
    tiny.write_tu(tmp_path / "mine", tiny.MOLECULES | {"graph_labels": "1\n2\n3\n"})
    assert TUDataset("TINY", raw_dir=str(tmp_path / "mine")).num_classes == 3


def test_the_cache_takes_what_a_read_only_root_lacks(server, read_only_root, cache):
    tiny.write_planetoid(server.folder)
    tiny.write_planetoid(read_only_root)
    (read_only_root / "cora/ind.cora.tx").unlink()
    CoraGraphDataset()
    CoraGraphDataset()
    assert server.served == ["/cora/ind.cora.tx"]
    assert files_under(cache) == [cache / "cora/ind.cora.tx"]
    assert not (read_only_root / "cora/ind.cora.tx").exists()


def test_with_no_network_the_error_says_which_file_to_put_where(server, read_only_root, cache):
    server.shutdown()
    server.server_close()
    advice = rf"/TINY/TINY\.zip .* save it as {re.escape(str(cache / 'TINY/TINY.zip'))}$"
    with pytest.raises(DGLError, match=advice):
        TUDataset("TINY")
    tiny.write_tu(cache)
    assert len(TUDataset("TINY")) == 3


def test_an_unknown_set_gives_the_servers_answer():
    with pytest.raises(DGLError, match=r"MUTAGG\.zip \(404"):
        TUDataset("MUTAGG")


def test_a_cut_download_leaves_nothing_behind(server, root):
    tiny.write_tu(server.folder)
    server.bytes_before_hanging_up = 100
    with pytest.raises(DGLError, match="Cannot download"):
        TUDataset("TINY")
    assert files_under(root) == []


def test_a_plain_install_has_all_that_the_data_sets_import():
    project = Path(__file__).parents[2]
    sources = [path.read_text() for path in (project / "mpkernels/data").glob("*.py")]
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [node.names[0].name for node in nodes if isinstance(node, ast.Import)]
    imported = {module.partition(".")[0] for module in modules}
    wanted = tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]
    installed = {re.match(r"\w+", line)[0] for line in [*wanted, *metadata.requires("torch")]}
    assert "pooch" in imported - sys.stdlib_module_names <= installed | {"mpkernels"}
