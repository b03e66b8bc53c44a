import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError
from mpkernels import function as fn


def python_message(edges):
    return {"m": edges.src["h"] * edges.data["w"].reshape(len(edges), -1)}


def python_sum(nodes):
    return {"out": nodes.mailbox["m"].sum(1)}


MESSAGES = pytest.mark.parametrize("message", [fn.u_mul_e("h", "w", "m"), python_message])
REDUCERS = pytest.mark.parametrize("reduce", [fn.sum("m", "out"), python_sum])


@MESSAGES
@REDUCERS
def test_parallel_edges_and_self_loops_each_count(g, message, reduce):
    g.update_all(message, reduce)
    assert g.ndata["out"][:, 0].tolist() == [300 + 600, 100 + 40 + 5, 2, 0]
    assert (list(g.ndata), list(g.edata)) == (["h", "out"], ["w"])


@MESSAGES
def test_edge_fields_stay_in_the_users_order(g, message):
    g.apply_edges(message)
    assert g.edata["m"][:, 0].tolist() == [100, 2, 300, 40, 5, 600]


@MESSAGES
@REDUCERS
def test_every_mix_has_first_and_second_derivatives(members, message, reduce):
    (g,) = members((4, 7))

    def run(h, w):
        g.ndata["h"], g.edata["w"] = h, w
        g.update_all(message, reduce, lambda nodes: {"out": nodes.data["out"].tanh()})
        return g.ndata["out"]

    inputs = g.ndata["h"].requires_grad_(), g.edata["w"].requires_grad_()
    assert torch.autograd.gradcheck(run, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, inputs, fast_mode=True)


def test_mailboxes_are_in_edge_id_order(members):
    g = mp.batch(members((9, 300), (30, 40)))
    dst, seen, degrees = g.edges()[1], {}, []

    def record(nodes):
        degrees.append(nodes.mailbox["id"].shape[1])
        seen.update(zip(nodes.nodes().tolist(), nodes.mailbox["id"].tolist(), strict=True))
        assert torch.equal(nodes.data["h"], g.ndata["h"][nodes.nodes()])
        return {}

    g.update_all(lambda edges: {"id": edges.edges()[2]}, record)
    assert seen == {v: (dst == v).nonzero().flatten().tolist() for v in dst.tolist()}
    assert len(degrees) == len(set(degrees))


@pytest.mark.parametrize("num_nodes", [0, 3])
@REDUCERS
def test_no_edges_give_zeros(members, num_nodes, reduce):
    (g,) = members((num_nodes, 0))
    g.update_all(fn.copy_u("h", "m"), reduce)
    assert torch.equal(g.ndata["out"], torch.zeros_like(g.ndata["h"]))


def test_a_python_function_gathers_only_what_it_reads(g):
    g.ndata["vast"] = g.ndata["h"].new_zeros(4, 1).expand(4, 2**40)
    g.apply_edges(lambda edges: {"m": edges.src["h"], "n": edges.dst["h"]})
    assert g.edata["n"][:, 0].tolist() == [10, 100, 1, 10, 10, 1]


@MESSAGES
@pytest.mark.parametrize("edges", [[4, 2], ([0, 2], [1, 0])])
def test_a_subset_of_edges(g, message, edges):
    g.apply_edges(message, edges)
    assert g.edata["m"][:, 0].tolist() == [0, 0, 300, 0, 5, 0]
    g.edata["m"] = before = torch.full_like(g.edata["m"], -1)
    g.apply_edges(message, edges)
    assert g.edata["m"][:, 0].tolist() == [-1, -1, 300, -1, 5, -1]
    assert (before == -1).all()


def test_a_subset_of_nodes_passes_gradients_to_kept_and_new_rows(g):
    h = g.ndata["h"].requires_grad_()
    g.apply_nodes(lambda nodes: {"h": nodes.data["h"] * 3}, [3, 1])
    g.ndata["h"].sum().backward()
    assert h.grad[:, 0].tolist() == [1, 3, 1, 3]


