"""Whole models leave the process, and what cannot leave says why."""

import builtins
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import DGLError, nn, ops
from mpkernels.deploy import Portable
from tests.deploy.running import EXAMPLE, OTHERS, assert_portable, batch
from tests.torch_features.models import needs_recent_torch

pytestmark = needs_recent_torch
slow = pytest.mark.slow


class TwoLayers(torch.nn.Module):
    def __init__(self, first, second):
        super().__init__()
        self.first, self.second = first, second

    def forward(self, g, x):
        return self.second(g, self.first(g, x).flatten(1).relu())


def gcn():
    return TwoLayers(*[nn.GraphConv(4, width, allow_zero_in_degree=True) for width in (4, 2)])


def gat():
    return TwoLayers(*[nn.GATConv(4, 2, 2, 0.5, 0.5, allow_zero_in_degree=True) for _ in "12"])


class Molecules(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.atoms, self.bonds = torch.nn.Embedding(9, 4), torch.nn.Embedding(3, 4)
        self.conv, self.norm = nn.GINEConv(torch.nn.Linear(4, 4)), torch.nn.BatchNorm1d(4)
        self.pool = nn.GlobalAttentionPooling(torch.nn.Linear(4, 1))

    def forward(self, g, x):
        h = self.conv(g, self.atoms(g.ndata["atom"]) + x, self.bonds(g.edata["bond"]))
        return self.pool(g, self.norm(h)), nn.AvgPooling()(g, h)


def sample(g):
    g.ndata["atom"] = torch.randint(9, (g.num_nodes(),))
    g.edata["bond"] = torch.randint(3, (g.num_edges(),))
    return g, torch.randn(g.num_nodes(), 4)


@pytest.mark.parametrize("make", [Molecules, *[pytest.param(m, marks=slow) for m in (gcn, gat)]])
def test_onnx_runtime_serves_other_graphs(make):
    assert_portable(make().eval(), sample, "onnx")


@slow
@pytest.mark.parametrize("example", [[(4, 4)], [(2, 3), (2, 1)], [(1, 1)]])
def test_the_examples_sizes_may_coincide(example):
    assert_portable(Molecules().eval(), sample, example=example)


@slow
def test_edges_may_be_added_and_reversed():
    assert_portable(lambda g, x: ops.copy_u_sum(g.reverse().add_self_loop(), x), sample)


WITHOUT_US = """
import sys
sys.modules["mpkernels"] = sys.modules["_mpkernels"] = None
import torch
program = torch.export.load("model.pt2").module()
torch.save([program(**inputs) for inputs in torch.load("inputs.pt")], "outputs.pt")
"""


@slow
def test_a_saved_program_runs_without_mpkernels(tmp_path):
    model, calls = Molecules().eval(), [sample(batch(sizes)) for sizes in OTHERS]
    portable = Portable(model, *sample(batch(EXAMPLE)))
    torch.export.save(portable.program, tmp_path / "model.pt2")
    torch.save([portable.inputs(*call) for call in calls], tmp_path / "inputs.pt")
    subprocess.run([sys.executable, "-c", WITHOUT_US], cwd=tmp_path, check=True)
    expected = [model(*call) for call in calls]
    torch.testing.assert_close(torch.load(tmp_path / "outputs.pt"), expected)


@pytest.fixture(scope="module")
def scaled():
    def model(g, scale=1, extra=None):
        nn._checks.check_in_degrees(g)
        return ops.copy_u_sum(g, g.ndata["X"]) * scale * ("label" in g.ndata) + g.offset

    return Portable(model, ring(5), scale=2)


def ring(size):
    g = mp.graph((torch.arange(size), torch.arange(size).roll(1)))
    g.ndata["X"], g.ndata["label"], g.offset = torch.ones(size), torch.ones(size), torch.randn(())
    return g


def test_the_inputs_are_the_structure_and_what_the_model_reads(scaled):
    g = ring(3)
    del g.ndata["label"]
    inputs = scaled.inputs(g, 2)
    structure = {"g_nodes", "g_edges", "g_batch_num_nodes", "g_batch_num_edges"}
    assert inputs.keys() == structure | {"g_ndata_x", "g_offset"}
    torch.testing.assert_close(scaled.program.module()(**inputs), g.offset + torch.full((3,), 2))


def test_another_kind_of_call_is_refused(scaled):
    with pytest.raises(DGLError, match=r"made for \{'scale': 2\}, not \{'scale': 3\}"):
        scaled.inputs(ring(3), 3)
    with pytest.raises(DGLError, match=r"takes no \['extra'\]"):
        scaled.inputs(ring(3), 2, torch.ones(3))
    with pytest.raises(DGLError, match=r"needs \['g_ndata_x', 'g_offset'\]"):
        scaled.inputs(mp.rand_graph(3, 3), 2)
    with pytest.raises(DGLError, match="cannot take these arguments"):
        scaled.inputs()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("g_edges", [[0, 1, -1], [0, 1, 2]], "sources are out of range"),
        ("g_edges", [[0, 1, 2], [0, 1, 3]], "destinations are out of range"),
        ("g_edges", [[0, 1, 2], [0, 1, 1]], "0-in-degree"),
        ("g_batch_num_nodes", [2], "add up"),
    ],
)
def test_the_program_checks_its_inputs(scaled, name, value, message):
    with pytest.raises(RuntimeError, match=message):
        scaled.program.module()(**scaled.inputs(ring(3), 2) | {name: torch.tensor(value)})


