import functools
import http.server
import os
import threading
from pathlib import Path

import pytest

from mpkernels.data import _planetoid, _tolokers, _tu, _wn18rr

REAL_ROOT = os.environ.get("MPKERNELS_DATA")
TOLOKERS_URL, TU_URL = _tolokers.URL, _tu.URL


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def copyfile(self, source, outputfile):
        self.server.served.append(self.path)
        outputfile.write(source.read(self.server.bytes_before_hanging_up))


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Stands in for the publishers. A test of any other set than these takes ``offline``."""
    folder = tmp_path / "published"
    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder, server.served, server.bytes_before_hanging_up = folder, [], None
        url = f"http://127.0.0.1:{server.server_port}"
        folders = {_planetoid: "cora", _tolokers: "tolokers", _tu: "TINY", _wn18rr: "WN18RR"}
        for module, name in folders.items():
            monkeypatch.setattr(module, "URL", f"{url}/{name}")
        monkeypatch.setenv("DGL_REPO", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty stand-in for the user's cache folder."""
    monkeypatch.setattr("pooch.os_cache", lambda project: tmp_path / "cache" / project)
    return tmp_path / "cache" / "mpkernels"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """A data root that does not exist yet."""
    monkeypatch.setenv("MPKERNELS_DATA", str(tmp_path / "root"))
    return tmp_path / "root"


@pytest.fixture(autouse=True)
def dgl_dir(tmp_path, monkeypatch):
    """A stand-in for ``~/.dgl`` that does not exist yet."""
    monkeypatch.setenv("DGL_DOWNLOAD_DIR", str(tmp_path / "dgl"))
    return tmp_path / "dgl"


@pytest.fixture
def offline(server, monkeypatch):
    """Our downloads fail before they open a socket."""

    def refuse(*args):
        raise OSError("there is no network")

    monkeypatch.setattr("pooch.HTTPDownloader.__call__", refuse)
    monkeypatch.setattr(_tolokers, "URL", TOLOKERS_URL)  # DGL's folders are named after these.
    monkeypatch.setattr(_tu, "URL", TU_URL)


@pytest.fixture
def real_root():
    """Gives the user's data root if it holds the named set, and skips the test otherwise."""

    def holding(name):
        if not REAL_ROOT or not Path(REAL_ROOT, name).is_dir():
            pytest.skip(f"MPKERNELS_DATA holds no {name}")
        return Path(REAL_ROOT)

    return holding
