"""Whatever is done to a file, loading gives a DGLError or graphs that are safe to use."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mpkernels as mp
from mpkernels.data.utils import load_labels
from mpkernels.distributed import partition
from mpkernels.distributed._files import load_shard
from tests.fuzz.strategies import (
    EDITS,
    JUNK,
    ODD,
    Refused,
    answered,
    at_least,
    attempt,
    check_sound,
    fuzzed,
    made_odd,
)
from tests.graphs.files import bytewise
from tests.graphs.twins import CATALOGUE

NUMBERS = [0, 1, 2, 3, 8, 255, 2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**62, 2**63, 2**64 - 1]
UNUSED = range(32, 4096)  # in the header of a graph file


def triangle():
    g = mp.graph(([0, 1, 2, 2], [1, 2, 0, 2]))
    g.ndata["mask"], g.edata["w"] = torch.tensor([True, False, True]), torch.ones(4, 2)
    return g


@cache
def sample(kind):
    if kind == "version 1":
        return bytewise.version_1()
    with TemporaryDirectory() as folder:
        path = Path(folder, "part-0.bin")
        if kind == "part":
            partition(triangle(), 2, folder, [0, 1, 0])
        else:
            graphs = [CATALOGUE[name](mp) for name in ("homogeneous", "int32", "relations")]
            mp.save_graphs(path, graphs, {"y": torch.ones(2), "z": torch.ones(0, 3)}, kind.split())
        return path.read_bytes()


@st.composite
def damaged(draw, content, unused=()):
    """``content`` with a few of its bits or numbers changed, or stretches lost or repeated."""
    data, random = bytearray(content), draw(st.randoms(use_true_random=True))
    places = [place for place in range(len(data)) if place not in unused]
    for kind in draw(
        st.lists(st.sampled_from(["bit", "small", "number", "run"]), min_size=1, max_size=3)
    ):
        at = min(random.choice(places), len(data) - 1)
        if kind == "bit":
            data[at] ^= 1 << random.randrange(8)
        elif kind == "small":
            data[at] = random.randrange(5)
        elif kind == "run":
            data[at : at + random.randrange(32)] = data[at : at + random.randrange(32)]
        else:  # Numbers are not aligned, but most are one small byte and then zeros.
            at = max(data.find(bytes(7), at) - 1, 0)
            data[at : at + 8] = bytewise.words(random.choice(NUMBERS))
    return bytes(data)


def check_usable(g):
    check_sound(g)
    for table in g._tables():
        assert all(len(field) == table.rows.total for field in table.fields.values())
    for etype in g.canonical_etypes:  # The stored CSRs, if any, agree with the edges.
        relation = g[etype]
        if relation.num_nodes() < 1000:
            (src, dst), x = relation.edges(), torch.arange(relation.num_src_nodes())
            expected = x.new_zeros(relation.num_dst_nodes()).index_add(0, dst, x[src])
            assert mp.ops.copy_u_sum(relation, x).equal(expected)


@at_least(answered=0.03, refused=0.2)
@fuzzed(600)
@given(kind=st.sampled_from(["version 1", "coo", "csr", "csc", "coo csc"]), data=st.data())
def test_a_damaged_graph_file(kind, data, tmp_path):
    (path := tmp_path / "graphs.bin").write_bytes(data.draw(damaged(sample(kind), UNUSED)))
    labels = attempt(load_labels, path)
    if answered(loaded := attempt(mp.load_graphs, path)):
        torch.testing.assert_close(loaded[1], labels, rtol=0, atol=0, equal_nan=True)
        for g in loaded[0]:
            check_usable(g)


@at_least(answered=0.03, refused=0.2)
@fuzzed(300)
@given(data=st.data())
def test_a_damaged_part(data, tmp_path):
    (tmp_path / "part-0.bin").write_bytes(data.draw(damaged(sample("part"))))
    if answered(shard := attempt(load_shard, tmp_path, 0, 2)):
        block = shard.block
        check_usable(block)
        assert block.num_src_nodes() == block.num_dst_nodes() + sum(shard.halo_sizes)
        assert block.out_degrees().sum() >= block.num_edges()


@pytest.mark.parametrize("kind", ["version 1", "coo", "csc", "part"])
@fuzzed(40)
@given(data=st.data())
def test_a_cut_file_is_refused(kind, data, tmp_path):
    lost = data.draw(st.integers(1, len(sample(kind))))
    (path := tmp_path / "part-0.bin").write_bytes(sample(kind)[:-lost])
    with pytest.raises(mp.DGLError, match="Cannot load"):
        load_shard(tmp_path, 0, 2) if kind == "part" else mp.load_graphs(path)


def test_a_file_larger_than_memory_is_refused(tmp_path):
    mp.save_graphs(path := tmp_path / "graphs.bin", triangle(), {"y": torch.ones(2**10)})
    mp.save_graphs(large := tmp_path / "large.bin", mp.rand_graph(2**10, 2**13))
    assert attempt(mp.load_graphs, path) is not Refused
    assert attempt(mp.load_graphs, large, [0] * 2**10) is Refused


@pytest.mark.parametrize("name", ODD)
def test_an_odd_label_is_refused_or_comes_back(name, tmp_path):
    path, label = tmp_path / "graphs.bin", made_odd(name, torch.rand(3, 2))
    if attempt(mp.save_graphs, path, [], {"y": label}) is Refused:
        assert not path.exists()
    else:
        loaded = load_labels(path)["y"].to(torch.complex128)
        torch.testing.assert_close(loaded, label.to(torch.complex128), equal_nan=True)


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_field_is_saved_only_if_it_still_fits(name, tmp_path):
    g, path = triangle(), tmp_path / "graphs.bin"
    EDITS[name](g.edata["w"])
    saved = attempt(mp.save_graphs, path, g), attempt(partition, g, 1, tmp_path)
    if name in ("widened", "narrower type"):  # Each edge still has its row.
        assert mp.load_graphs(path)[0][0].edata["w"].equal(g.edata["w"])
        assert load_shard(tmp_path, 0, 1).block.edata["w"].equal(g.edata["w"])
    else:
        assert saved == (Refused, Refused) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", JUNK)
def test_junk_arguments_are_refused_and_change_no_file_or_else_work(name, tmp_path, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    monkeypatch.chdir(tmp_path)  # A string is a fine name for a file.
    calls = {
        mp.save_graphs: {"filename": "g", "g_list": triangle(), "labels": None, "formats": None},
        mp.load_graphs: {"filename": "g", "idx_list": None},
        partition: {"g": triangle(), "num_parts": 2, "folder": "parts", "assignment": [0, 1, 0]},
    }
    for call, good in calls.items():
        for parameter in good:
            before, arguments = files(), good | {parameter: JUNK[name]()}
            if (result := attempt(call, **arguments)) is Refused:
                assert files() == before
            elif call is partition:
                assert len(result) == 3 and result.max() < arguments["num_parts"]
            else:
                graphs = result[0] if result else mp.load_graphs(arguments["filename"])[0]
                check_sound(graphs)
                assert parameter == "g_list" or all(g.num_edges() == 4 for g in graphs)
        call(**good)
