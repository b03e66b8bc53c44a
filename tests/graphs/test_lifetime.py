"""Pickles, copies, processes, threads and memory."""

import copy
import gc
import io
import multiprocessing
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError
from mpkernels import function as fn


def saved_and_loaded(g):
    file = io.BytesIO()
    torch.save(g, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def summed(g):
    g = g.local_var()
    g.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))
    return mp.sum_nodes(g, "out")


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g)), saved_and_loaded]
)
def test_a_deep_copy_is_equal_and_apart(members, assert_same_graph, duplicate):
    g = mp.batch(members((3, 5), (0, 0), (4, 2))).int()
    g.label = ["kept"]
    g.edata["w"].requires_grad_()
    other = duplicate(g)
    assert_same_graph(other, g)
    assert (other.label, other.edata["w"].requires_grad) == (["kept"], True)
    assert torch.equal(summed(other), summed(g))
    other.ndata["h"].zero_()
    assert g.ndata["h"].all()


def test_a_checkpoint_from_before_heterogeneous_graphs_opens():
    """Never write this file afresh: it stands for those that users have."""
    g = torch.load(Path(__file__).with_name("format1.pt"), weights_only=True)
    assert (g.idtype, g.label, g.canonical_etypes) == (torch.int32, "kept", [("_N", "_E", "_N")])
    assert [ids.tolist() for ids in g.edges()] == [[2, 0, 4], [1, 1, 5]]
    assert (g.batch_num_nodes().tolist(), g.edata["w"].tolist()) == ([3, 1, 2], [5, 6, 7])
    assert summed(g).tolist() == [2, 0, 4]


def test_a_pickle_holds_no_caches_and_no_private_names(members):
    g = mp.batch(members((300, 2000), (300, 2000)))
    size = len(pickle.dumps(g))
    summed(g), g.out_degrees()
    assert len(pickle.dumps(g)) == pytest.approx(size, abs=64)  # storages are named by address
    assert b"mpkernels." not in pickle.dumps(g)


def test_a_member_of_a_batch_pickles_at_its_own_size(members):
    graphs = members((5, 9), (3000, 9000))
    batched = mp.batch(graphs)
    summed(batched)
    for member in (mp.unbatch(batched)[0], mp.slice_batch(batched, 0), graphs[0]):
        assert len(pickle.dumps(member)) < 3000


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.update(format=99), "format 99"),
        (lambda state: state.pop("nodes"), "damaged"),
        (lambda state: state["relations"][0]["ids"].fill_(4), "below 4, but found 4"),
        (lambda state: state["relations"][0].update(counts=[5], fields={}), "damaged.*shape"),
        (lambda state: state["nodes"][0].update(counts=[5, -1]), "negative"),
        (lambda state: state["nodes"][0].update(counts=[5]), "'h' needs 5 rows"),
    ],
)
def test_a_damaged_pickle_is_refused(g, damage, message):
    rebuild, arguments, state, *_ = g.__reduce_ex__(2)
    damage(state)
    with pytest.raises(DGLError, match=message):
        rebuild(*arguments).__setstate__(state)


def test_a_large_graph_crosses_to_a_forked_child_after_threads_have_run(set_threads):
    set_threads(2)
    g = mp.rand_graph(40_000, 200_000)
    g.ndata["h"] = torch.randn(40_000, 8)
    want, pickled = summed(mp.batch([g, g])), pickle.dumps(g)

    def work():
        assert torch.equal(summed(mp.batch([g, pickle.loads(pickled)])), want)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(20)
    code = child.exitcode
    child.kill()
    assert code == 0


def test_threads_share_members_whose_csrs_are_not_built_yet(members):
    graphs = members(*[(200, 3000)] * 12)
    want = torch.cat([summed(copy.deepcopy(g)) for g in graphs])
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: summed(mp.batch(graphs[i:])), range(11, -1, -1))
    for got in results:
        torch.testing.assert_close(got, want[-len(got) :])


def test_graphs_and_fields_are_freed_without_the_cycle_collector(members):
    def use():
        graphs = members((3, 5), (4, 6))
        graphs[0].ndata["h"].requires_grad_()
        g = mp.batch(graphs)
        with g.local_scope():
            g.update_all(fn.u_mul_e("h", "w", "m"), fn.max("m", "a"))
        g.update_all(lambda e: {"m": e.src["h"]}, lambda n: {"b": n.mailbox["m"].sum(1)})
        g.ndata["c"] = mp.softmax_nodes(g, "b")
        graphs += [g, g.reverse(), *mp.unbatch(g)]
        parts = [part for g in graphs for part in (g, g._adjacency, *g.ndata.values())]
        return [weakref.ref(part) for part in parts]

    gc.disable()
    try:
        assert [ref() for ref in use() if ref() is not None] == []
    finally:
        gc.enable()


def test_a_batch_does_not_keep_its_members_fields(members):
    graphs = members((3, 5), (4, 6))
    field, batched = weakref.ref(graphs[0].ndata["h"]), mp.batch(graphs)
    del graphs
    assert field() is None
    assert batched.in_degrees().sum() == 11


def test_each_forked_child_draws_its_own_graphs_and_follows_the_seed():
    def draw():
        return tuple(mp.rand_graph(1000, 5).edges()[0].tolist())

    def in_child():
        context = multiprocessing.get_context("fork")
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=lambda: writer.send(draw()))
        child.start()
        child.join()
        assert child.exitcode == 0
        return reader.recv()

    mp.seed(0)
    draws = [in_child(), in_child(), draw()]
    assert len(set(draws)) == 3
    mp.seed(0)
    assert [draw(), in_child()] == [draws[2], draws[0]]
