"""Graph files, to and from real DGL."""

import os
import warnings

import numpy as np
import pytest
import torch

import mpkernels as mp
from mpkernels.data.utils import load_labels
from tests.graphs.files import bytewise
from tests.graphs.twins import BLOCKS, CATALOGUE, GRAPHS, assert_same_graph, twins

FORMATS = [None, "coo", "csr", "csc", ["csc", "csr"], ["coo", "csr", "csc"]]
DTYPES = [
    *(torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex32, torch.complex64, torch.complex128),
    *(torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz),
]


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "graphs.bin")


def assert_same_contents(got, want):
    for one, other in zip(got[0], want[0], strict=True):
        assert_same_graph(one, other, rtol=0, atol=0)
    torch.testing.assert_close(got[1], want[1], rtol=0, atol=0)


def load_in_dgl(dgl, *arguments):
    with warnings.catch_warnings(action="ignore"):  # about version 1
        graphs, labels = dgl.load_graphs(*arguments)
    return [g.formats(["coo", "csr", "csc"]) for g in graphs], labels  # some allow only CSR


@pytest.mark.parametrize("formats", FORMATS, ids=str)
def test_either_library_reads_what_the_other_wrote(formats, dgl, path):
    ours, theirs = map(list, zip(*[twins(name, dgl) for name in GRAPHS], strict=True))
    labels = {"y": torch.randn(len(ours), 2), "größe": torch.arange(5)}
    dgl.save_graphs(path, theirs, labels, formats)
    expected = dgl.load_graphs(path)
    assert_same_contents(mp.load_graphs(path), expected)

    mp.save_graphs(path, ours, labels, formats)
    assert_same_contents(dgl.load_graphs(path), expected)
    assert_same_contents(mp.load_graphs(path), expected)


@pytest.mark.parametrize("formats", FORMATS, ids=str)
def test_our_bytes_are_dgls(formats, dgl, tmp_path):
    for library in (mp, dgl):
        file = str(tmp_path / library.__name__)
        library.save_graphs(file, CATALOGUE["hetero_int32"](library), {"y": torch.ones(1)}, formats)
    ours, theirs = ((tmp_path / name).read_bytes() for name in ("mpkernels", "dgl"))
    assert (ours[:32], ours[4096:]) == (theirs[:32], theirs[4096:])


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_comes_back_as_one_graph(name, path):
    g = CATALOGUE[name](mp)
    mp.save_graphs(path, g)
    [loaded], labels = mp.load_graphs(path)
    assert_same_graph(loaded, g, batch=False, rtol=0, atol=0)
    assert (loaded.batch_size, labels) == (1, {})


def test_a_graph_on_any_device_loads_on_the_cpu(device, path):
    g = CATALOGUE["hetero"](mp)
    mp.save_graphs(path, g.to(device), {"y": torch.ones(1, device=device)}, ["csr", "csc"])
    assert_same_contents(mp.load_graphs(path), ([g], {"y": torch.ones(1)}))


def test_graphs_that_dgl_derived(dgl, path):
    hetero = CATALOGUE["hetero"](dgl)
    graphs = [
        hetero["plays"],  # its node types are not in the order of their names
        dgl.heterograph({("a", "to", "b"): ([0], [1]), ("b", "to", "a"): ([1], [0])}),
        dgl.heterograph({("a", "to", "a"): ([0], [1])}, {"a": 2, "unused": 5}),
        dgl.graph(("csr", ([0, 1, 3], [1, 1, 0], []))),
        dgl.graph(("csc", ([0, 1, 3], [1, 1, 0], [2, 0, 1]))),
        dgl.reverse(hetero),
        dgl.to_homogeneous(hetero),
        dgl.in_subgraph(hetero, {"game": [0]}),
        dgl.sampling.sample_neighbors(hetero, {"user": [1]}, 1),
        dgl.block_to_graph(CATALOGUE["hetero_block"](dgl)),
    ]
    dgl.save_graphs(path, graphs)
    expected, loaded = dgl.load_graphs(path), mp.load_graphs(path)
    assert_same_contents(loaded, expected)
    mp.save_graphs(path, loaded[0])
    assert_same_contents(dgl.load_graphs(path), expected)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_keeps_its_bits(dtype, dgl, path):
    bits = torch.randint(256, (2, 3 * dtype.itemsize), dtype=torch.uint8)
    # DGL takes tensors through DLPack, where older torch has no 8-bit floats.
    with_dgl = torch.__version__ >= "2.13" or "float8" not in str(dtype)
    for writer, reader in [(mp, mp), *[(mp, dgl), (dgl, mp)] * with_dgl]:
        g = writer.graph(([0], [1]))
        g.ndata["x"] = bits.view(dtype)
        writer.save_graphs(path, g)
        loaded = reader.load_graphs(path)[0][0].ndata["x"]
        assert loaded.dtype == dtype
        assert torch.equal(loaded.view(torch.uint8), bits)


