"""Each layer of the catalogue starts as DGL's does, and trains as it does on each kind of graph."""

import importlib
import inspect
import warnings

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import mpkernels
from tests.nn.catalogue import CASES, make_graph, name_of

# DGL takes the powers of degrees in float32, whatever the type of the features.
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}
DGL_FAILS = {("AtomicConv", "no edges"), ("EdgeConv", "no edges")}


def calls():
    """Every case of a layer runs on one kind of graph at least, and the layer on every kind."""
    seen = set()
    for turn, case in enumerate(CASES):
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


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_one_seed_gives_the_same_parameters_in_the_same_order(dgl, case):
    ours, theirs = case.build(mpkernels), case.build(dgl)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    if hasattr(theirs, "reset_parameters"):
        for layer in (ours, theirs):
            torch.manual_seed(5)
            layer.reset_parameters()
        if case.name in ("SAGEConv", "TAGConv"):  # DGL keeps their dense layers' biases.
            for child in theirs.children():
                if isinstance(child, torch.nn.Linear) and child.bias is not None:
                    torch.nn.init.zeros_(child.bias)
        assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    theirs.load_state_dict(ours.state_dict(), strict=True)


@pytest.mark.parametrize(("case", "kind"), list(calls()), ids=name_of)
def test_outputs_gradients_and_running_statistics(dgl, doubles, case, kind):
    ours, theirs = case.build(mpkernels).double(), case.build(dgl).double()
    for parameter in theirs.parameters():
        if parameter.requires_grad and case.name != "AtomicConv":
            torch.nn.init.normal_(parameter, std=0.5)  # or every bias would be 0
    ours.load_state_dict(theirs.state_dict(), strict=True)
    found = results(ours, case, make_graph(mpkernels, kind))
    with warnings.catch_warnings(action="ignore"):
        assert_close(found, results(theirs, case, make_graph(dgl, kind)), **TOLERANCE)


@pytest.mark.parametrize("name", mpkernels.nn.__all__)
def test_signatures(dgl, name):
    def arguments(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default, p.kind) for p in parameters]

    ours, theirs = getattr(mpkernels.nn, name), getattr(importlib.import_module("dgl.nn"), name)
    assert arguments(ours.forward) == arguments(theirs.forward)
    if "__init__" in vars(ours):
        assert arguments(ours.__init__) == arguments(theirs.__init__)
