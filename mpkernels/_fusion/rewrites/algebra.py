"""Sums and products as lists, and the costs that the rules weigh."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce as fold

from mpkernels._backends.expression import Expr, Place
from mpkernels._fusion.expressions import home

Degrees = Mapping[Place, float]
Signed = tuple[int, Expr]

# The cost of moving a number for each edge, in multiply-adds: in a kernel, and by gather and cat.
KERNEL_COST, COPY_COST = 8, 30


def terms_of(x: Expr, sign: int = 1) -> list[Signed]:
    if x.op not in ("add", "sub") or home(x) != "e":
        return [(sign, x)]
    return terms_of(x.args[0], sign) + terms_of(x.args[1], sign if x.op == "add" else -sign)


def summed(terms: Iterable[Signed]) -> Expr:
    (sign, total), *rest = sorted(terms, key=lambda term: -term[0])
    total = total if sign > 0 else -total
    for sign, term in rest:
        total = total + term if sign > 0 else total - term
    return total


def factors_of(x: Expr) -> list[Expr]:
    x = x.inside("broadcast")
    if x.op != "mul" or home(x) != "e":
        return [x]
    return factors_of(x.args[0]) + factors_of(x.args[1])


def product(factors: Iterable[Expr]) -> Expr:
    """Those that have a home in common are multiplied there, and narrow ones before wide ones."""
    groups = defaultdict(list)
    for x in sorted(factors, key=lambda x: x.width):
        groups[home(x)].append(x)
    products = [fold(operator.mul, group) for group in groups.values()]
    return fold(operator.mul, sorted(products, key=lambda x: x.width))


def fenced(x: Expr) -> Expr:
    """The same value, in which no rule finds its pattern."""
    return Expr("fence", x.shape, (x,))


def is_scale(x: Expr) -> bool:
    """Whether it is the same along the dimension that a Linear mixes."""
    return x.shape[-1:] in ((), (1,))