def test_a_mask_comes_back_as_bool(path):
    g, fields = mp.graph(([0], [1])), {"mask": torch.tensor([True, False])}
    fields["bytes"] = fields["mask"].to(torch.uint8)
    g.ndata.update(fields)
    mp.save_graphs(path, g, fields)
    (loaded,), labels = mp.load_graphs(path)
    torch.testing.assert_close([dict(loaded.ndata), labels], [fields, fields])


def test_a_mask_is_uint8_if_dgl_writes_or_reads_it(dgl, path):
    mask = torch.tensor([True, False])
    for writer, reader in ((mp, dgl), (dgl, mp)):
        g = writer.graph(([0], [1]))
        g.ndata["mask"] = mask
        writer.save_graphs(path, g, {"mask": mask})
        (loaded,), labels = reader.load_graphs(path)
        torch.testing.assert_close([loaded.ndata["mask"], labels["mask"]], [mask.byte()] * 2)


def test_any_layout_is_stored_by_value(path):
    matrix, waves = torch.randn(3, 4), torch.randn(3, dtype=torch.complex64)
    labels = {
        "transposed": matrix.T,
        "column": matrix.bfloat16()[:, 1],
        "expanded": torch.ones(1).expand(2, 5),
        "trained": torch.nn.Parameter(matrix.bfloat16()),
        "conjugate": waves.conj(),
        "negated": waves.conj().imag,
        "scalar": torch.tensor(2.5),
        "no_width": torch.ones(3, 0),
    }
    mp.save_graphs(path, [], labels)
    assert_same_contents(mp.load_graphs(path), ([], labels))


def test_loaded_graphs_share_nothing_and_train(path):
    mp.save_graphs(path, [CATALOGUE["homogeneous"](mp)])
    g, twin = mp.load_graphs(path, [0, 0])[0]
    h = g.ndata["h"].zero_().requires_grad_()
    mp.ops.copy_u_sum(g, h).sum().backward()
    assert h.grad[:, 0].tolist() == [2, 1, 3, 0]
    assert twin.ndata["h"].all()


@pytest.mark.parametrize(
    ("idx_list", "expected"),
    [
        ([3, 0, 3], [3, 0, 3]),
        ([], [0, 1, 2, 3]),
        (np.array([2]), [2]),
        (torch.tensor([1, 0]), [1, 0]),
    ],
)
def test_idx_list_picks_graphs_but_not_labels(idx_list, expected, path):
    mp.save_graphs(path, (mp.graph(([], []), num_nodes=n) for n in range(4)), {"y": torch.ones(4)})
    graphs, labels = mp.load_graphs(path, idx_list)
    assert [g.num_nodes() for g in graphs] == expected
    assert len(labels["y"]) == 4


def test_only_the_graphs_asked_for_are_read(tmp_path):
    path = tmp_path / "graphs.bin"
    mp.save_graphs(path, [mp.rand_graph(n, n) for n in (2, 3)], {"y": torch.ones(2)})
    path.write_bytes(path.read_bytes().replace(bytewise.words(bytewise.GRAPH), bytes(8), 1))
    assert mp.load_graphs(path, [1])[0][0].num_nodes() == 3
    assert list(load_labels(path)) == ["y"]
    with pytest.raises(mp.DGLError, match="mark of a graph is missing"):
        mp.load_graphs(path)


