"""Edge programs: any expression over an edge's operands, stored or reduced, in fused passes.

This gives a gated sum and the gates' largest value at each destination, and a score for each edge::

    a, b, x = operand(0, "u", [8, 10]), operand(1, "v", [8, 10]), operand(2, "u", [8, 10])
    bias = operand(3, "shared", [10])
    weight = operand(4, 0, [8, 1])  # A row of a table, found through lookups[0].
    gate = apply("sigmoid", (a + b + bias) * constant(0))
    message = dropout(gate * x * weight, rate=constant(1), seed=5)
    score = apply("clamp", (a * b).sum([-1]), constant(2), constant(3))
    outputs = Output(message, "v", "sum"), Output(gate, "v", "max"), Output(score, "e")

    seed = torch.randint(2**63 - 1, ())
    tensors = A, B, X, layer.bias, layer.table, seed
    lookups = [lookup(edge_types, len(layer.table))]
    total, largest, scores = run(adjacency, outputs, tensors, (0.3, 0.1, -5, 5), lookups)

``apply`` takes the names in ``OPERATIONS`` and ``FORMULAS``, and ``Expr`` has the operators and the
changes of shape. A Python number in an expression is part of its structure, and so of a plan's key:
pass a user's numbers as constants. Only an exponent in ``EXACT_POWERS`` is better given as it is.
"""

from mpkernels._backends.expression import Expr, Place, constant, operand
from mpkernels._backends.program import Output
from mpkernels._primitives.programs.composition import composed
from mpkernels._primitives.programs.formulas import (
    EXACT_POWERS,
    FORMULAS,
    apply,
    cat,
    dropout,
    norm,
)
from mpkernels._primitives.programs.operations import OPERATIONS
from mpkernels._primitives.programs.running import lookup, run

__all__ = [
    "EXACT_POWERS",
    "FORMULAS",
    "OPERATIONS",
    "Expr",
    "Output",
    "Place",
    "apply",
    "cat",
    "composed",
    "constant",
    "dropout",
    "lookup",
    "norm",
    "operand",
    "run",
]
