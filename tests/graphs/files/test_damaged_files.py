"""Each kind of damage to a graph file is named. tests/fuzz has damage at random."""

import os

import numpy as np
import pytest
import torch

import mpkernels as mp
from mpkernels.data.utils import load_labels
from tests.graphs.files import bytewise
from tests.graphs.files.bytewise import coo, csr, fields, listed, string, tensor, version_2, words
from tests.graphs.twins import CATALOGUE

EDGES = coo([2, 0], [1, 1])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graphs.bin"


def sample(kind, path):
    if kind == "version 1":
        return bytewise.version_1()
    graphs = [CATALOGUE[name](mp) for name in ("homogeneous", "int32", "bipartite", "relations")]
    mp.save_graphs(path, graphs, {"y": torch.ones(2)}, kind.split())
    return path.read_bytes()


@pytest.mark.parametrize("kind", ["version 1", "coo"])
def test_a_file_cut_anywhere(kind, path):
    path.write_bytes(content := sample(kind, path))
    for size in [*range(len(content) - 1, 4090, -3), 100, 31, 7, 0]:
        os.truncate(path, size)
        with pytest.raises(mp.DGLError, match="cut short"):
            mp.load_graphs(path)


def test_a_cut_is_found_before_any_graph_is_read(path):
    path.write_bytes(sample("coo", path)[:-1])
    for load in (load_labels, lambda path: mp.load_graphs(path, [0])):
        with pytest.raises(mp.DGLError, match=r"graphs\.bin: .*not end with an index of its 4"):
            load(path)


def named(value):
    return listed(string("h") + value)


def claiming(*shape, size):
    """A float32 tensor's header, with no data after it."""
    return named(tensor(np.zeros([0] * len(shape)), np.float32)[:32] + words(*shape, size))


CASES = {
    "does not start as a DGL graph file": b"source,destination\n0,1\n",
    "version 3": words(bytewise.FILE, 3, 2, 0).ljust(5000),
    "index of its 1152921504606846976 graphs": words(bytewise.FILE, 2, 2, 2**60).ljust(5000),
    "row ids must be at least 0 and below 3, but found 3": version_2(coo([3], [0])),
    "column ids .* but found -1": version_2(coo([0], [-1])),
    "column ids .* but found 4294967296": version_2(csr([0, 1, 1, 1], [2**32], [0]), 2),
    "2 row ids, but 1 column ids": version_2(coo([0, 1], [0])),
    "COO matrix has edge ids": version_2(coo([0], [0], edge_ids=[0])),
    r"ids are stored as .* shape \(1, 1\)": version_2(coo([[0]], [[0]])),
    "3 rows has 3 offsets": version_2(csr([0, 1, 1], [0], [0]), 2),
    "do not rise from 0 to 1": version_2(csr([0, 2**40, 1, 1], [0], [0]), 2),
    "not each of its 2 edges once": version_2(csr([0, 1, 2, 2], [0, 0], [1, 1]), 2),
    "not each of its 1 edges once": version_2(csr([0, 1, 1, 1], [0], [-1]), 3),
    "0x4 is not the code of a sparse format": version_2(EDGES, 4),
    "is 3 x 3, but its ends have 2 and 2 nodes": version_2(EDGES, count=2),
    "must number between 0 and": version_2(coo([], [], (2**31, 2**31)), count=2**31),
    "2 entries for 1 node types": version_2(EDGES, ntypes=["a", "b"]),
    "can't decode byte 0xff": version_2(EDGES, ntypes=["\xff"]),
    "'h' needs 3 rows": version_2(EDGES, ndata=fields(h=[1, 2])),
    "two tensors called 'h'": version_2(
        EDGES, ndata=listed(*[string("h") + tensor([1, 2, 3])] * 2)
    ),
    "12000000000000 bytes are needed": version_2(
        EDGES, ndata=claiming(3, 10**12, size=12 * 10**12)
    ),
    r"shape \(3, 2\) has 4 bytes": version_2(EDGES, ndata=claiming(3, 2, size=4)),
    "a part ends at byte": bytewise.version_1() + b"\n",
}


@pytest.mark.parametrize("message", CASES)
def test_the_error_names_the_damage(message, path):
    path.write_bytes(CASES[message])
    with pytest.raises(mp.DGLError, match=rf"Cannot load .*graphs\.bin: .*{message}"):
        mp.load_graphs(path)