COPY, SUM = fn.copy_u("h", "m"), fn.sum("m", "h")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.update_all(fn.copy_u("x", "m"), SUM), "no node field 'x'.*: 'h'"),
        (lambda g: g.update_all(fn.u_add_e("h", "x", "m"), SUM), "no edge field 'x'.*: 'w'"),
        (lambda g: g.update_all(fn.copy_u("h", "x"), SUM), "no message 'm'.*: 'x'"),
        (lambda g: g.update_all(lambda e: {"x": e.src["h"]}, SUM), "no message 'm'.*: 'x'"),
        (lambda g: g.update_all(fn.copy_u("h", "x"), python_sum), "no message 'm'.*: 'x'"),
        (lambda g: g.update_all(lambda e: {"m": e.dst["x"]}, SUM), "no node field 'x'"),
        (lambda g: g.update_all(fn.u_add_e("h", "wide", "m"), SUM), "'h' .* 'wide' .* broadcast"),
        (lambda g: g.update_all(SUM, SUM), "expected a message function, but got sum"),
        (lambda g: g.update_all(COPY, COPY), "expected a reduce function, but got copy_u"),
        (lambda g: g.update_all(COPY, SUM, SUM), "expected a node function"),
        (lambda g: g.update_all(lambda e: e.src["h"], SUM), "must return a dict"),
        (lambda g: g.update_all(lambda e: {"m": e.src["h"][1:]}, SUM), "'m' needs 6 rows"),
        (lambda g: g.update_all(COPY, lambda n: {"h": n.mailbox["m"]}), "every in-degree"),
        (lambda g: g.update_all(COPY, SUM, lambda n: {"h": n.data["h"][1:]}), "needs 4 rows"),
        (lambda g: g.update_all(COPY, SUM, etype="buys"), "edge type"),
        (lambda g: g.apply_edges(COPY, [6]), "below 6, but found 6"),
        (lambda g: g.apply_edges(COPY, ([0, 3], [1, 3])), "no edge from node 3 to node 3"),
        (lambda g: g.apply_edges(COPY, ([0, 1], [1, 1, 1])), "2 sources but 3"),
        (lambda g: g.apply_edges(COPY, (0, 1, 2)), "not 3 items"),
        (
            lambda g: g.apply_edges(lambda e: {"new": e.src["h"], "w": e.src["h"]}, [0]),
            r"'w' is float32\[6\], .* float32\[1, 2\]",
        ),
        (lambda g: g.apply_nodes(lambda n: {"new": n.data["h"], "h": 1}), "must be a tensor"),
    ],
)
def test_errors_come_before_anything_changes(g, call, message):
    g.edata["wide"] = torch.ones(6, 3, device=g.device)
    before = {**g.ndata, **g.edata}
    with pytest.raises(DGLError, match=message):
        call(g)
    after = {**g.ndata, **g.edata}
    assert list(after) == list(before)
    assert all(after[name] is before[name] for name in before)


def test_a_mailbox_may_be_edited_in_place(members):
    (g,) = members((6, 14))

    def run(h):
        g.ndata["h"] = h
        g.update_all(COPY, lambda nodes: {"out": nodes.mailbox["m"].tanh_().sum(1)})
        return g.ndata["out"]

    h = g.ndata["h"].requires_grad_()
    torch.testing.assert_close(run(h), mp.ops.copy_u_sum(g, h.tanh()))
    assert torch.autograd.gradcheck(run, h, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, h, fast_mode=True)


def test_python_functions_may_set_and_delete_entries(g):
    def message(edges):
        edges.src["twice"] = 2 * edges.src.pop("h")
        edges.data["kept"] = edges.src["twice"]
        assert (list(edges.src), list(edges.dst)) == (["twice"], ["h"])
        return {"m": edges.data["kept"]}

    def node(nodes):
        nodes.data["scratch"] = nodes.data.pop("h") + 1
        return {"out": nodes.data["scratch"]}

    g.apply_edges(message, [0])
    assert list(g.edata) == ["w", "m"]
    g.update_all(message, SUM, node)
    assert (list(g.ndata), list(g.edata)) == (["h", "out"], ["w", "m", "kept"])
    assert g.ndata["out"][:, 0].tolist() == [401, 223, 3, 1]


def test_a_reduce_function_that_needs_two_messages_survives_no_edges(members):
    (g,) = members((3, 0))
    with pytest.warns(UserWarning, match="no field was set.*IndexError"):
        g.update_all(COPY, lambda nodes: {"second": nodes.mailbox["m"][:, 1]})
    assert list(g.ndata) == ["h"]
    with pytest.raises(DGLError, match="no message 'x'"):
        g.update_all(COPY, lambda nodes: {"out": nodes.mailbox["x"].sum(1)})
