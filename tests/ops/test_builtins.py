"""Every builtin, reducer and type against the oracle, and the shapes that pick other loops."""

import pytest
import torch

from tests.ops import cases
from tests.ops.cases import DTYPES, ENDINGS, OPERATORS, WIDTHS

pytestmark = pytest.mark.usefixtures("instruction_set")

BROADCASTS = [
    ((), ()),
    ((), (1,)),
    ((8,), ()),
    ((19,), (1,)),
    ((4, 8), (4, 1)),
    ((3, 37), (3, 1)),
    ((8, 4), (4,)),
    ((3, 20), (20,)),
    ((5, 1), (1, 7)),
    ((2, 3, 4), (3, 1)),
    ((2, 1, 3, 1), (4, 1, 5)),
    ((2, 1, 3), (2, 5, 3)),
    ((3, 0), (3, 1)),
]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("reducer", ENDINGS)
@pytest.mark.parametrize("sides", cases.SIDES)
@pytest.mark.parametrize("op", ["copy", *OPERATORS])
def test_every_builtin(device, op, sides, reducer, dtype):
    case, builtin = cases.small(device), cases.builtin_of(op, sides)
    case.check(builtin, reducer, *case.operands(builtin, [(19,), (19,)], dtype))


@pytest.mark.unsampled  # A sample of pairs would leave some compiled loops unrun.
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("op", ["copy", *OPERATORS])
def test_every_operator_reducer_type_and_instruction_set(op, dtype):
    case, builtin = cases.small(torch.device("cpu")), cases.builtin_of(op, "uv")
    for reducer in ENDINGS:
        case.check(builtin, reducer, *case.operands(builtin, [(19,), (19,)], dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(
    ("builtin", "reducer", "weighted"),
    [
        ("copy_u", None, False),
        ("copy_u", "sum", False),
        ("copy_u", "max", False),
        ("copy_e", "mean", False),
        ("u_add_v", None, False),
        ("u_dot_v", None, False),
        ("u_dot_v", "sum", False),
        ("e_sub_u", "min", False),
        ("u_mul_e", "sum", True),
    ],
)
def test_widths(device, builtin, reducer, weighted, width, dtype):
    case = cases.uniform(11, 70, device)
    shapes = [(width,), (1 if weighted else width,)]
    case.check(builtin, reducer, *case.operands(builtin, shapes, dtype))


@pytest.mark.parametrize("order", [1, -1], ids=["as given", "swapped"])
@pytest.mark.parametrize("shapes", BROADCASTS, ids=str)
@pytest.mark.parametrize("reducer", [None, "sum", "max"])
@pytest.mark.parametrize("builtin", ["u_mul_e", "e_sub_v", "v_div_u", "u_lshift_e"])
@pytest.mark.slow_to_emulate
def test_broadcasting(device, builtin, reducer, shapes, order):
    case = cases.small(device)
    case.check(builtin, reducer, *case.operands(builtin, shapes[::order]))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shapes", [((19,), ()), ((4, 8), (4, 1)), ((8, 4), (4,))], ids=str)
@pytest.mark.parametrize("reducer", [None, "mean", "min"])
@pytest.mark.parametrize("op", ["add", "mul", "rshift"])
def test_common_broadcasts_in_every_type(device, op, reducer, shapes, dtype):
    case, builtin = cases.small(device), f"u_{op}_e"
    case.check(builtin, reducer, *case.operands(builtin, shapes, dtype))


@pytest.mark.parametrize(
    "shapes",
    [
        ((), ()),
        ((4, 1), (4, 1)),
        ((4, 8), (4, 8)),
        ((5, 16), (5, 16)),
        ((20, 4), (20, 4)),
        ((18, 8), (18, 8)),
        ((8, 2), (8, 2)),
        ((3, 37), (3, 37)),
        ((20, 3), (20, 3)),
        ((3, 20), (20,)),
        ((5, 1, 6), (1, 7, 6)),
        ((2, 3, 4), (3, 4)),
        ((3, 0), (3, 0)),
        ((0, 3), (3,)),
    ],
    ids=str,
)
@pytest.mark.parametrize("reducer", ENDINGS)
@pytest.mark.parametrize("builtin", ["u_dot_v", "e_dot_u"])
@pytest.mark.slow_to_emulate
def test_dot_with_heads(device, builtin, reducer, shapes):
    case = cases.small(device)
    case.check(builtin, reducer, *case.operands(builtin, shapes))
    case.check(builtin, reducer, *case.operands(builtin, shapes[::-1]))


@pytest.mark.parametrize(("num_nodes", "width"), [(0, 3), (4, 3), (0, 0)])
@pytest.mark.parametrize("builtin", ["copy_u", "copy_e"] + [f"u_{op}_e" for op in OPERATORS])
def test_graphs_with_no_edges(device, builtin, num_nodes, width):
    case = cases.Case([], [], num_nodes, device)
    for reducer in ENDINGS:
        case.check(builtin, reducer, *case.operands(builtin, [(width,), (width,)]))


@pytest.mark.parametrize("reducer", ENDINGS)
@pytest.mark.parametrize("op", OPERATORS)
def test_one_tensor_on_both_sides(device, op, reducer):
    case, builtin = cases.small(device), f"u_{op}_v"
    cases.compare(
        lambda x: case.run(builtin, reducer, x, x),
        lambda x: case.expect(builtin, reducer, x, x),
        [case.field("u", (5,), torch.float64)],
        torch.float64,
    )
