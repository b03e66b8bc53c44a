"""Programs with their operands, and the comparison with the composition."""

import torch

from mpkernels._primitives.programs import (
    Output,
    apply,
    composed,
    constant,
    dropout,
    lookup,
    operand,
    run,
)
from tests.ops import cases

TABLE_ROWS = 4  # The last one is never looked up.


class Call:
    """Collects the tensors of the operands that a test asks for."""

    def __init__(self, case, dtype=torch.float64, constants=(0.3, -1.5, 2.0)):
        self.case, self.dtype, self.constants, self.tensors = case, dtype, constants, []
        self.adjacency = case.graph._adjacency
        types = torch.randint(TABLE_ROWS - 1, (len(case.src),), device=case.device)
        self.lookups = [lookup(types, TABLE_ROWS)]

    def given(self, tensor):
        self.tensors.append(tensor.to(self.case.device))
        return len(self.tensors) - 1

    def operand(self, place, shape, dtype=None):
        rows = {"e": [len(self.case.src)], "shared": [], 0: [TABLE_ROWS]}
        values = torch.randn((*rows.get(place, [self.case.num_nodes]), *shape))
        return operand(self.given(values.to(dtype or self.dtype)), place, shape)

    def seed(self):
        return self.given(torch.randint(2**63 - 1, ()))

    def evaluate(self, outputs, *tensors, way=run):
        return way(self.adjacency, outputs, tensors or self.tensors, self.constants, self.lookups)

    def derivatives(self, outputs, order, way=run, dtype=None, layout=lambda x: x):
        """The outputs, and then for each order the gradients of a weighted sum of the last."""
        tensors = [x.to(dtype or x.dtype) if x.is_floating_point() else x for x in self.tensors]
        tensors = [layout(x).detach().requires_grad_(x.is_floating_point()) for x in tensors]
        sources = [x for x in tensors if x.requires_grad]
        found = [self.evaluate(outputs, *tensors, way=way)]
        for step in range(order):
            live = {i: x for i, x in enumerate(found[-1]) if x.requires_grad}
            weights = [layout(_weights(x, i)) for i, x in live.items()]
            grads, options = [None] * len(sources), {"create_graph": step + 1 < order}
            if results := list(live.values()):
                grads = torch.autograd.grad(results, sources, weights, allow_unused=True, **options)
            both = zip(grads, sources, strict=True)
            found.append([torch.zeros_like(x) if grad is None else grad for grad, x in both])
        return found

    def check(self, outputs, order=1, layout=lambda x: x):
        actual = self.derivatives(outputs, order, layout=layout)
        expected = self.derivatives(outputs, order, composed, torch.float64, layout)
        for step, (ours, plain) in enumerate(zip(actual, expected, strict=True)):
            for i, (x, y) in enumerate(zip(ours, plain, strict=True)):
                cases.assert_near(x, y.cpu(), f"order {step}, number {i}", rounded_once=not step)


def _weights(like, seed):
    """Numbers that every type holds exactly."""
    eighths = torch.randint(-8, 9, like.shape, generator=torch.Generator().manual_seed(seed))
    return (eighths / 8).to(like)


def everything(call, width):
    """Outputs that have each kind of operand, step and result."""
    a, b, c = (call.operand(place, (2, width)) for place in "uve")
    bias, scale = call.operand("shared", (width,)), call.operand(0, (2, 1))
    gate = apply("sigmoid", a + b * constant(0) + bias)
    message = dropout(gate * c * scale, constant(0), call.seed())
    return [
        Output(message, "v"),
        Output((a * c).slice(0, 1, None), "v", "max"),
        Output(c.sum([0]) - bias, "u", "min"),
        Output(gate.permute([1, 0]), "u", "mean"),
        Output((gate * a).sum([1]), "e"),
        Output(message, 0, "mean"),
        Output((gate - 1) * a, "v"),
    ]


def sums_and_norms(call, width):
    """Outputs that diagonal blocks allow, with each kind of argument that arithmetic takes."""
    a, b, c = (call.operand(place, [width]) for place in "uve")
    weight, scale = call.operand("shared", [width]), call.operand("e", [1])
    m = a + b + c
    centred = m - m.sum([0], keepdim=True) / width
    normed = centred / apply("sqrt", (centred * centred).sum([0], keepdim=True) + 1) * weight
    return [
        Output(apply("sigmoid", m) * a, "v"),
        Output((c * (constant(0) / 3) - weight * weight) * scale, "u"),
        Output(apply("relu", normed) + c, "e"),
        Output(m * c, "shared"),
        Output((a * c).sum([0]), "v"),
    ]
