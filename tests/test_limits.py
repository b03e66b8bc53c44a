"""A size past a limit, or past memory, is refused before anything of that size is made."""

import sys

import pytest
import torch

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import DGLError, _limits, ops
from tests.fuzz.strategies import fingerprint, little_memory

MOST = 2**31 - 1
GIB = 2**30


def wide(count=MOST):
    """Nodes cost nothing until something is made for each."""
    return mp.graph(([0], [count - 1]), num_nodes=count)


def star(rays):
    """Every leaf is two edges from every leaf."""
    hub, leaves = torch.zeros(rays, dtype=torch.int64), torch.arange(1, rays + 1)
    return mp.graph((torch.cat([hub, leaves]), torch.cat([leaves, hub])))


def two_types(count):
    return mp.heterograph({("a", "r", "b"): ([0], [0])}, {"a": count, "b": count})


def with_field(g, *row):
    g.ndata["h"] = torch.ones(()).expand(g.num_nodes(), *row)
    return g


def test_a_graph_may_have_the_most_nodes():
    g = wide()
    assert (g.num_nodes(), g.edges()[1].item(), g.edge_ids(0, MOST - 1)) == (MOST, MOST - 1, 0)
    assert mp.batch([wide(2**30), wide(2**30 - 1)]).edges()[1].tolist() == [2**30 - 1, MOST - 1]


PAST_THE_COUNT = {
    "nodes": lambda: wide(MOST + 1),
    "an id": lambda: mp.graph(([0], [MOST])),
    "edges": lambda: mp.graph((range(MOST + 1), range(MOST + 1))),
    "random edges": lambda: mp.rand_graph(10, 10**12),
    "new nodes": lambda: mp.add_nodes(wide(1), 10**12),
    "one node too many": lambda: mp.add_nodes(wide(), 1),
    "a batch": lambda: mp.batch([wide(2**30)] * 2),
    "a batch's nodes with no edge type": lambda: mp.batch(
        [mp.heterograph({("a", "r", "a"): ([0], [0])}, {"a": 1, "b": 2**30})] * 2
    ),
    "merged types": lambda: mp.to_homogeneous(two_types(2**30)),
    "a line graph": lambda: star(50_000).line_graph(),
    "walks": lambda: mp.khop_graph(star(3), 40),
    "hops": lambda: mp.khop_graph(star(1), 10**400),
    "neighbours": lambda: mp.knn_graph(torch.zeros(50_000, 1), 50_000),
    "edges found": lambda: star(50_000).in_edges(torch.zeros(50_000, dtype=torch.int64)),
    "top values": lambda: mp.topk_nodes(with_field(star(1)), "h", 10**12),
    "an encoding": lambda: mp.random_walk_pe(star(1), 10**12),
    "negative samples": lambda: star(2).global_uniform_negative_sampling(10**12, replace=True),
    "segments": lambda: ops.segment_reduce([MOST + 1], torch.ones(()).expand(MOST + 1)),
}


@pytest.mark.parametrize("call", PAST_THE_COUNT.values(), ids=PAST_THE_COUNT)
def test_a_count_past_the_limit(call):
    with pytest.raises(DGLError, match=str(MOST)):
        call()


