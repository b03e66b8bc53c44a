"""Finds attention: a score, its softmax and a weighted sum, which one kernel computes."""

from mpkernels._backends.expression import Expr, elementwise
from mpkernels._fusion.expressions import home, stored
from mpkernels._fusion.rewrites.algebra import Degrees, factors_of, product, terms_of

_Score = tuple[str, tuple[tuple[str, int], ...], dict[str, Expr]]
"""Its kind, the operations with constants that the kernel does, and the kernel's inputs for it."""


def attention(factors: list[Expr], degrees: Degrees) -> Expr | None:
    """The sum of this product."""
    values = max(factors, key=lambda x: x.width)
    softmaxes = [x for x in factors if x.inside("reshape").op == "softmax"]
    if home(values) != "u" or len(softmaxes) != 1 or len(values.shape) not in (1, 2):
        return None
    heads = values.width // values.shape[-1]
    weights = [x for x in factors if x is not values and x is not softmaxes[0]]
    for_heads = (*values.shape[:-1], 1)
    if values.width == heads or len(weights) != len(factors) - 2 or softmaxes[0].width != heads:
        return None
    if any(x.shape not in ((), (1,), for_heads) for x in (*softmaxes, *weights)):
        return None

    softmax = softmaxes[0].inside("reshape")
    if not (found := _biased(softmax.args[0].inside("reshape"), heads)):
        return None
    kind, constants, inputs = found
    inputs["v"] = values.reshape((heads, values.width // heads))
    if weights:
        inputs["weight"] = _for_edges(product(weights).broadcast_to(for_heads), heads)
    settings = kind, constants, tuple(inputs), *softmax.detail
    result = Expr("attention", inputs["v"].shape, tuple(inputs.values()), *settings)
    return result.reshape(values.shape)


def _unshaped(x: Expr) -> Expr:
    return x.inside("broadcast").inside("reshape")


def _for_edges(x: Expr, heads: int) -> Expr:
    return (x if home(x) == "e" else stored(x)).reshape((heads,))


def _biased(x: Expr, heads: int) -> _Score | None:
    if x.op != "add":
        return _score(x, heads)
    for score, bias in (x.args, x.args[::-1]):
        if found := _score(score.inside("reshape"), heads):
            found[2]["bias"] = _for_edges(bias, heads)
            return found
    return None


def _score(x: Expr, heads: int) -> _Score | None:
    if x.op in ("mul", "div") and home(scale := _unshaped(x.args[1])) == "shared":
        found = _score(x.args[0].inside("reshape"), heads)
        if not found or found[0] != "dot" or scale.width not in (1, heads):
            return None
        kind, constants, inputs = found
        if scale.op == "constant":
            return kind, (*constants, (x.op, scale.detail[0])), inputs
        q = elementwise(x.op, inputs["q"], scale.reshape((scale.width, 1)))
        return kind, constants, inputs | {"q": q}
    if x.op == "leaky_relu":
        return _additive("gat", x, (heads, 1)) if x.width == heads else None
    if x.op != "sum" or x.width != heads or x.shape != (*x.args[0].shape[:-1], 1):
        return None
    shape, factors = (heads, x.args[0].shape[-1]), factors_of(x.args[0].inside("reshape"))
    by_home = {home(factor): factor for factor in factors}
    if len(factors) != 2 or any(factor.width != x.args[0].width for factor in factors):
        return None
    if by_home.keys() == {"u", "v"}:
        return "dot", (), {"q": by_home["v"].reshape(shape), "k": by_home["u"].reshape(shape)}
    if by_home.keys() == {"e", "shared"} and (
        found := _additive("gatv2", by_home["e"].inside("reshape"), shape)
    ):
        found[2]["vector"] = by_home["shared"].reshape(shape)
        return found
    return None


def _additive(kind: str, x: Expr, shape: tuple[int, int]) -> _Score | None:
    """``leaky_relu(q[v] + k[u])``."""
    if x.op != "leaky_relu" or (slope := _unshaped(x.args[1])).op != "constant":
        return None
    terms = terms_of(x.args[0].inside("reshape"))
    ends = {home(term): term for sign, term in terms if sign > 0}
    if len(terms) != 2 or ends.keys() != {"u", "v"}:
        return None
    inputs = {"q": ends["v"].reshape(shape), "k": ends["u"].reshape(shape)}
    return kind, ((x.op, slope.detail[0]),), inputs
