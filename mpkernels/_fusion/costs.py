"""Store or recompute.

A value that something may read later is stored if computing it again would cost more than writing
and reading it. Any other is inlined in the kernels that need it, or never computed.
"""

import math
from collections.abc import Sequence

from mpkernels._backends.expression import Expr
from mpkernels._fusion.deferred import Leaf, Value

# What it costs to read a number, in gathers. A node's rows are often in the cache.
_EDGE_READ, _STORE = 1.5, 3
_NARROW = 4  # Rows this narrow, such as the vectors that forces are taken by, are always stored.
_PRODUCTS = ("linear", "matmul", "rowwise", "softmax")


def worth_storing(values: Sequence[Value], wanted: set[Value]) -> list[Value]:
    if not wanted:
        return []
    # The user may compare a value with its extreme, so both must be made of the same bits.
    is_exact = any(is_reduction(x) and _expr(x).detail[0] in ("max", "min") for x in values)
    reads: dict[Value | Leaf, dict[object, float]] = {}  # to compute each one again
    stored = []
    for value in values:
        found: dict[object, float] = {}
        width = _expr(value).width
        for x in value.operands:
            found |= reads[x] if x in reads else _reading(x)
        if value.place != "e":
            found = {value: width}
        elif is_product(value):
            found = {value: math.inf}
        is_dear = is_exact or width <= _NARROW or sum(found.values()) >= _STORE * width
        if value in wanted and value.place == "e" and is_dear and not is_identity(value):
            stored.append(value)
            found = {value: _EDGE_READ * width}
        reads[value] = found
    return stored


def _reading(x: Value | Leaf) -> dict[object, float]:
    if x.place == "shared":
        return {}
    tensor = x.read()
    is_on_edges = x.place == "e" or isinstance(x, Value)
    return {id(tensor): math.prod(tensor.shape[1:]) * (_EDGE_READ if is_on_edges else 1)}


def _expr(value: Value) -> Expr:
    assert value.template.expr
    return value.template.expr


def is_reduction(value: Value) -> bool:
    return value.graph is not None and value.template.layout.axes == "n"


def is_identity(value: Value) -> bool:
    return value.template.expr is not None and value.template.expr.op == "slot"


def is_copy(value: Value) -> bool:
    return value.template.is_view or _expr(value).op == "cat"


def is_product(value: Value) -> bool:
    """Or other work on the edges that is torch's or a kernel's of its own."""
    return value.place == "e" and _expr(value).inside("reshape").op in _PRODUCTS
