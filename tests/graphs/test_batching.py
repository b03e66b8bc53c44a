from unittest import mock

import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError
from mpkernels import function as fn
from mpkernels._backends import backend_for, cpu

SIZES = (0, 0), (4, 9), (2, 0), (0, 0), (3, 5), (0, 0)


@pytest.fixture
def sorts(monkeypatch, device):
    """The number of edges in each sort so far."""
    backend, sizes = backend_for(device), []
    sort_edges = backend.sort_edges

    def counted(rows, *rest):
        sizes.append(len(rows))
        return sort_edges(rows, *rest)

    monkeypatch.setattr(backend, "sort_edges", counted)
    return sizes


def train_step(g):
    h = g.ndata["h"] = g.ndata["h"].detach().requires_grad_()
    g.update_all(fn.u_mul_e("h", "w", "m"), fn.sum("m", "out"))
    mp.sum_nodes(g, "out").sum().backward()
    return g.ndata.pop("out"), h.grad


def test_small_members_keep_packed_csrs_or_are_sorted_together(members, sorts, device):
    graphs, on_cpu = members(*SIZES), backend_for(device) is cpu
    train_step(mp.batch(graphs))
    assert sorts == ([] if on_cpu else [14, 14])  # one for each direction
    packed = [dict(g._adjacency.packed_csrs) for g in graphs]
    assert all(len(csrs) == 2 * on_cpu for csrs in packed)
    with mock.patch("mpkernels._adjacency.adjacency.PackedCsr") as pack:
        train_step(mp.batch(graphs[::-1]))
    assert not pack.called


def test_a_batch_of_sorted_members_sorts_nothing(members, sorts):
    graphs = members(*SIZES)
    for g in graphs:
        g.create_formats_()
    sorts.clear()
    train_step(mp.batch(graphs[::-1]))
    train_step(mp.batch([mp.batch(graphs[:2]), graphs[4].clone()]))
    assert sorts == []


def test_large_members_are_sorted_once(members, sorts):
    old, new = members((4, 5000), (3, 5001)), members((5, 5002))
    mp.batch(old).in_degrees()
    mp.batch([*new, *old]).in_degrees()
    assert sorts == [5000, 5001, 5002]


def test_a_batch_computes_what_its_members_do(members):
    graphs = members(*SIZES)
    first = train_step(mp.batch(graphs))
    alone = tuple(map(torch.cat, zip(*map(train_step, graphs), strict=True)))
    again = train_step(mp.batch(graphs))  # from the CSRs that the members now have
    torch.testing.assert_close((first, again), (alone, alone))


def test_a_progress_bar_around_a_generator_is_batched(members):
    bar = pytest.importorskip("tqdm").tqdm((g for g in members(*SIZES)), disable=True)
    assert mp.batch(bar).batch_size == len(SIZES)


def test_members_come_back_in_their_places(members, assert_same_graph):
    graphs = members(*SIZES)
    nested = mp.batch([mp.batch(graphs[:2]), graphs[2], mp.batch([mp.batch(graphs[3:])])])
    assert_same_graph(nested, mp.batch(graphs))
    for i, (found, member) in enumerate(zip(mp.unbatch(nested), graphs, strict=True)):
        assert_same_graph(found, member)
        assert_same_graph(mp.slice_batch(nested, i), member)


def test_gradients_pass_through_batch_and_unbatch(members):
    graphs = members((2, 1), (3, 1))
    fields = [g.ndata["h"].requires_grad_() for g in graphs]
    mp.unbatch(mp.batch(graphs))[1].ndata["h"].sum().backward()
    assert [h.grad.unique().tolist() for h in fields] == [[0], [1]]


def test_a_member_with_no_rows_needs_no_fields(g, device):
    batched = mp.batch([mp.graph(([], []), device=device), g])
    assert torch.equal(batched.ndata["h"], g.ndata["h"])


def changed(g, **fields):
    other = g.clone()
    other.ndata.update(fields)
    return other


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: mp.batch([]), "at least one"),
        (lambda g: mp.batch(g), "list of graphs"),
        (lambda g: mp.batch([g, (g, 1)]), "item 1 is a tuple"),
        (lambda g: mp.batch([g, g.int()]), "graph 1 has torch.int32 ids"),
        (lambda g: mp.batch([g, g.to("meta")]), "graph 1 .* on meta"),
        (lambda g: mp.batch([g], ndata="h"), "ndata must be a list"),
        (lambda g: mp.batch([g], edata=["x"]), r"graph 0 has no edge field 'x', only \['w'\]"),
        (lambda g: mp.batch([g, changed(g, x=g.nodes())]), "graph 0 has no node field 'x'"),
        (lambda g: mp.batch([changed(g, x=g.nodes()), g]), "graph 1 has no node field 'x'"),
        (lambda g: mp.batch([g, changed(g, h=g.ndata["h"][:, :1])]), r"\[4, 1\] in graph 1"),
        (lambda g: mp.batch([g, changed(g, h=g.ndata["h"].double())]), "float64.* in graph 1"),
        (lambda g: mp.batch([mp.graph(([], []), num_nodes=2**30)] * 2), "nodes of a batch"),
        (lambda g: g.set_batch_num_nodes([1, 2]), "node counts must add up to 4"),
        (lambda g: g.set_batch_num_edges([7, -1]), "not be negative"),
        (lambda g: g.set_batch_num_edges([6.0]), "must be integers"),
        (lambda g: mp.unbatch(g, [3, 1]), "different numbers of members"),
        (lambda g: mp.unbatch(g, [2, 2], [3, 3]), "edge 0 in member 0, but its node 2"),
        (lambda g: mp.unbatch(g, [3, 1], [5, 1]), "edge 5 in member 1, but its node 2"),
        (lambda g: mp.slice_batch(g, 1), "below 1, but got 1"),
        (lambda g: mp.slice_batch(g, -1), "got -1"),
    ],
)
def test_bad_batches_are_named(g, call, message):
    with pytest.raises(DGLError, match=message):
        call(g)
    assert g.batch_num_nodes().tolist() + g.batch_num_edges().tolist() == [4, 6]


def test_a_slice_checks_declared_sizes_against_the_edges(g):
    g.set_batch_num_nodes([2, 2])
    g.set_batch_num_edges([3, 3])
    with pytest.raises(DGLError, match="below 2, but found 2"):
        mp.slice_batch(g, 0)


def test_a_batch_with_no_edges_keeps_edge_fields_in_any_order(members):
    bare, full = members((2, 0), (3, 0))
    bare.edata.clear()
    assert mp.batch([bare, full]).edata["w"].shape == (0, 3)
    assert mp.batch([full, bare]).edata["w"].shape == (0, 3)
