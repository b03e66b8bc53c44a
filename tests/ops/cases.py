"""Graphs, operands and the comparison with the oracle, on any device."""

import torch

import mpkernels
import mpkernels.function as fn
from mpkernels import ops
from tests import oracle

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int32, torch.int64]
DTYPES = FLOATS + INTEGERS
OPERATORS = ["add", "sub", "mul", "div", "dot", "lshift", "rshift"]
REDUCERS = ["sum", "mean", "max", "min"]
# No reducer stands for apply_edges.
ENDINGS = [None, *REDUCERS]
SIDES = ["uv", "ue", "vu", "ve", "eu", "ev"]
BUILTINS = ["copy_u", "copy_e"] + [f"{lhs}_{op}_{rhs}" for op in OPERATORS for lhs, rhs in SIDES]
# On and around whole vectors of 4, 8 and 16 lanes, and whole tiles of 8 vectors.
WIDTHS = [0, 1, 2, 3, 7, 8, 9, 16, 17, 50, 64, 128, 129, 300]


def builtin_of(op, sides):
    """Apart, operators and sides make a smaller sample than the builtins do."""
    if op == "copy":
        return "copy_e" if "e" in sides else "copy_u"
    return f"{sides[0]}_{op}_{sides[1]}"


def parse(builtin):
    """A builtin's operator, and the sides of its operands."""
    first, second, *third = builtin.split("_")
    return (second, [first, *third]) if third else (first, [second])


def values(shape, dtype=torch.float32, device="cpu"):
    """Random non-zero numbers that every type holds exactly.

    They are few, so max and min meet ties all the time, and rounding never changes an argmax.
    """
    odd = (2 * torch.randint(2, 12, shape) + 1) * (2 * torch.randint(2, shape) - 1)
    return (odd / 8 if dtype.is_floating_point else odd).to(device, dtype)


def assert_same(actual, expected):
    """Exactly equal, NaN for NaN. A list takes the type of ``actual``."""
    if not isinstance(expected, torch.Tensor):
        expected = torch.tensor(expected, dtype=actual.dtype)
    torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)


def assert_near(actual, expected, what, *, rounded_once, slack=2):
    """Close to the oracle's answer, for the type of ``actual``."""
    dtype, rtol, atol = actual.dtype, 0, 0
    if dtype.is_floating_point:
        rtol = torch.finfo(dtype).eps
        error = 1e-12 if dtype == torch.float64 else 1e-5
        # A sum's error goes with the size of its terms, even where they cancel.
        finite = expected.detach().nan_to_num(0, 0, 0).abs()
        scale = max(1, float(finite.max())) if finite.numel() else 1
        atol = scale * (error if rounded_once else max(error, slack * rtol))
        actual, expected = actual.double(), expected.double()
    torch.testing.assert_close(
        actual.detach().cpu(),
        expected.detach(),
        rtol=rtol,
        atol=atol,
        equal_nan=True,
        msg=lambda text: f"{what}: {text}",
    )


def compare(ours, plain, operands, dtype, *, layout=lambda gradient: gradient, slack=2):
    """``ours`` gives ``dtype``, and has the values and gradients that ``plain`` has in float64."""
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in operands]
    exact = [x.detach().cpu() for x in operands]
    exact = [x.double().requires_grad_() if x.is_floating_point() else x for x in exact]
    expected = plain(*exact)
    # A call that keeps nothing for a backward pass may take another kernel.
    with torch.no_grad():
        inferred = ours(*inputs)
    assert (inferred.dtype, inferred.device) == (dtype, operands[0].device)
    assert_near(inferred, expected, "values", rounded_once=True)
    if not expected.requires_grad:
        return
    actual = ours(*inputs)
    assert_same(actual, inferred)
    incoming = layout(values(actual.shape, dtype, actual.device))
    actual.backward(incoming)
    expected.backward(incoming.cpu().double())
    for place, (x, y) in enumerate(zip(inputs, exact, strict=True)):
        if x.requires_grad:
            assert_near(x.grad, y.grad, f"gradient {place}", rounded_once=False, slack=slack)


