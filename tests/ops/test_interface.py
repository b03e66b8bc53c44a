"""``gspmm``, ``gsddmm``, their named forms, and what they say to bad arguments."""

import itertools
from functools import partial

import pytest
import torch

import mpkernels.function as fn
from mpkernels import DGLError, ops
from tests.ops import cases
from tests.ops.cases import BUILTINS, OPERATORS, REDUCERS, assert_same

FUSED = ["copy_u", "copy_e"] + [f"u_{op}_e" for op in OPERATORS if op != "dot"]


@pytest.fixture
def case(device):
    return cases.small(device)


def check(case, function, builtin, reducer):
    operands = case.operands(builtin, [(2, 3), (3,)])
    cases.compare(function, partial(case.expect, builtin, reducer), operands, torch.float32)


@pytest.mark.parametrize("builtin", [*BUILTINS, "copy_v"])
@pytest.mark.slow_to_emulate
def test_named_edge_forms(case, builtin):
    check(case, partial(getattr(ops, builtin), case.graph), builtin, None)


@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize("builtin", FUSED)
@pytest.mark.slow_to_emulate
def test_named_fused_forms(case, builtin, reducer):
    check(case, partial(getattr(ops, f"{builtin}_{reducer}"), case.graph), builtin, reducer)


@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.slow_to_emulate
def test_gspmm(case, op, reducer):
    check(case, partial(ops.gspmm, case.graph, op, reducer), f"u_{op}_e", reducer)


@pytest.mark.parametrize(("lhs", "rhs"), list(itertools.product("uve", repeat=2)))
@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.slow_to_emulate
def test_gsddmm(case, op, lhs, rhs):
    function = partial(ops.gsddmm, case.graph, op, lhs_target=lhs, rhs_target=rhs)
    check(case, function, f"{lhs}_{op}_{rhs}", None)


def test_copies_ignore_the_other_operand(case):
    g = case.graph
    check(case, lambda x: ops.gspmm(g, "copy_lhs", "max", x, None), "copy_u", "max")
    check(case, lambda x: ops.gspmm(g, "copy_rhs", "max", None, x), "copy_e", "max")
    check(case, lambda x: ops.gsddmm(g, "copy_lhs", x, None), "copy_u", None)
    check(case, lambda x: ops.gsddmm(g, "copy_rhs", None, x), "copy_v", None)


BAD_CALLS = {
    "operator": (lambda g, x, w: ops.gspmm(g, "pow", "sum", x, w), "pow"),
    "edge operator": (lambda g, x, w: ops.gsddmm(g, "pow", x, x), "pow"),
    "reducer": (lambda g, x, w: ops.gspmm(g, "mul", "prod", x, w), "prod"),
    "target": (lambda g, x, w: ops.gsddmm(g, "add", x, x, "u", "node"), "node"),
    "no operand": (lambda g, x, w: ops.gspmm(g, "mul", "sum", x, None), "None"),
    "no tensor": (lambda g, x, w: ops.copy_u_sum(g, x.tolist()), "list"),
    "no rows": (lambda g, x, w: ops.copy_u_sum(g, x[0, 0]), None),
    "few nodes": (lambda g, x, w: ops.copy_u_sum(g, x[:6]), "6.*7|7.*6"),
    "many nodes": (lambda g, x, w: ops.u_add_v(g, x, w), "12.*7|7.*12"),
    "few edges": (lambda g, x, w: ops.u_mul_e_sum(g, x, w[:1]), "12"),
    "shapes": (lambda g, x, w: ops.u_mul_e_sum(g, x, w[:, :3]), "5.*3"),
    "dot shapes": (lambda g, x, w: ops.u_dot_v(g, x, x[:, :3]), "5.*3"),
    "device": (lambda g, x, w: ops.u_mul_e_sum(g, x, w.to("meta")), "meta"),
    "softmax device": (lambda g, x, w: ops.edge_softmax(g, w.to("meta")), "meta"),
    "sampled device": (lambda g, x, w: ops.sampled_op(x, x.to("meta")), "meta"),
    "sparse": (lambda g, x, w: ops.copy_u_sum(g, x.to_sparse()), "(?i)sparse"),
}


@pytest.mark.parametrize(("call", "culprit"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_arguments(case, call, culprit):
    with pytest.raises(DGLError, match=culprit):
        call(case.graph, case.field("u", (5,)), case.field("e", (5,)))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(
    ("field", "words"),
    [("absent", ["absent", "weight"]), ("weight", ["feature", "weight", "5", "3"])],
)
def test_wrong_fields_are_named_before_anything_changes(case, field, words, fused):
    g, old = case.graph, case.field("u", (2,))
    g.ndata["feature"], g.ndata["out"] = case.field("u", (5,)), old.clone()
    g.edata["weight"] = case.field("e", (3,))
    message = fn.u_mul_e("feature", field, "m")
    with pytest.raises(DGLError) as error:
        g.update_all(message, fn.sum("m", "out")) if fused else g.apply_edges(message)
    assert [word for word in words if word not in str(error.value)] == []
    assert (set(g.ndata), set(g.edata)) == ({"feature", "out"}, {"weight"})
    assert_same(g.ndata["out"], old)


def freed(*shape, dtype=torch.float32):
    tensor = torch.ones(shape, dtype=dtype)
    tensor.untyped_storage().resize_(0)
    return tensor


READ_BY_TORCH = {
    "a cast": lambda g: ops.u_mul_e(g, freed(7, 2), torch.ones(12, dtype=torch.float64)),
    "a copy of bools": lambda g: ops.copy_u(g, freed(7, 2, dtype=torch.bool)),
    "attention": lambda g: ops.gat_attention(g, freed(7, 2), torch.ones(7, 2), torch.ones(7, 2, 3)),
    "a product": lambda g: ops.segment_mm(freed(7, 2), torch.ones(1, 2, 2), [7]),
}


@pytest.mark.parametrize("call", READ_BY_TORCH.values(), ids=READ_BY_TORCH)
def test_freed_storage_is_refused(call):
    with pytest.raises(DGLError, match="storage was resized"):
        call(cases.small("cpu").graph)


WIDE = torch.ones(1, 2, 1).expand(1, 2, 2**40)
OUT_OF_RANGE = {
    "too large for a float": lambda g, x: ops.dot_attention(g, x, x, x, scale=10**400),
    "the matrices must number": lambda g, x: ops.concat_csr(range(10**12)),
    "float8": lambda g, x: ops.segment_mm(x[0], x.to(torch.float8_e5m2), [2, *[0] * 6]),
    "the product would take": lambda g, x: ops.segment_mm(torch.ones(99, 2), WIDE, [99]),
}


@pytest.mark.parametrize("cause", OUT_OF_RANGE)
def test_what_is_out_of_range_is_named(cause):
    with pytest.raises(DGLError, match=cause):
        OUT_OF_RANGE[cause](cases.small("cpu").graph, torch.ones(7, 2, 2))


def test_a_divisor_freed_before_the_backward_pass_is_refused():
    w = torch.ones(12, requires_grad=True)
    out = ops.u_div_e(cases.small("cpu").graph, torch.ones(7), w)
    w.untyped_storage().resize_(0)
    with pytest.raises(DGLError, match="storage was resized"):
        out.sum().backward()
