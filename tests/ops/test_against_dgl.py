"""The same calls on real DGL, on inputs for which its answers are right."""

import inspect
from functools import partial

import pytest
import torch

import mpkernels.function as fn
from mpkernels import ops
from tests.ops import cases

DGL_OPERATORS = ["copy", "add", "sub", "mul", "div", "dot"]
SHARED = [builtin for builtin in cases.BUILTINS if cases.parse(builtin)[0] in DGL_OPERATORS]


@pytest.fixture
def pair(dgl, device):
    """One case on our graph and one on DGL's. Each node has in-edges and no edge is doubled."""
    src, dst = ((torch.rand(9, 9) < 0.4) | torch.eye(9).roll(1, 0).bool()).nonzero().T
    order = torch.randperm(len(src))
    case = cases.Case(src[order], dst[order], 9, device)
    return case, dgl.graph((case.src, case.dst))


def untied(x):
    return torch.rand_like(x, dtype=torch.float64) + 0.5


@pytest.mark.parametrize("reducer", cases.ENDINGS)
@pytest.mark.parametrize("builtin", SHARED)
@pytest.mark.slow_to_emulate  # The oracle checks the same kernels.
def test_builtins(dgl, pair, builtin, reducer):
    case, g = pair
    op, sides = cases.parse(builtin)

    def theirs(*operands):
        names = ["a", "b"][: len(operands)]
        for side, name, operand in zip(sides, names, operands, strict=True):
            (g.edata if side == "e" else g.ndata)[name] = operand
        message = getattr(dgl.function, builtin)(*names, "m")
        if reducer is None:
            g.apply_edges(message)
            return g.edata["m"]
        g.update_all(message, getattr(dgl.function, reducer)("m", "out"))
        return g.ndata["out"]

    operands = case.operands(builtin, [(2, 3), (2, 3) if op == "dot" else (2, 1)])
    ours = partial(case.run, builtin, reducer)
    cases.compare(ours, theirs, [untied(x) for x in operands], torch.float64)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("u_dot_v", [(), ()]),
        ("u_dot_v", [(2, 3), (3,)]),
        ("u_add_v", [(), (1,)]),
        ("u_mul_e_sum", [(), ()]),
        ("u_mul_e_sum", [(8,), ()]),
        ("u_mul_e_mean", [(8, 4), (4,)]),
    ],
    ids=str,
)
def test_result_shapes(dgl, pair, name, shapes):
    case, g = pair
    operands = case.operands(name[:7], shapes)
    expected = getattr(dgl.ops, name)(g, *(x.cpu() for x in operands))
    torch.testing.assert_close(getattr(ops, name)(case.graph, *operands).cpu(), expected)


@pytest.mark.parametrize(
    "options", [{}, {"norm_by": "src"}, {"eids": torch.tensor([9, 2, 14, 0, 5, 11, 7])}], ids=str
)
def test_edge_softmax(dgl, pair, options):
    case, g = pair
    scores = untied(case.field("e", (2, 1)))[: 7 if "eids" in options else None]
    ours = partial(ops.edge_softmax, case.graph, **options)
    cases.compare(ours, partial(dgl.ops.edge_softmax, g, **options), [scores], torch.float64)


@pytest.mark.parametrize("reducer", [*cases.REDUCERS, None])
def test_segments(dgl, device, reducer):
    name, extra = ("segment_reduce", [reducer]) if reducer else ("segment_softmax", [])
    lengths = torch.tensor([3, 1, 4])
    cases.compare(
        lambda x: getattr(ops, name)(lengths.to(device), x, *extra),
        lambda x: getattr(dgl.ops, name)(lengths, x, *extra),
        [untied(torch.empty(8, 3, device=device))],
        torch.float64,
    )


@pytest.mark.parametrize(("ours", "module"), [(ops, "ops"), (fn, "function")])
def test_names_and_parameters(dgl, ours, module):
    def parameters(function):
        listed = inspect.signature(function).parameters.values()
        return [(p.name, p.default is p.empty) for p in listed]

    prefixes = ("u_", "v_", "e_", "copy_", "gs", "edge_softmax", "segment_r", "segment_s")
    theirs = {
        name: parameters(function)
        for name, function in vars(getattr(dgl, module)).items()
        if name.startswith(prefixes) or name in cases.REDUCERS
    }
    assert len(theirs) >= 36
    assert {name: parameters(getattr(ours, name)) for name in theirs} == theirs
