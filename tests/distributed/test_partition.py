"""Cutting a graph, its files, and a single part in a process that has joined no group."""

import os
import pickle

import pytest
import torch

import mpkernels as mp
from mpkernels import distributed
from mpkernels.distributed import load_part, partition
from mpkernels.distributed._files import load_shard
from tests.distributed import cases

THIRDS = cases.NODES % 3


@pytest.fixture
def g():
    return cases.whole_graph()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_parts_hold_their_nodes_and_the_edges_that_enter_them(g, tmp_path, idtype):
    g = g.astype(idtype)
    g.edata["odd"] = g.edges()[0] % 2 == 1
    assert partition(g, 3, tmp_path, THIRDS.tolist()).equal(THIRDS)
    src, dst = g.edges()
    for part in range(3):
        block = load_shard(tmp_path, part, 3).block
        sources, own, edges = block.srcdata[mp.NID], block.dstdata[mp.NID], block.edata[mp.EID]
        assert block.is_block
        assert block.idtype == idtype
        assert own.equal(cases.NODES[part::3])
        assert edges.equal((dst % 3 == part).nonzero()[:, 0])
        halo = sorted(set(src[edges].tolist()) - set(own.tolist()), key=lambda u: (u % 3, u))
        assert sources.tolist() == own.tolist() + halo
        assert sources[block.edges()[0]].equal(src[edges])
        assert own[block.edges()[1]].equal(dst[edges])
        for whole, found, ids in ((g.ndata, block.dstdata, own), (g.edata, block.edata, edges)):
            wanted = {name: field[ids] for name, field in whole.items()} | {mp.NID: ids}
            torch.testing.assert_close(dict(found), wanted, rtol=0, atol=0)


def test_out_degrees_are_the_whole_graphs_in_every_copy(g, tmp_path):
    partition(g, 3, tmp_path, THIRDS)
    block = load_shard(tmp_path, 0, 3).block
    whole = g.out_degrees(block.srcdata[mp.NID])
    block.out_degrees().zero_()
    for copy in (block, block.local_var(), block.int(), pickle.loads(pickle.dumps(block))):
        assert copy.out_degrees().equal(whole)
        assert copy.out_degrees().dtype == copy.idtype
    assert block.out_degrees(0) == g.out_degrees(0) > len(block.out_edges(0, form="eid"))
    assert block.out_degrees([2, 1]).equal(whole[[2, 1]])


def test_weights_cannot_be_normalised_by_source_within_a_part(g, tmp_path):
    partition(g, 3, tmp_path, THIRDS)
    block, weights = load_shard(tmp_path, 0, 3).block, g.edata["w"][:, 0]
    edges, by_destination = block.edata[mp.EID], mp.nn.EdgeWeightNorm("right")
    assert by_destination(block, weights[edges]).equal(by_destination(g, weights)[edges])
    with pytest.raises(mp.DGLError, match="before partitioning"):
        mp.nn.EdgeWeightNorm("both")(block, weights[edges])


def test_type_names_stay(tmp_path):
    partition(mp.heterograph({("user", "follows", "user"): ([0], [1])}), 1, tmp_path)
    assert load_part(tmp_path).graph.canonical_etypes == [("user", "follows", "user")]


def test_a_graph_with_no_nodes(tmp_path):
    assert partition(mp.graph(([], [])), 2, tmp_path).tolist() == []
    assert load_shard(tmp_path, 1, 2).block.num_nodes() == 0


