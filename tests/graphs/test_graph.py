"""Fields, queries, scopes and copies."""

import copy

import numpy as np
import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError
from mpkernels import function as fn


def test_fields_are_a_mapping(g):
    h = g.ndata["h"]
    g.srcdata["a"] = h
    assert g.dstdata["a"] is h
    assert (list(g.ndata), len(g.edata), "w" in g.ndata) == (["h", "a"], 1, False)
    assert g.ndata.pop("a") is h
    assert g.ndata.get("a") is g.ndata.pop("a", None) is None


@pytest.mark.parametrize("kind", [DGLError, KeyError])
def test_a_missing_field_lists_those_that_exist(g, kind):
    with pytest.raises(kind, match=r"^there is no node field 'x'; those that exist: 'h'$"):
        g.ndata["x"]
    with pytest.raises(kind, match=r"edge field 'x'.*'w'"):
        del g.edata["x"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (torch.ones(5, 2), r"'x' needs 4 rows.*\(5, 2\)"),
        (torch.tensor(1.0), "'x' needs 4 rows"),
        (np.ones(4), "'x' must be a tensor, but got ndarray"),
        (torch.ones(4, device="meta"), "'x' is on meta, but the graph is on"),
    ],
)
def test_a_wrong_field_changes_nothing(g, value, message):
    with pytest.raises(DGLError, match=message):
        g.ndata["x"] = value
    with pytest.raises(DGLError, match=message):
        g.ndata.update({"good": g.ndata["h"], "x": value})
    assert list(g.ndata) == ["h"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda g: g.in_degrees(4), "node ids .* below 4, but found 4"),
        (lambda g: g.out_degrees([0, -1]), "found -1"),
        (lambda g: g.find_edges([6]), "edge ids .* below 6, but found 6"),
        (lambda g: g.edges("vu"), "form must"),
        (lambda g: g.edges(order="dst"), "order must"),
        (lambda g: g.num_nodes("user"), r"\['_N'\], but got 'user'"),
        (lambda g: g.num_edges("buys"), "'_E'.* but got 'buys'"),
        (lambda g: g.adj_tensors("dia"), "fmt must"),
        (lambda g: g.adj_external(scipy_fmt="dia"), "scipy_fmt must"),
        (lambda g: g.astype(torch.float32), "idtype must"),
        (lambda g: g.add_self_loop(fill_data="median"), "fill_data must"),
        (lambda g: g.add_self_loop(["x"]), "no edge field 'x'"),
    ],
)
def test_bad_arguments_are_named(g, query, message):
    with pytest.raises(DGLError, match=message):
        query(g)


def test_local_scopes_nest_and_end_on_an_error(g):
    view, h = g.ndata, g.ndata["h"]
    with pytest.raises(ZeroDivisionError), g.local_scope():
        view["h"] = h + 1
        with g.local_scope():
            del g.ndata["h"], g.edata["w"]
        assert torch.equal(g.ndata["h"], h + 1)
        g.edata["x"] = g.edata["w"]
        raise ZeroDivisionError
    assert view["h"] is h
    assert list(g.edata) == ["w"]


@pytest.mark.parametrize("make", [mp.DGLGraph.clone, mp.DGLGraph.local_var, copy.copy])
def test_a_shallow_copy_shares_tensors_but_not_names(g, make):
    g.label = "kept"
    other = make(g)
    assert other.ndata.pop("h") is g.ndata["h"]
    assert other.edata.pop("w") is g.edata["w"]
    other.set_batch_num_nodes([3, 1])
    assert (g.batch_size, other.batch_size, other.label) == (1, 2, "kept")


def test_to_moves_everything_and_leaves_the_original(g, device):
    assert g.to(device) is g.to(str(device)) is g.long() is g
    moved = mp.batch([g, g]).to("meta")
    tensors = [moved.ndata["h"], moved.edata["w"], *moved.edges(), moved.batch_num_nodes()]
    assert {tensor.device.type for tensor in tensors} == {moved.device.type} == {"meta"}
    assert (moved.batch_size, g.device.type) == (2, device.type)


def test_repr(g):
    assert repr(mp.graph(([], []))) == "Graph(num_nodes=0, num_edges=0)"
    assert repr(mp.batch([g, g]).int().cpu()) == (
        "Graph(num_nodes=8, num_edges=12, batch_size=2, idtype=torch.int32,\n"
        "      ndata={'h': float32[8, 2]},\n"
        "      edata={'w': float32[12]})"
    )


def test_graphs_made_and_used_in_inference_mode_still_train(g, device):
    with torch.inference_mode():
        batched = mp.batch([g, g], None, None)
        made = [batched, *mp.unbatch(batched), mp.slice_batch(batched, 1)]
        made += [g.add_self_loop(), g.remove_self_loop(), mp.to_bidirected(g)]
        for graph in made:
            graph.ndata["h"] = torch.ones(graph.num_nodes(), device=device)
            graph.in_degrees(), mp.sum_nodes(graph, "h")
    for graph in made:
        graph.ndata["h"] = h = torch.ones(graph.num_nodes(), device=device, requires_grad=True)
        graph.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))
        mp.sum_nodes(graph, "out").sum().backward()
        assert h.grad.tolist() == graph.out_degrees().tolist()