N = 10**7
PAST_MEMORY = {
    "a CSR": lambda: wide(N).create_formats_(),
    "degrees": lambda: wide(N).in_degrees(),
    "node ids": lambda: wide(N).nodes(),
    "ids from a range": lambda: wide(N).has_nodes(range(N)),
    "self-loops": lambda: wide(N).add_self_loop(),
    "what remains": lambda: wide(N).remove_nodes([0]),
    "a traversal": lambda: mp.topological_nodes_generator(wide(N)),
    "a new order": lambda: wide(N).reorder_graph(),
    "merged types": lambda: mp.to_homogeneous(two_types(N)),
    "NetworkX": lambda: wide(10**5).to_networkx(),
    "random edges": lambda: mp.rand_graph(10**4, N),
    "negative samples": lambda: star(2).global_uniform_negative_sampling(N, replace=True),
    "new rows": lambda: with_field(star(1), 4).add_nodes(N),
    "the rows that were not given": lambda: wide(N).nodes[[0]].data.update(h=torch.ones(1, 4)),
    "gathered rows": lambda: with_field(star(1), 10**4).nodes[[0] * 10**4].data["h"],
    "a batch": lambda: mp.batch([with_field(star(100), 10**4)] * 10),
    "a result": lambda: with_field(star(1000), 10**4).apply_edges(fn.u_add_v("h", "h", "m")),
    "a result with no edges": lambda: ops.copy_u_sum(
        mp.create_block(([], []), 1, N), torch.ones(1, 4)
    ),
    "a kernel's terms": lambda: ops.u_dot_v(
        star(1), torch.ones(2, 2000, 1), torch.ones(2, 1, 2000)
    ),
    "a readout": lambda: mp.sum_nodes(with_field(wide(N)), "h"),
    "top values": lambda: mp.topk_nodes(with_field(star(1)), "h", N),
    "a line graph": lambda: star(2000).line_graph(),
    "two hops": lambda: mp.khop_graph(star(2000), 2),
    "many walks": lambda: mp.khop_graph(star(3), 28),
    "a metapath": lambda: mp.metapath_reachable_graph(star(2000), ["_E", "_E"]),
    "walks' chances": lambda: mp.random_walk_pe(star(2000), 3),
    "eigenvectors": lambda: mp.lap_pe(star(2000), 600),
    "neighbours": lambda: mp.knn_graph(torch.zeros(2000, 1), 2000),
    "near pairs by a tree": lambda: mp.radius_graph(torch.rand(3000, 2), 2),
    "near pairs": lambda: mp.radius_graph(torch.rand(3000, 5), 9),
}


@pytest.mark.parametrize("call", PAST_MEMORY.values(), ids=PAST_MEMORY)
def test_a_size_past_memory(call):
    with (
        little_memory(2**25),
        pytest.raises(DGLError, match=r"GiB of memory, but only 0\.0312 GiB"),
    ):
        call()


def test_a_mutation_past_memory_changes_nothing():
    g = with_field(star(2), 4)
    before = fingerprint(g)
    with little_memory(), pytest.raises(DGLError, match="node field 'h' would take"):
        g.add_edges(0, N)
    assert fingerprint(g) == before


def test_products_within_clusters_are_not_mistaken_for_dense_ones():
    clique = mp.graph(torch.ones(50, 50).nonzero(as_tuple=True))
    g = mp.batch([clique] * 40)
    with little_memory(2**25):
        chances = mp.random_walk_pe(g, 3)
    torch.testing.assert_close(chances, torch.full((2000, 3), 1 / 50))


def test_what_allocates_nothing_needs_no_room():
    g = star(1000)
    g.ndata["h"] = torch.zeros(1, 1).expand(g.num_nodes(), 10**6)
    with little_memory():
        assert mp.to_float(g).ndata["h"] is g.ndata["h"]
        with torch.device("meta"):
            assert len(mp.nn.GatedGraphConv(4, 8192, 1, 20).linears) == 20


def test_many_small_searches_are_not_mistaken_for_large_ones():
    roots = torch.arange(0, 4000, 2)
    with little_memory(2**22):
        (edges,) = mp.dfs_edges_generator(mp.graph((roots, roots + 1)), roots)
    assert edges.tolist() == list(range(2000))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked")
def test_this_machine_has_room_for_little_and_not_for_a_petabyte():
    assert 2**20 < _limits.free_memory() < 2**47
    with pytest.raises(DGLError, match=r"a petabyte would take about 1\.05e\+06 GiB"):
        _limits.check_room(2**50, "a petabyte")
    _limits.check_room(2**50, "a petabyte", torch.device("cuda"))