def test_version_1(tmp_path):
    (path := tmp_path / "old.bin").write_bytes(bytewise.version_1())
    (edgeless, g), labels = mp.load_graphs(path, [1, 0])
    assert (edgeless.num_nodes(), edgeless.num_edges(), g.idtype) == (2, 0, torch.int64)
    assert [ids.tolist() for ids in g.edges()] == [[2, 0, 1], [1, 1, 0]]
    assert (g.ndata["h"][2].tolist(), g.edata["w"].tolist()) == ([5, 6], [7, 8, 9])
    assert labels["y"].tolist() == load_labels(path)["y"].tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    "content",
    [
        bytewise.version_1(),
        bytewise.version_2(bytewise.coo([2, 0], [1, 1]), form=1),
        bytewise.version_2(bytewise.csr([0, 1, 1, 2], [1, 1], [1, 0]), form=2),
        bytewise.version_2(bytewise.csr([0, 0, 2, 2], [2, 0], [0, 1]), form=3),
    ],
    ids=["version 1", "early coo", "early csr", "early csc"],
)
def test_dgl_reads_the_early_forms_as_we_do(content, dgl, tmp_path):
    (path := tmp_path / "old.bin").write_bytes(content)
    assert_same_contents(mp.load_graphs(path), load_in_dgl(dgl, str(path)))


@pytest.mark.parametrize("name", ["version1.bin", "version2-typed.bin"])
@pytest.mark.parametrize("idx_list", [None, [5, 2]])
def test_files_from_early_releases(name, idx_list, dgl):
    path = os.path.join(os.environ.get("MPKERNELS_DATA", ""), "dgl-files", name)
    if not os.path.exists(path):
        pytest.skip("MPKERNELS_DATA holds no dgl-files")
    assert_same_contents(mp.load_graphs(path, idx_list), load_in_dgl(dgl, path, idx_list))


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_is_refused_as_in_dgl(name, dgl, path):
    ours, theirs = twins(name, dgl)
    with pytest.raises(dgl.DGLError):
        dgl.save_graphs(path, theirs)
    with pytest.raises(mp.DGLError, match="block_to_graph"):
        mp.save_graphs(path, ours)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"g_list": None}, "Expected an mpkernels graph"),
        ({"g_list": [torch.ones(1)]}, "Expected an mpkernels graph"),
        ({"labels": torch.ones(1)}, "labels must be a dictionary"),
        ({"labels": {"y": [1]}}, "'y' cannot be stored: it must be a dense tensor, but got list"),
        ({"labels": {0: torch.ones(1)}}, "0 cannot be stored, since its name is not a string"),
        ({"labels": {"y": torch.ones(1).to_sparse()}}, "must be a dense tensor"),
        ({"labels": {"y": torch.empty(1, dtype=torch.bits8)}}, "the format has no torch.bits8"),
        ({"formats": ["coo", "dense"]}, "formats must be among"),
        ({"filename": "s3://bucket/graphs.bin"}, "path of a local file"),
        ({"filename": 1}, "path of a local file"),
        ({"filename": "a\0b"}, "null"),
        ({"labels": {"\ud800": torch.ones(1)}}, "can't encode"),
        ({"filename": "."}, "Not a regular file"),
    ],
)
def test_a_bad_argument_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(mp.DGLError, match=message):
        mp.save_graphs(**{"filename": "graphs.bin", "g_list": mp.rand_graph(2, 2)} | arguments)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_file_or_graph(path):
    with pytest.raises(mp.DGLError, match=r"Cannot load .*graphs\.bin: .*No such file"):
        mp.load_graphs(path)
    mp.save_graphs(path, [mp.rand_graph(2, 2)] * 3)
    for index in (-1, 3):
        with pytest.raises(mp.DGLError, match=f"holds {index}, but the file has 3 graphs"):
            mp.load_graphs(path, [0, index])