class Case:
    """A graph for the package, beside its edges for the oracle."""

    def __init__(self, src, dst, num_nodes, device):
        self.src, self.dst = (torch.as_tensor(ids, dtype=torch.int64) for ids in (src, dst))
        self.num_nodes, self.device = num_nodes, device
        self.graph = mpkernels.graph(
            (self.src.to(device), self.dst.to(device)), num_nodes=num_nodes
        )

    def field(self, side, shape, dtype=torch.float32):
        rows = len(self.src) if side == "e" else self.num_nodes
        return values((rows, *shape), dtype, self.device)

    def operands(self, builtin, shapes, dtype=torch.float32):
        """A field for each side of a builtin. A copy uses only the first shape."""
        op, sides = parse(builtin)
        fields = [self.field(s, shape, dtype) for s, shape in zip(sides, shapes, strict=False)]
        if op.endswith("shift") and not dtype.is_floating_point:
            fields[1] = fields[1] % 5
        return fields

    def run(self, builtin, reducer, *operands):
        g, names = self.graph, ["a", "b"][: len(operands)]
        with g.local_scope():
            for side, name, operand in zip(parse(builtin)[1], names, operands, strict=True):
                (g.edata if side == "e" else g.ndata)[name] = operand
            message = getattr(fn, builtin)(*names, "m")
            if reducer is None:
                g.apply_edges(message)
                return g.edata["m"]
            g.update_all(message, getattr(fn, reducer)("m", "out"))
            return g.ndata["out"]

    def expect(self, builtin, reducer, *operands):
        op, sides = parse(builtin)
        index = {"u": self.src, "v": self.dst, "e": slice(None)}
        rows = [x[index[side]] for side, x in zip(sides, operands, strict=True)]
        messages = rows[0] if op == "copy" else oracle.binary(op, *rows)
        if reducer is None:
            return messages
        return oracle.reduce(reducer, messages, self.dst, self.num_nodes)

    def check(self, builtin, reducer, *operands, **options):
        compare(
            lambda *xs: self.run(builtin, reducer, *xs),
            lambda *xs: self.expect(builtin, reducer, *xs),
            operands,
            oracle.result_type(parse(builtin)[0], reducer, *(x.dtype for x in operands)),
            **options,
        )

    def check_softmax(self, scores, norm_by="dst", **options):
        rows = self.dst if norm_by == "dst" else self.src
        compare(
            lambda x: ops.edge_softmax(self.graph, x, norm_by=norm_by),
            lambda x: oracle.softmax(x, rows, self.num_nodes),
            [scores],
            scores.dtype,
            **options,
        )


def small(device):
    """Unsorted, with parallel edges, loops, and nodes that lack in-edges, out-edges or both."""
    src = [6, 2, 0, 2, 1, 3, 6, 0, 3, 2, 1, 6]
    dst = [1, 1, 6, 1, 1, 4, 2, 1, 6, 4, 2, 6]
    return Case(src, dst, 7, device)


def uniform(num_nodes, num_edges, device):
    return Case(*torch.randint(num_nodes, (2, num_edges)), num_nodes, device)


def hubs(degree, device, num_nodes=300):
    """Nodes 1 and the last each take ``degree`` edges and node 2 sends as many; 0 has none."""
    src, dst = torch.randint(1, num_nodes, (2, 3 * degree + 2 * num_nodes))
    dst[:degree] = 1
    dst[degree : 2 * degree] = num_nodes - 1
    src[2 * degree : 3 * degree] = 2
    order = torch.randperm(len(src))
    return Case(src[order], dst[order], num_nodes, device)


def star(degree, device):
    """Edge ``i`` goes from node ``i + 1`` to node 0."""
    return Case(torch.arange(1, degree + 1), torch.zeros(degree), degree + 1, device)


def with_gradients(function, *operands):
    """The result, then the gradient of its sum for each operand."""
    inputs = [x.detach().requires_grad_() for x in operands]
    out = function(*inputs)
    return out.detach(), *torch.autograd.grad(out.sum(), inputs)


def _offset(x):
    return torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)


def _transposed(x):
    backwards = list(reversed(range(x.dim())))
    return x.permute(backwards).contiguous().permute(backwards)


# Each keeps the shape. The expanded ones change the values too.
LAYOUTS = {
    "contiguous": lambda x: x,
    "offset": _offset,
    "transposed": _transposed,
    "every other row": lambda x: torch.stack([-x, x], 1)[:, 1],
    "every other column": lambda x: torch.stack([-x, x], -1)[..., 1],
    "some columns": lambda x: torch.cat([-x, x], -1)[..., x.shape[-1] :],
    "one row expanded": lambda x: x[:1].expand_as(x),
    "one column expanded": lambda x: x[..., :1].expand_as(x),
}
