"""What the release stored still opens, and gives the results that it gave then."""

import io
import os
import pickle
import re
import zipfile
from pathlib import Path

import pytest
import torch

import mpkernels
from mpkernels import distributed, ops
from tests.distributed.ranks import LOOPBACK
from tests.release import cases
from tests.release.cases import CASES, GRAPHS, LAYERS, contents

STORED = Path(__file__).with_name("stored")
PICKLES = zipfile.Path(STORED / "pickles.zip")


def stored(name):
    return io.BytesIO((PICKLES / name).read_bytes())


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        assert_same([found[key] for key in expected], list(expected.values()))
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
    else:
        assert found == expected


@pytest.fixture(scope="module")
def results():
    return torch.load(stored("results.pt"))


@pytest.mark.parametrize("name", CASES)
def test_torch_save(name, results):
    value = torch.load(stored(f"{name}.pt"), weights_only=name in GRAPHS)
    assert_same(CASES[name].use(value), results[name])


@pytest.mark.parametrize("name", GRAPHS)
def test_pickled_graphs(name, results):
    assert_same(CASES[name].use(pickle.load(stored(f"{name}.pkl"))), results[name])


@pytest.mark.parametrize("name", LAYERS)
def test_state_dicts(name, results):
    layer = LAYERS[name].make()
    layer.load_state_dict(torch.load(stored(f"{name}.state_dict.pt")))
    assert_same(LAYERS[name].use(layer), results[name])


def test_every_layer_of_the_release_is_stored():
    layers = re.findall(r"(?m)^mpkernels\.nn\.(\w+)\(", (STORED / "interface.txt").read_text())
    assert layers == list(LAYERS)


@pytest.mark.skipif(torch.__version__ < "2.13", reason="the program is in torch 2.13's format")
def test_the_exported_program(results):
    program = torch.export.load(stored("program.pt2"))
    called = {str(node.target) for node in program.graph.nodes}
    names = re.findall(r"::(\w+)", (STORED / "ops.txt").read_text())
    left_out = {name for name in names if f"mpkernels.{name}.default" not in called}
    assert left_out == {"attend_gradients", "dropout_scales"}  # only in derivatives
    assert_same(cases.use_program(program.module()), results["program"])


def test_the_graph_file(results):
    graphs, labels = mpkernels.load_graphs(str(STORED / "graphs.bin"))
    assert_same(contents(graphs), [results["homogeneous"], results["heterogeneous"]])
    assert_same(labels, {"label": torch.tensor([3, 5])})


def check_part(rank, store):
    os.environ.update(LOOPBACK)
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    torch.distributed.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    part, whole = distributed.load_part(STORED / "parts"), cases.homogeneous()
    g, own = part.graph, [[0, 3], [1, 2, 4]][rank]
    assert g.dstdata[mpkernels.NID].tolist() == own
    sums = ops.u_mul_e_sum(g, part.exchange(g.dstdata["x"]), g.edata["w"])
    assert_same(part.gather(sums), ops.u_mul_e_sum(whole, whole.ndata["x"], whole.edata["w"]))
    assert_same(g.out_degrees(), whole.out_degrees(g.srcdata[mpkernels.NID]))


def test_the_partition_folder(tmp_path):
    torch.multiprocessing.start_processes(check_part, (tmp_path / "store",), 2, start_method="fork")


def members(name, content):
    """A file, or what it holds if it is an archive, to any depth."""
    if not content.startswith(b"PK\3\4"):
        yield name, content
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.namelist():
            yield f"{name}: the name of a member", member.encode()
            yield from members(f"{name}/{member}", archive.read(member))


def local_paths(name, content):
    path = rb"(?<![\w.])/[\w.-]{2,}/[\w.-]{2,}|\b[A-Z]:\\+\w{3,}|\w{3,}\.py\b"
    return [
        (where, found) for where, text in members(name, content) for found in re.findall(path, text)
    ]


def test_no_stored_file_holds_a_local_path():
    for path in filter(Path.is_file, STORED.rglob("*")):
        assert local_paths(path.name, path.read_bytes()) == []


def test_a_local_path_is_found_inside_an_archive(tmp_path):
    torch.save({"data": "/home/me/data"}, tmp_path / "model.pt")
    assert local_paths("model.pt", (tmp_path / "model.pt").read_bytes())


def test_what_is_stored_today_holds_no_local_path(tmp_path):
    mpkernels.save_graphs(str(tmp_path / "graphs.bin"), [cases.heterogeneous()])
    distributed.partition(cases.homogeneous(), 2, tmp_path, [0, 1, 1, 0, 1])
    torch.save([case.make() for case in CASES.values()], tmp_path / "everything.pt")
    for path in tmp_path.iterdir():
        assert local_paths(path.name, path.read_bytes()) == []
