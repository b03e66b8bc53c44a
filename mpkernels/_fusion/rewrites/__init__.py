"""The rewrites. A rule gives a better expression for the same value, or ``None``.

Rules see the mean number of edges that read a row in each place, since the better form depends on
it. None of them changes the order of a user's own additions within one edge: ``x - y + 1e-8``.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from mpkernels._backends.expression import Expr, in_order
from mpkernels._fusion.expressions import home, rebuilt, transformed
from mpkernels._fusion.rewrites import products, reductions
from mpkernels._fusion.rewrites.algebra import Degrees, fenced

RULES: dict[str, dict[str, Callable[[Expr, Degrees], Expr | None]]] = {
    "linear": {
        "a Linear of a cat, as a sum of Linears": products.linear_of_cat,
        "a Linear of a sum, as a sum of Linears": products.linear_of_sum,
        "a Linear before an edge's weight": products.linear_of_scaled,
        "a Linear of a narrow Linear, as one": products.linear_of_linear,
        "a Linear with one output, as a dot product": products.linear_as_dot,
    },
    "rewritten linear": {  # These would hide it from the rules of its readers.
        "a Linear with one input, as a product": products.linear_as_product,
    },
    "matmul": {
        "a product with matrices that stay in their table": products.product_by_lookup,
        "a small product, as a contraction": products.product_as_contraction,
    },
    "sum": {
        "a sum across a cat, as a sum of its parts": reductions.sum_of_cat,
    },
    "reduce": {
        "a reduction before a change of shape": reductions.reduction_of_view,
        "a reduction of the destination's own row": reductions.reduction_of_destination,
        "a destination's term outside an extreme": reductions.term_outside_extreme,
        "a destination's factor outside a sum": reductions.factor_outside_sum,
        "a sum before a Linear": reductions.sum_before_linear,
        "score, softmax and sum by the attention kernel": reductions.by_attention_kernel,
        "factors multiplied where they live": reductions.factors_at_home,
    },
}


def rewritten(roots: Sequence[Expr], degrees: Degrees) -> tuple[list[Expr], set[Expr], list[str]]:
    """The expressions once no rule applies, their old parts that remain, and the rules' names."""
    fired: list[str] = []
    best: dict[Expr, Expr] = {}

    def by_first(kind: str, x: Expr) -> Expr | None:
        for name, rule in RULES.get(kind, {}).items():
            if better := rule(x, degrees):
                fired.append(name)
                return better
        return None

    def improved(x: Expr) -> Expr:
        if x not in best:
            new = rebuilt(x, [improved(arg) for arg in x.args])
            if better := by_first(new.op, new):
                new = improved(better)
            best[x] = best[new] = new
        return best[x]

    # No rule looks inside a value with several readers: all must see the same bits, and a variance
    # such as mean(x * x) - mean(x) ** 2 depends on that. A cat has no bits of its own.
    readers = Counter([*roots, *(arg for node in in_order(roots) for arg in node.args)])

    marked: dict[Expr, Expr] = {}

    def fence_if_reused(old: Expr, x: Expr) -> Expr:
        is_reused = readers[old] > 1 and home(x) == "e" and x.op not in ("cat", "operand")
        return marked.setdefault(old, fenced(x) if is_reused else x)

    results = [improved(root) for root in transformed(roots, fence_if_reused)]
    nodes = set(in_order(results))
    remain = {old for old, x in marked.items() if best.get(x) in nodes}
    last = transformed(results, lambda _, x: by_first(f"rewritten {x.op}", x) or x.inside("fence"))
    return last, remain, fired
