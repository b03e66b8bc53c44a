"""What fusing adds to the expressions of edge programs.

===========  ====================  ================================================================
``op``       ``detail``            The value
===========  ====================  ================================================================
``linear``                         ``F.linear`` of rows, a shared weight and perhaps a bias
``matmul``                         The product of the last two dimensions
``typed``                          Rows times the blocks that each edge looks up in a table
``cat``      a negative dimension  The arguments, end to end
``rowwise``  a function, settings  What that torch function gives for the arguments
``reduce``   a reducer             The reduction over each destination's edges
``softmax``  whose it is           The softmax over each destination's edges
``degree``                         The destination's in-degree
``noise``                          The scaled mask of a dropout, from a seed and a rate
``stored``                         The argument, kept for each edge so that all readers see its bits
``slot``     a number              In a template, that operand of the call
===========  ====================  ================================================================

An ``attention`` is what that kernel gives. Its details are the kind of score, the operations on
it with their constants' numbers, the names of its arguments, and whose softmax it has.

No expression gathers. One whose operands are all on the sources is computed there, once a node.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

from mpkernels._backends.expression import Expr, Place, elementwise, in_order, joint_shape
from mpkernels._primitives.programs import OPERATIONS

VIEWS = ("reshape", "broadcast", "permute", "slice")
DEGREE = Expr("degree", (), ())


@lru_cache(maxsize=8192)
def home(x: Expr) -> Place:
    """Where the value can be computed with the fewest rows."""
    if x.op == "operand":
        return x.detail[1]
    if x.op in ("reduce", "degree", "attention"):
        return "v"
    if x.op in ("softmax", "noise", "stored"):
        return "e"
    homes = {home(arg) for arg in x.args} - {"shared"}
    return "e" if len(homes) > 1 else homes.pop() if homes else "shared"


def slot(number: int, shape: Sequence[int]) -> Expr:
    return Expr("slot", tuple(shape), (), number)


def linear(x: Expr, weight: Expr, *bias: Expr) -> Expr:
    return Expr("linear", (*x.shape[:-1], weight.shape[0]), (x, weight, *bias))


def matmul(a: Expr, b: Expr) -> Expr:
    batch = joint_shape([a.shape[:-2], b.shape[:-2]])
    return Expr("matmul", (*batch, a.shape[-2], b.shape[-1]), (a, b))


def cat(parts: Sequence[Expr], dim: int) -> Expr:
    shape = list(parts[0].shape)
    shape[dim] = sum(part.shape[dim] for part in parts)
    from_end = dim % len(shape) - len(shape)
    return Expr("cat", tuple(shape), tuple(parts), from_end) if parts[1:] else parts[0]


def reduce(x: Expr, reducer: str) -> Expr:
    return Expr("reduce", x.shape, (x,), reducer)


def stored(x: Expr) -> Expr:
    return Expr("stored", x.shape, (x,))


def transposed(x: Expr) -> Expr:
    return x.permute([*range(len(x.shape) - 2), -1, -2])


def rebuilt(x: Expr, args: Sequence[Expr]) -> Expr:
    """The same operation on other arguments, which have the same shapes."""
    if tuple(args) == x.args:
        return x
    if x.op == "reshape":
        return args[0].reshape(x.shape)
    if x.op == "broadcast":
        return args[0].broadcast_to(x.shape)
    if x.op in OPERATIONS:
        return elementwise(x.op, *args)
    return Expr(x.op, x.shape, tuple(args), *x.detail)


def transformed(roots: Sequence[Expr], change: Callable[[Expr, Expr], Expr]) -> list[Expr]:
    """Replaces each node by ``change(node, node on its changed arguments)``, from the leaves up."""
    new: dict[Expr, Expr] = {}
    for node in in_order(roots):
        new[node] = change(node, rebuilt(node, [new[arg] for arg in node.args]))
    return [new[root] for root in roots]


@lru_cache(maxsize=4096)
def filled(template: Expr, *operands: Expr) -> Expr:
    """A template with its slots filled."""
    return transformed([template], lambda x, new: operands[x.detail[0]] if x.op == "slot" else new)[
        0
    ]
