"""What a GPU asks of the Python layers, as far as the CPU can show it."""

from contextlib import contextmanager

import networkx
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import mpkernels
from mpkernels import DGLError, nn, ops

# Each brings a value to the host or from it, or adds floats in no fixed order on a GPU.
FUNCTIONS = {"tolist", "numpy", "cpu", "tensor", "as_tensor"}
OPERATORS = {
    *("_local_scalar_dense", "is_nonzero", "equal", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_consecutive", "lift_fresh", "index_add", "scatter_add"),
}


@contextmanager
def hazards():
    found = set()

    class Functions(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            found.update({func.__name__} & FUNCTIONS)
            return func(*args, **kwargs or {})

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            name = func.overloadpacket.__name__.rstrip("_")
            found.update({name} & OPERATORS)
            if name == "index" and any(i is not None and i.dtype == torch.bool for i in args[1]):
                found.add("mask")
            return func(*args, **kwargs or {})

    with Functions(), Operators():
        yield found


def with_field(readout, *args):
    def step(g, x):
        g.ndata["x"] = x
        return readout(g, "x", *args)

    return step


STEPS = {
    "narrowing": nn.GraphConv(4, 3),
    "gat": nn.GATConv(4, 3, 2, residual=True),
    "gatv2": nn.GATv2Conv(4, 3, 2),
    "dot_gat": nn.DotGatConv(4, 3, 2),
    "chebyshev": nn.ChebConv(4, 3, 3),
    "pagerank": nn.APPNPConv(2, 0.1, edge_drop=0.5),
    "edge_conv": nn.EdgeConv(4, 3, batch_norm=True),
    "gin": nn.GINConv(None, "max", learn_eps=True),
    **{name: nn.SAGEConv(4, 3, name) for name in ("mean", "gcn", "pool", "lstm")},
    "widening": nn.GraphConv(4, 8, norm="right"),
    "pooling": nn.AvgPooling(),
    "softmax_nodes": with_field(mpkernels.softmax_nodes),
    "topk": lambda g, x: with_field(mpkernels.topk_nodes, 2)(g, x)[0],
    "broadcast": lambda g, x: mpkernels.broadcast_edges(g, x[:2]),
    "division": lambda g, x: ops.u_div_e_max(g, x, ops.u_dot_v(g, x, x)),
    "by_source": lambda g, x: ops.edge_softmax(g, ops.copy_u(g, x), norm_by="src"),
}
# These gather each row at most once, so the order of their gradients' sums cannot matter.
HARMLESS = {"lstm": {"index_add"}, "topk": {"scatter_add"}}


@pytest.fixture
def g():
    return mpkernels.batch([mpkernels.rand_graph(n, 2 * n).add_self_loop() for n in (5, 7)])


@pytest.mark.parametrize("name", STEPS)
def test_a_step_on_a_used_graph_neither_waits_nor_races(g, name):
    x = torch.rand(g.num_nodes(), 4, requires_grad=True)
    with torch.inference_mode():  # What this call keeps must serve for training.
        STEPS[name](g, x)
    STEPS[name](g, x).sum().backward()
    with hazards() as found:
        STEPS[name](g, x).sum().backward()
    assert found <= HARMLESS.get(name, set())


def test_the_first_step_waits_to_check_in_degrees(g):
    x = torch.rand(g.num_nodes(), 4)
    with hazards() as found:
        STEPS["gat"](g, x)
    assert found & {"is_nonzero", "_local_scalar_dense"}


def test_a_kept_in_degree_check_still_refuses_and_belongs_to_one_direction():
    g, x = mpkernels.graph(([0, 0], [0, 1])), torch.rand(2, 4)
    STEPS["gat"](g, x)
    turned = g.reverse()
    for _ in range(2):
        with pytest.raises(DGLError, match="such as node 1"):
            STEPS["gat"](turned, x)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_concat_csr_copies_nothing_from_the_host():
    parts = [torch.eye(3).to_sparse_csr()] * 2
    with hazards() as found:
        ops.concat_csr(parts)
    assert not found


def test_a_list_of_tensors_that_numpy_cannot_read_gets_the_usual_hint():
    ids = torch.zeros(3, dtype=torch.int64, device="meta")
    with pytest.raises(DGLError, match="takes a tuple"):
        mpkernels.graph([ids, ids])


def test_another_default_device_changes_no_conversion():
    source = networkx.DiGraph([(0, 1, {"w": 2.0})])
    with torch.device("meta"):
        g = mpkernels.from_networkx(source, edge_attrs=["w"])
        matrix = g.adj_external()
    assert g.edata["w"].tolist() == [2.0]
    assert matrix.to_dense().tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize(
    "call", [STEPS["gat"], STEPS["pooling"], mpkernels.sum_nodes, mpkernels.broadcast_edges]
)
def test_what_is_no_graph_is_refused(call):
    with pytest.raises(DGLError, match=r"Expected an mpkernels graph, but got .*Tensor"):
        call(torch.zeros(2, 3), torch.zeros(3, 4))