def test_one_part_needs_no_process_group(g, tmp_path):
    partition(g, 1, tmp_path)
    part = load_part(str(tmp_path))
    assert repr(part) == "Part(0 of 1, own_nodes=60, halo_nodes=0, edges=338)"
    whole = cases.outcome(cases.Whole(g), "GATv2Conv", 1)
    torch.testing.assert_close(cases.outcome(part, "GATv2Conv", 1), whole)
    assert part.sum(torch.tensor([True, False])).dtype == torch.int64

    x = g.ndata["x"].requires_grad_()
    part.exchange(x).mul_(2).sum().backward()
    assert (x.grad == 2).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda part: part.exchange(torch.ones(3)), "has 3 rows, but there are 60"),
        (lambda part: part.exchange([1.0] * 60), "must be a dense tensor"),
        (lambda part: part.exchange(torch.ones(60, device="meta")), "is on meta"),
        (lambda part: part.gather(torch.ones(3)), "has 3 rows, but there are 60"),
        (lambda part: part.sum(3), "must be a dense tensor"),
    ],
)
def test_bad_rows(g, tmp_path, call, message):
    partition(g, 1, tmp_path)
    with pytest.raises(mp.DGLError, match=message):
        call(load_part(tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": "graph"}, "Expected an mpkernels graph"),
        ({"g": mp.create_block(([0], [0]))}, "does not take a block"),
        ({"g": mp.heterograph({("a", "to", "b"): ([0], [0])})}, "needs a homogeneous graph"),
        ({"num_parts": 0}, "num_parts must be at least 1"),
        ({"num_parts": 2**31 - 1}, "num_parts must be at most 65536"),
        ({"num_parts": 2.5}, "num_parts must be an integer"),
        ({"num_parts": 2}, "below 2, but found 2"),
        ({"assignment": THIRDS - 1}, "found -1"),
        ({"assignment": THIRDS.float()}, "must be integers"),
        ({"assignment": THIRDS[1:]}, "each of the 60 nodes, but has 59"),
        ({"folder": None}, "path of a local file"),
    ],
)
def test_bad_arguments_write_nothing(g, tmp_path, change, message):
    arguments = {"g": g, "num_parts": 3, "folder": tmp_path, "assignment": THIRDS}
    with pytest.raises(mp.DGLError, match=message):
        partition(**arguments | change)
    assert contents(tmp_path) == {}


def test_the_same_input_gives_the_same_bytes(g, tmp_path):
    for name in "ab":
        partition(g, 3, tmp_path / name, THIRDS)
    assert sorted(contents(tmp_path / "a")) == ["part-0.bin", "part-1.bin", "part-2.bin"]
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_a_failure_at_the_last_part_leaves_the_old_files(g, tmp_path):
    partition(g, 2, tmp_path, THIRDS % 2)
    old = contents(tmp_path)
    (tmp_path / "part-2.bin").mkdir()
    with pytest.raises(mp.DGLError, match="Not a regular file"):
        partition(g, 3, tmp_path, THIRDS)
    os.rmdir(tmp_path / "part-2.bin")
    assert contents(tmp_path) == old


def test_a_field_that_cannot_be_stored(g, tmp_path):
    g.ndata[3] = g.ndata["x"]
    with pytest.raises(mp.DGLError, match="its name is not a string"):
        partition(g, 3, tmp_path, THIRDS)
    assert contents(tmp_path) == {}


def test_files_of_other_kinds(g, tmp_path):
    partition(g, 2, tmp_path, THIRDS % 2)
    path = tmp_path / "part-0.bin"
    data = path.read_bytes()
    for other, message in [
        (data, "cut into 2 parts, but the number of ranks is 1"),
        (data[:8] + b"\2" + data[9:], "has format 2, but this mpkernels reads format 1"),
        (pickle.dumps(g), "does not start as the file of a part"),
    ]:
        path.write_bytes(other)
        with pytest.raises(mp.DGLError, match=message):
            load_part(tmp_path)


def test_damage_anywhere_is_refused_or_leaves_a_usable_graph(tmp_path):
    g = mp.graph(([0, 1, 2], [1, 2, 1]))
    g.ndata["mask"] = torch.tensor([True, False, True])
    partition(g, 1, tmp_path)
    path = tmp_path / "part-0.bin"
    data, refused = path.read_bytes(), 0
    for place in range(len(data)):
        path.write_bytes(data[:place])
        with pytest.raises(mp.DGLError):
            load_part(tmp_path)
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x41]) + data[place + 1 :])
        try:
            part = load_part(tmp_path)
        except mp.DGLError:
            refused += 1
        else:
            received = mp.ops.copy_u_sum(part.graph, part.exchange(torch.arange(1.0, 4)))
            assert received.tolist() == [0, 4, 2]
    assert refused > len(data) // 2


def test_dgls_own_names_are_not_offered():
    with pytest.raises(AttributeError, match=r"DistGraph.*not offered"):
        _ = distributed.DistGraph
