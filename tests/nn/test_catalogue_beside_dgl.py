"""Each layer of the catalogue starts as DGL's does, and trains as it does on each kind of graph."""

import importlib
import inspect
import warnings

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import mpkernels
from mpkernels._fusion import scope
from tests.nn.catalogue import ALL_CASES, make_graph, name_of

# DGL takes the powers of degrees in float32, whatever the type of the features.
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}
KEEP_BIASES_IN_DGL = "SAGEConv", "TAGConv", "DenseSAGEConv", "BiasedMHA"
DGL_FAILS = {(name, "no edges") for name in ("AtomicConv", "EdgeConv", "GMMConv")}


def calls():
    """Every case of a layer runs on one kind of graph at least, and the layer on every kind."""
    seen = set()
    for turn, case in enumerate(ALL_CASES):
        kinds = [kind for kind in case.graphs if (case.name, kind) not in DGL_FAILS]
        for kind in kinds:
            sampled = (case.name, kind) not in seen or kind == kinds[turn % len(kinds)]
            seen.add((case.name, kind))
            yield pytest.param(case, kind, marks=() if sampled else pytest.mark.slow)


def results(layer, case, graph):
    """The outputs, all gradients and the state after one step, and then the outputs in eval."""
    torch.manual_seed(2)
    inputs = case.inputs(graph)
    outs = tree_leaves(layer(*inputs))
    loss = sum((out * torch.randn(out.shape)).sum() for out in outs)
    wanted = [x for x in tree_leaves([inputs, *layer.parameters()]) if needs_grad(x)]
    grads = torch.autograd.grad(loss, wanted, materialize_grads=True)
    return outs, grads, layer.state_dict(), layer.eval()(*inputs)


@pytest.fixture
def doubles():
    """DGL's APPNPConv takes only features of the default type."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def needs_grad(value):
    return isinstance(value, torch.Tensor) and value.requires_grad


@pytest.mark.parametrize("case", ALL_CASES, ids=name_of)
def test_one_seed_gives_the_same_parameters_in_the_same_order(dgl, case):
    ours, theirs = case.build(mpkernels), case.build(dgl)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    if case.name == "DGNConv":  # DGL draws a set of towers that it discards.
        return
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    if hasattr(theirs, "reset_parameters"):
        for layer in (ours, theirs):
            torch.manual_seed(5)
            layer.reset_parameters()
        if case.name in KEEP_BIASES_IN_DGL:
            for child in theirs.children():
                if isinstance(child, torch.nn.Linear) and child.bias is not None:
                    torch.nn.init.zeros_(child.bias)
        assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    theirs.load_state_dict(ours.state_dict(), strict=True)


@pytest.mark.parametrize("case", ALL_CASES, ids=name_of)
def test_the_options_are_attributes_as_in_dgl(dgl, case):
    ours, theirs = case.build(mpkernels), vars(case.build(dgl))
    plain = int | float | str | None
    options = {name: x for name, x in theirs.items() if name[0] != "_" and isinstance(x, plain)}
    assert {name: getattr(ours, name, "lacking") for name in options} == pytest.approx(options)


@pytest.mark.parametrize(("case", "kind"), list(calls()), ids=name_of)
def test_outputs_gradients_and_running_statistics(dgl, doubles, case, kind):
    compare(dgl, case, kind, case.build(mpkernels).double(), case.build(dgl).double())


def compare(dgl, case, kind, ours, theirs):
    for parameter in theirs.parameters():
        if parameter.requires_grad and case.name != "AtomicConv":
            torch.nn.init.normal_(parameter, std=0.5)  # or every bias would be 0
    ours.load_state_dict(theirs.state_dict(), strict=True)
    found = results(ours, case, make_graph(mpkernels, kind))
    with warnings.catch_warnings(action="ignore"):
        assert_close(found, results(theirs, case, make_graph(dgl, kind)), **TOLERANCE)


def subclassed(layer):
    """Bends each result of the inherited method, by all the fields that DGL gives it."""

    class Bent(type(layer)):
        def message(self, edges):
            assert "etype" not in edges.data or self.presorted is False
            return bent(super().message(edges), edges.src, edges.dst, edges.data)

        def _lstm_reducer(self, nodes):
            return bent(super()._lstm_reducer(nodes), nodes.mailbox)

    layer.__class__ = Bent
    return layer.double()


def bent(fields, *tables):
    given = [table[name].double() for table in tables for name in table]
    shift = sum(x.flatten(1).sum(1) if x.dim() > 1 else x for x in given).cos()
    return {name: (x.movedim(0, -1).sin() + shift).movedim(-1, 0) for name, x in fields.items()}


def overridable():
    """Each layer on each kind of graph, and with each of its sets of inputs."""
    seen = set()
    for case in ALL_CASES:
        if hasattr(getattr(mpkernels.nn, case.name), "message") or case.args[2:] == ("lstm",):
            for kind in case.graphs:
                if (key := (case.name, kind, case.inputs.__code__)) not in seen or kind == "block":
                    seen.add(key)
                    yield case, kind


@pytest.mark.parametrize("threshold", [0, scope.THRESHOLD], ids=["recorded", "plain"])
@pytest.mark.parametrize(("case", "kind"), list(overridable()), ids=name_of)
def test_a_subclass_overrides_and_calls_a_method(dgl, doubles, monkeypatch, case, kind, threshold):
    monkeypatch.setattr(scope, "THRESHOLD", threshold)
    compare(dgl, case, kind, subclassed(case.build(mpkernels)), subclassed(case.build(dgl)))


@pytest.mark.parametrize("on_class", [False, True])
def test_a_message_that_is_assigned_is_called(monkeypatch, on_class):
    layer, g, x = mpkernels.nn.GINEConv(), mpkernels.graph(([0, 1], [1, 0])), torch.ones(2, 1)
    owner = type(layer) if on_class else layer
    monkeypatch.setattr(owner, "message", lambda *args: {"m": 5 * args[-1].data["he"]})
    assert layer(g, x, x).tolist() == [[6], [6]]
    assert not g.ndata and not g.edata


@pytest.mark.parametrize("name", mpkernels.nn.__all__)
def test_signatures(dgl, name):
    def arguments(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, comparable(p.default), p.kind) for p in parameters]

    def comparable(default):
        return repr(default) if isinstance(default, torch.nn.Module) else default

    ours, theirs = getattr(mpkernels.nn, name), getattr(importlib.import_module("dgl.nn"), name)
    if ours.__init__ is not torch.nn.Module.__init__:
        assert arguments(ours) == arguments(theirs)
    for method in ("__call__", "forward", "message", "sample", "explain_node", "explain_graph"):
        if inspect.isfunction(getattr(theirs, method, None)):
            assert arguments(getattr(ours, method)) == arguments(getattr(theirs, method))


def test_only_cugraph_is_missing(dgl):
    names = vars(importlib.import_module("dgl.nn.pytorch")).items()
    layers = {
        name for name, x in names if isinstance(x, type) and x.__module__.startswith("dgl.nn")
    }
    assert {name for name in layers if "CuGraph" not in name} <= set(mpkernels.nn.__all__)
