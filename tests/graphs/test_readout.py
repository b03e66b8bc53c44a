from math import inf

import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError


@pytest.fixture
def sparse_batch(device):
    """Members of 0, 2 and 0 nodes."""
    g = mp.batch([mp.graph(([], []), num_nodes=n, device=device) for n in (0, 2, 0)])
    g.ndata["h"] = torch.tensor([-3.0, -5.0], device=device)
    g.edata["w"] = torch.ones(0, 2, device=device)
    return g


@pytest.mark.parametrize(("op", "value"), [("sum", -8), ("mean", -4), ("max", -3), ("min", -5)])
def test_empty_members_keep_their_place(sparse_batch, op, value):
    assert mp.readout_nodes(sparse_batch, "h", op=op).tolist() == [0, value, 0]
    assert mp.readout_edges(sparse_batch, "w", op=op).tolist() == [[0, 0]] * 3


def test_empty_members_in_broadcast_softmax_and_topk(sparse_batch, device):
    assert mp.broadcast_nodes(sparse_batch, torch.arange(3, device=device)).tolist() == [1, 1]
    torch.testing.assert_close(
        mp.softmax_nodes(sparse_batch, "h"), sparse_batch.ndata["h"].softmax(0)
    )
    values, places = mp.topk_nodes(sparse_batch, "h", 3, descending=False)
    assert values.tolist() == [[0, 0, 0], [-5, -3, 0], [0, 0, 0]]
    assert places.tolist() == [[0, 1, 2], [1, 0, 2], [0, 1, 2]]
    assert mp.topk_edges(sparse_batch, "w", 1)[0].tolist() == [[[0, 0]]] * 3


def test_topk_keeps_infinities_and_breaks_ties_by_id(g):
    g.ndata["x"] = torch.tensor([[1], [-inf], [inf], [1]], device=g.device)
    values, places = mp.topk_nodes(g, "x", 5, sortby=0)
    assert values.flatten().tolist() == [inf, 1, 1, -inf, 0]
    assert places.tolist() == [[2, 0, 3, 1, 4]]


def test_readouts_follow_newly_declared_sizes(g):
    assert mp.sum_edges(g, "w").tolist() == [21]
    g.set_batch_num_edges([1, 5])
    assert mp.sum_edges(g, "w").tolist() == [1, 20]


def test_a_lone_graph_broadcasts_a_bare_row(g):
    assert mp.broadcast_nodes(g, g.ndata["h"][0]).tolist() == [[1, 2]] * 4


@pytest.mark.parametrize(
    "readout",
    [
        lambda g: mp.sum_nodes(g, "h", "weight"),
        lambda g: mp.mean_nodes(g, "h", "weight"),
        lambda g: mp.max_nodes(g, "h", "weight"),
        lambda g: mp.softmax_nodes(g, "h"),
        lambda g: mp.broadcast_nodes(g, mp.readout_nodes(g, "h", op="min")),
        lambda g: mp.topk_nodes(g, "h", 3)[0],
        lambda g: mp.topk_nodes(g, "h", 3, sortby=-1)[0],
    ],
)
def test_second_derivatives(members, readout):
    g = mp.batch(members((2, 0), (0, 0), (4, 0)))

    def run(h):
        g.ndata["h"], g.ndata["weight"] = h, h[:, :1].cos()
        return readout(g).sin()

    h = g.ndata["h"].requires_grad_()
    assert torch.autograd.gradcheck(run, h, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, h, fast_mode=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: mp.sum_nodes(g, "x"), "no node field 'x'"),
        (lambda g: mp.mean_edges(g, "w", "x"), "no edge field 'x'"),
        (lambda g: mp.readout_nodes(g, "h", op="median"), "'median'"),
        (lambda g: mp.broadcast_edges(g, g.edata["w"]), r"needs 2 rows.*\[12\]"),
        (lambda g: mp.broadcast_nodes(g, [1, 2]), "must be a dense tensor"),
        (lambda g: mp.topk_nodes(g, "h", -1), "k must not be negative"),
        (lambda g: mp.topk_nodes(g, "h", 1, sortby=2), "no column 2"),
        (lambda g: mp.topk_edges(g, "w", 1, sortby=0), "no column 0"),
        (lambda g: mp.topk_nodes(g, "cube", 1), "one or two dimensions"),
    ],
)
def test_bad_readouts_are_named(g, call, message):
    g.ndata["cube"] = g.ndata["h"][..., None]
    with pytest.raises(DGLError, match=message):
        call(mp.batch([g, g]))
