"""Rules for Linears and matrix products."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from mpkernels._backends.expression import Expr
from mpkernels._fusion.expressions import (
    cat,
    home,
    linear,
    matmul,
    transposed,
)
from mpkernels._fusion.rewrites.algebra import (
    COPY_COST,
    KERNEL_COST,
    Degrees,
    Signed,
    factors_of,
    is_scale,
    product,
    summed,
    terms_of,
)
from mpkernels._primitives.programs import OPERATIONS

_NARROW = 8  # Narrower rows may be coordinates, whose differences must be taken first.
_SMALL_BLOCK = 64


def _pays_on_nodes(x: Expr, weight: Expr, degrees: Degrees) -> bool:
    outputs = weight.shape[0]
    saved = outputs * (1 - 1 / degrees.get(home(x), 1)) + COPY_COST
    return home(x) != "e" and x.shape[-1] * saved > KERNEL_COST * outputs


def _splits(x: Expr, weight: Expr, degrees: Degrees) -> bool:
    """Whether it is a sum whose terms are better multiplied one by one, on their nodes."""
    terms = [term for _, term in terms_of(x)]
    share = sum(1 / degrees.get(home(term), 1) for term in terms)
    pays = all(_pays_on_nodes(term, weight, degrees) for term in terms)
    return len(terms) > 1 and x.shape[-1] >= _NARROW and share < 1 and pays


def _sum_by_home(terms: Iterable[Signed], bias: Sequence[Expr]) -> Expr:
    groups = defaultdict(list)
    for sign, term in terms:
        groups[home(term)].append((sign, term))
    first, *others = sorted(groups.values(), key=lambda group: home(group[0][1]) == "e")
    first += [(1, each) for each in bias]
    return summed((1, summed(group)) for group in (first, *others))


def linear_of_cat(x: Expr, degrees: Degrees) -> Expr | None:
    joined, weight, *bias = x.args
    if joined.op != "cat" or joined.detail != (-1,) or home(x) != "e":
        return None
    start, pieces, rest = 0, [], []
    for part in joined.args:
        columns = weight.slice(1, start, start := start + part.shape[-1])
        if _pays_on_nodes(part, weight, degrees) or _splits(part, weight, degrees):
            pieces += [(sign, linear(term, columns)) for sign, term in terms_of(part)]
        elif part.op == "cat" and (inner := linear_of_cat(linear(part, columns), degrees)):
            pieces += terms_of(inner)
        else:
            rest.append((part, columns))
    if pieces and rest:
        pieces.append((1, linear(*(cat(each, -1) for each in zip(*rest, strict=True)))))
    return _sum_by_home(pieces, bias) if pieces else None


def linear_of_sum(x: Expr, degrees: Degrees) -> Expr | None:
    total, weight, *bias = x.args
    if not _splits(total, weight, degrees):
        return None
    return _sum_by_home([(sign, linear(term, weight)) for sign, term in terms_of(total)], bias)


def linear_of_scaled(x: Expr, degrees: Degrees) -> Expr | None:
    scaled, weight, *bias = x.args
    *scales, rows = sorted(factors_of(scaled), key=lambda factor: factor.width)
    if not scales or not all(map(is_scale, scales)) or rows.shape != scaled.shape:
        return None
    if not _pays_on_nodes(rows, weight, degrees):
        return None
    return sum(bias, product([*scales, linear(rows, weight)]))


def linear_of_linear(x: Expr, degrees: Degrees) -> Expr | None:
    inner, weight, *bias = x.args
    if inner.op != "linear" or home(x) != "e" or 2 * inner.args[0].width > inner.width:
        return None
    rows, first, *shift = inner.args
    bias = [linear(shift[0], weight, *bias)] if shift else bias
    return linear(rows, matmul(weight, first), *bias)


def linear_as_product(x: Expr, degrees: Degrees) -> Expr | None:
    rows, weight, *bias = x.args
    if weight.shape[1] > 1 or home(x) != "e":
        return None
    return sum(bias, rows * weight.reshape(weight.shape[:1]))


def linear_as_dot(x: Expr, degrees: Degrees) -> Expr | None:
    rows, weight, *bias = x.args
    if weight.shape[0] > 1 or rows.op not in OPERATIONS or home(rows) != "e":
        return None
    return sum(bias, (rows * weight.reshape(weight.shape[1:])).sum([-1], keepdim=True))


def product_by_lookup(x: Expr, degrees: Degrees) -> Expr | None:
    a, b = x.args
    if home(x) != "e" or "shared" in (home(a), home(b)):
        return None
    if isinstance(home(a), int) and b.shape[-1] == 1 < a.shape[-2]:
        return matmul(b.reshape((*b.shape[:-2], 1, b.shape[-2])), transposed(a)).reshape(x.shape)
    *batch, k, n = b.shape
    if not isinstance(home(b), int) or a.shape != (*batch, 1, k):
        return None
    blocks = b.width // (k * n)
    rows, table = a.reshape((blocks, k, 1)), b.reshape((blocks, k, n))
    if k * n > _SMALL_BLOCK:
        return Expr("typed", (blocks * n,), (rows.reshape((blocks * k,)), table)).reshape(x.shape)
    if blocks <= n:
        return (rows * table).sum([1]).reshape(x.shape)
    # With the blocks last, a vector holds one element of many blocks.
    rows, table = rows.permute([1, 2, 0]), table.permute([1, 2, 0])
    return transposed((rows * table).sum([0])).reshape(x.shape)


def product_as_contraction(x: Expr, degrees: Degrees) -> Expr | None:
    """For inner and outer products, and for a vector times a node's matrix."""
    a, b = x.args
    (m, k), n = a.shape[-2:], b.shape[-1]
    gathers_matrices = (m == 1 and home(b) in ("u", "v")) or (n == 1 and home(a) in ("u", "v"))
    if home(x) != "e" or not (k == 1 or m * n == 1 or gathers_matrices):
        return None
    if n == 1:
        return (a * b.reshape((*b.shape[:-2], 1, k))).sum([-1], keepdim=True)
    return (a.reshape((*a.shape, 1)) * b.reshape((*b.shape[:-2], 1, k, n))).sum([-2])
