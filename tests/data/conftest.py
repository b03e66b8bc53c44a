import functools
import http.server
import os
import threading
from pathlib import Path

import pytest

from mpkernels.data import _planetoid, _tolokers, _tu, _wn18rr

REAL_ROOT = os.environ.get("MPKERNELS_DATA")


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def copyfile(self, source, outputfile):
        self.server.served.append(self.path)
        outputfile.write(source.read(self.server.bytes_before_hanging_up))


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Stands in for every publisher, so that no test here can reach a real one."""
    folder = tmp_path / "published"
    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder, server.served, server.bytes_before_hanging_up = folder, [], None
        url = f"http://127.0.0.1:{server.server_port}"
        folders = {_planetoid: "cora", _tolokers: "tolokers", _tu: "TINY", _wn18rr: "WN18RR"}
        for module, name in folders.items():
            monkeypatch.setattr(module, "URL", f"{url}/{name}")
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


@pytest.fixture
def real_root():
    """Gives the user's data root if it holds the named set, and skips the test otherwise."""

    def holding(name):
        if not REAL_ROOT or not Path(REAL_ROOT, name).is_dir():
            pytest.skip(f"MPKERNELS_DATA holds no {name}")
        return Path(REAL_ROOT)

    return holding