def machine(cgroup="", own=3, lazy=1):
    """40 GiB of memory and 16 of swap are free. All sizes are in GiB."""
    return {
        "proc/meminfo": f"MemAvailable:  {40 << 20} kB\nSwapFree: {16 << 20} kB\nHugePages_Free: 0",
        "proc/self/cgroup": cgroup,
        "proc/self/smaps_rollup": f"0-f ---p [rollup]\nLazyFree: {lazy << 20} kB",
        "proc/self/status": f"Name:\tpython\nRssAnon:\t{own << 20} kB",
    }


def group(folder, stat=None, **files):
    """A control group's files, with ``__`` for a dot. All sizes are in GiB."""
    texts = {name: size * GIB if isinstance(size, int) else size for name, size in files.items()}
    if stat:
        texts["stat"] = "\n".join(f"{name} {size * GIB}" for name, size in stat.items())
    return {f"groups/{folder}/memory.{k.replace('__', '.')}": f"{v}\n" for k, v in texts.items()}


V2, V1 = machine("0::/job/step\n"), machine("5:cpu:/other\n4:memory:/job/step\n0::/\n")
# 10 GiB are held. The rest is cached files and lazily freed pages.
STAT = {"anon": 12, "active_anon": 6, "inactive_anon": 3, "unevictable": 1, "inactive_file": 9}
STAT_1 = {"active_anon": 1, "total_swap": 1} | {f"total_{name}": n for name, n in STAT.items()}
NO_SWAP = group("job/step", max="max", swap__max=0, swap__current=0)
FREE = {
    "not Linux": ({}, 2**17),
    "no groups": (machine(), 56),
    "no limit": (V2 | group("job", STAT, max="max", swap__max="max", swap__current=1), 56),
    "other processes": (V2 | NO_SWAP | group("job", STAT, max=20), 10),
    "a full group": (V2 | NO_SWAP | group("job", STAT, max=9), 0),
    "a limit above the machine": (V2 | NO_SWAP | group("job", STAT, max=99), 40),
    "a fuller parent with a higher limit": (
        V2 | NO_SWAP | group("job/step", {"active_anon": 2}, max=8) | group("job", STAT, max=13),
        3,
    ),
    "a tighter child": (
        V2 | NO_SWAP | group("job/step", {"active_anon": 4}, max=8) | group("job", STAT, max=20),
        4,
    ),
    "lazy pages filled again": (
        machine("0::/job/step", own=15, lazy=1) | NO_SWAP | group("job", STAT, max=20),
        6,
    ),
    "no statistics": (V2 | NO_SWAP | group("job", max=8), 6),
    "all the machine's swap": (V2 | group("job", STAT, max=20, swap__max="max"), 26),
    "some swap": (V2 | group("job", STAT, max=20, swap__max=4, swap__current=1), 13),
    "swap past its limit": (V2 | group("job", STAT, max=20, swap__max=1, swap__current=4), 10),
    "a container": (machine("0::/") | group("", STAT, max=20, swap__max=0), 10),
    "v1, no limit": (V1 | group("memory/job", STAT_1, limit_in_bytes=str(2**63 - 4096)), 56),
    "v1, all swap": (V1 | group("memory/job", STAT_1, limit_in_bytes=20, swappiness="60"), 26),
    "v1, no swap": (V1 | group("memory/job", STAT_1, limit_in_bytes=20, swappiness="0"), 10),
    "v1, some swap": (
        V1 | group("memory/job", STAT_1, limit_in_bytes=20, memsw__limit_in_bytes=24),
        13,
    ),
    "v1, a container that sees its group as the root": (
        V1 | group("memory", STAT_1, limit_in_bytes=20, memsw__limit_in_bytes=20),
        9,
    ),
}


@pytest.mark.parametrize(("files", "free"), FREE.values(), ids=FREE)
def test_free_memory_is_the_least_of_the_machine_and_its_groups(tmp_path, monkeypatch, files, free):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(_limits, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(_limits, "_CGROUPS", tmp_path / "groups")
    assert _limits.free_memory() == free * GIB
    assert _limits.free_memory(enough=free * GIB) == free * GIB
