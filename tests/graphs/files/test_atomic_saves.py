"""A save replaces the old file whole, or not at all."""

import multiprocessing
import os
import resource
import signal
import stat

import pytest
import torch

import mpkernels as mp

LARGE = {"y": torch.zeros(2**18)}


@pytest.fixture
def path(tmp_path):
    """A file with one graph of 3 nodes, in a folder that the save had to make."""
    mp.save_graphs(path := tmp_path / "new" / "folder" / "graphs.bin", mp.rand_graph(3, 2))
    return path


def nodes_in(path):
    return [g.num_nodes() for g in mp.load_graphs(path)[0]]


def test_a_bad_field_in_the_last_graph(path):
    graphs = [mp.rand_graph(4, 2), mp.rand_graph(5, 2)]
    graphs[-1].ndata["h"] = torch.eye(5).to_sparse()
    with pytest.raises(mp.DGLError, match="'h' cannot be stored"):
        mp.save_graphs(path, graphs, LARGE)
    assert (nodes_in(path), list(path.parent.iterdir())) == ([3], [path])


def test_running_out_of_room(path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(mp.DGLError, match=r"Cannot save .*File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, limits[1]))
        try:
            mp.save_graphs(path, mp.rand_graph(4, 2), LARGE)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (nodes_in(path), list(path.parent.iterdir())) == ([3], [path])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_half_way(path):
    class Fatal(dict):
        def items(self):
            yield from super().items()
            signal.raise_signal(signal.SIGKILL)

    arguments = (path, mp.rand_graph(4, 2), Fatal(LARGE))
    child = multiprocessing.get_context("fork").Process(target=mp.save_graphs, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    [draft] = path.parent.glob(".graphs.bin.*.tmp")
    assert draft.stat().st_size > 2**19
    assert nodes_in(path) == [3]


def test_a_new_file_has_the_usual_permissions(path):
    (other := path.with_name("other")).touch()
    assert path.stat().st_mode == other.stat().st_mode


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_permissions_and_links_stay(mode, path, tmp_path):
    path.chmod(mode)
    (link := tmp_path / "link.bin").symlink_to(path.relative_to(tmp_path))
    mp.save_graphs(link, mp.rand_graph(4, 2))
    assert link.is_symlink()
    assert (nodes_in(path), stat.S_IMODE(path.stat().st_mode)) == ([4], mode)


@pytest.mark.skipif(os.geteuid() != 0, reason="only the superuser can give a file away")
def test_the_owner_stays(path):
    os.chown(path, 1234, 5678)
    mp.save_graphs(path, mp.rand_graph(4, 2))
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_read_only_file_stays(path, monkeypatch):
    path.chmod(0o444)
    if os.geteuid() == 0:  # who ignores permission bits, so say what they would have said
        monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(mp.DGLError, match="Permission denied"):
        mp.save_graphs(path, mp.rand_graph(4, 2))
    assert nodes_in(path) == [3]


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(mp.DGLError, match="Not a regular file"):
        mp.save_graphs(pipe, mp.rand_graph(4, 2))
    assert pipe.is_fifo()