HELD = mp.rand_graph(11, 25)


def by_degree(g, x):
    g.ndata["x"] = x
    g.update_all(fn.copy_u("x", "m"), lambda nodes: {"h": nodes.mailbox["m"].sum(1)})
    return g.ndata["h"]


def cached(g, x):
    layer = nn.SGConv(4, 4, cached=True, allow_zero_in_degree=True)
    layer._cached_h = torch.ones(11, 4)
    return layer(g, x)


REFUSED = {
    "update_all.*once for each in-degree": by_degree,
    "remove_self_loop.*changes a graph's": lambda g, x: mp.remove_self_loop(g).in_degrees(),
    "subgraph.*changes a graph's": lambda g, x: g.subgraph([0, 1]).in_degrees(),
    "unbatch.*changes a graph's": lambda g, x: mp.unbatch(g)[0].in_degrees(),
    "knn_graph.*changes a graph's": lambda g, x: mp.knn_graph(x, 2).in_degrees(),
    "HELD.*not among the model's arguments": lambda g, x: ops.copy_u_sum(HELD, x),
    "fixes the size of g_nodes at 11": cached,
    "range.*fixes the size of g_batch": lambda g, x: [x + i for i in range(g.batch_size)],
    "fixes these.*g_nodes": lambda g, x: x / float(g.num_nodes() + 1),
    "branches on the size of g_edges": lambda g, x: x if g.num_edges() > 1 else -x,
    "branches on the size of x": lambda g, x: x if len(x) > 99 else -x,
    "depends on the values": lambda g, x: x if g.in_degrees().all() else -x,
    "cannot return a graph": lambda g, x: (x, g),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_not_portable_is_named(cause):
    plain_len = builtins.len
    with pytest.raises(DGLError, match=cause):
        Portable(REFUSED[cause], batch(EXAMPLE), torch.ones(11, 4))
    assert builtins.len is plain_len


def test_a_branch_for_a_single_graph_is_refused():
    with pytest.raises(DGLError, match=r"batch_size == 1.*fixes the size of g_batch_num_\w+ at 1"):
        Portable(lambda g, x: x if g.batch_size == 1 else -x, *sample(batch([(6, 17)])))


def test_each_test_for_an_empty_graph_gets_a_warning():
    def model(g, x):
        if g.num_edges() == 0:
            return -x
        if not len(x):
            return x
        return ops.copy_u_mean(g, x) / max(g.num_edges(), 1)

    with pytest.warns(UserWarning, match="tests for a size of 0") as caught:
        Portable(model, batch(EXAMPLE), torch.ones(11, 4))
    assert [w.lineno - model.__code__.co_firstlineno for w in caught] == [1, 3, 5]


def test_an_example_that_would_be_kept_is_refused():
    g, x = sample(batch(EXAMPLE))
    with pytest.raises(DGLError, match="x is of type ndarray"):
        Portable(gcn(), g, x.numpy())
    with pytest.raises(DGLError, match="got no graph"):
        Portable(lambda x: ops.copy_u_sum(g, x), x)
    g.ndata["ATOM"] = x
    with pytest.raises(DGLError, match="two inputs would be called 'g_ndata_atom'"):
        Portable(gcn(), g, x)


def test_threads_trace_in_turn_and_leave_the_builtins_alone():
    g, before = mp.rand_graph(5, 9), dict(vars(builtins))
    with ThreadPoolExecutor(2) as pool:
        made = list(pool.map(lambda _: Portable(ops.copy_u_sum, g, torch.ones(5, 2)), range(2)))
    assert vars(builtins) == before
    for portable in made:
        out = portable.program.module()(**portable.inputs(g, torch.ones(5, 2)))
        assert out[:, 0].tolist() == g.in_degrees().tolist()
