"""Rules for reductions over a node's edges, or within a row."""

from collections.abc import Callable

from mpkernels._backends.expression import Expr
from mpkernels._fusion.expressions import (
    DEGREE,
    home,
    linear,
    rebuilt,
    reduce,
)
from mpkernels._fusion.rewrites.algebra import (
    KERNEL_COST,
    Degrees,
    factors_of,
    fenced,
    is_scale,
    product,
    summed,
    terms_of,
)
from mpkernels._fusion.rewrites.attention import attention


def sum_of_cat(x: Expr, degrees: Degrees) -> Expr | None:
    (joined,) = x.args
    if joined.op != "cat" or home(x) != "e" or x.shape[joined.detail[0]] > 1:
        return None
    return summed((1, part.sum_to(x.shape)) for part in joined.args)


def reduction_of_view(x: Expr, degrees: Degrees) -> Expr | None:
    (messages,), (reducer,) = x.args, x.detail
    if messages.op not in ("reshape", "permute", "broadcast", "cat") or home(messages) != "e":
        return None
    return rebuilt(messages, [reduce(part, reducer) for part in messages.args])


def reduction_of_destination(x: Expr, degrees: Degrees) -> Expr | None:
    (own,) = x.args
    if home(own) in ("v", "shared") and x.detail == ("sum",):
        return own * DEGREE
    return own if home(own) == "v" else None


def term_outside_extreme(x: Expr, degrees: Degrees) -> Expr | None:
    (messages,), (reducer,) = x.args, x.detail
    if reducer not in ("max", "min") or messages.op not in ("add", "sub"):
        return None
    a, b = messages.args
    if home(b) in ("v", "shared") and home(messages) == "e":
        return rebuilt(messages, [reduce(a, reducer), b])
    if home(a) in ("v", "shared") and home(messages) == "e":
        opposite = "min" if reducer == "max" else "max"
        return rebuilt(messages, [a, reduce(b, reducer if messages.op == "add" else opposite)])
    return None


def _of_sums(rule: Callable[[list[Expr], Degrees], Expr | None]) -> Callable[..., Expr | None]:
    """A rule for sums and means, from one that gives the sum of a product of these factors."""

    def apply(x: Expr, degrees: Degrees) -> Expr | None:
        (messages,), (reducer,) = x.args, x.detail
        if reducer not in ("sum", "mean") or not (total := rule(factors_of(messages), degrees)):
            return None
        return (total if reducer == "sum" else total / DEGREE).broadcast_to(x.shape)

    return apply


@_of_sums
def factor_outside_sum(factors: list[Expr], degrees: Degrees) -> Expr | None:
    for i, x in enumerate(factors):
        others = factors[:i] + factors[i + 1 :]
        if home(x) in ("v", "shared") and others:
            return reduce(product(others), "sum") * x
        if x.op == "div" and home(x) == "e" and home(x.args[1]) in ("v", "shared"):
            return reduce(product([*others, x.args[0]]), "sum") / x.args[1]
    return None


@_of_sums
def sum_before_linear(factors: list[Expr], degrees: Degrees) -> Expr | None:
    return _linear_of_total(factors, degrees)


def _linear_of_total(factors: list[Expr], degrees: Degrees) -> Expr | None:
    *scales, x = sorted(factors, key=lambda factor: (factor.width, factor.op == "linear"))
    if not all(map(is_scale, scales)) or product(factors).shape != x.shape:
        return None
    if x.op in ("add", "sub") and home(x) == "e":
        terms = [(sign, [*scales, *factors_of(term)]) for sign, term in terms_of(x)]
        if not any(_has_edge_linear(each) and _linear_of_total(each, degrees) for _, each in terms):
            return None
        return summed((sign, reduce(product(each), "sum")) for sign, each in terms)
    if x.op != "linear":
        return None
    rows, weight, *bias = x.args
    outputs, inputs = weight.shape
    before = weight.width / degrees.get(home(x), 1) + KERNEL_COST * outputs
    if home(x) != "e" and before <= weight.width / degrees["v"] + KERNEL_COST * inputs:
        return None
    total = linear(reduce(product([*scales, rows]), "sum"), weight)
    return sum((b * (reduce(product(scales), "sum") if scales else DEGREE) for b in bias), total)


def _has_edge_linear(factors: list[Expr]) -> bool:
    return any(x.op == "linear" and home(x) == "e" for x in factors)


@_of_sums
def factors_at_home(factors: list[Expr], degrees: Degrees) -> Expr | None:
    """``(x[u] * w[e]) * norm[u]`` is then one operator."""
    return reduce(fenced(product(factors)), "sum") if len(factors) > 2 else None


by_attention_kernel = _of_sums(attention)
