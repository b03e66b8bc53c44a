"""Removes the work that derivatives' rules leave behind. Only the sign of a zero may change."""

from collections.abc import Sequence

from mpkernels._backends.expression import Expr, as_expr, in_order

_ONE = as_expr(1)


def simplified(roots: Sequence[Expr]) -> list[Expr]:
    new: dict[Expr, Expr] = {}
    spelt: dict[tuple[str, frozenset[Expr]], Expr] = {}

    def make(op: str, *args: Expr) -> Expr:
        node = Expr(op, args[0].shape, args)
        return spelt.setdefault((op, frozenset(args)), node) if op in ("add", "mul") else node

    def simplest(node: Expr, args: tuple[Expr, ...]) -> Expr:
        match node.op, args:
            case "neg", [Expr(op="neg", args=[x])]:
                return x
            case "sum", [Expr(op="neg", args=[x])]:
                return make("neg", Expr(node.op, node.shape, (x,)))
            case ("add", [a, Expr(op="neg", args=[b])]) | ("add", [Expr(op="neg", args=[b]), a]):
                return make("sub", a, b)
            case "sub", [a, Expr(op="neg", args=[b])]:
                return make("add", a, b)
            case "mul" | "div", [a, b] if b.inside("broadcast") is _ONE:
                return a
            case "mul", [a, b] if a.inside("broadcast") is _ONE:
                return b
            case "add" | "mul", _:
                return make(node.op, *args)
            case "relu_backward", [grad, Expr(op="relu", args=[x])]:
                return make("relu_backward", grad, x)
        return Expr(node.op, node.shape, args, *node.detail)

    for node in in_order(roots):
        new[node] = simplest(node, tuple([new[arg] for arg in node.args]))
    return [new[root] for root in roots]
