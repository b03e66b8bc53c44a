"""Derived programs lose their idle steps, and stay small at every order."""

import torch

from mpkernels._backends.expression import in_order
from mpkernels._primitives.programs import Output, apply, operand
from mpkernels._primitives.programs.derivatives import gradients
from mpkernels._primitives.programs.simplification import simplified

A, B, C = (operand(i, "e", [3]) for i in range(3))


def test_each_rule():
    negated = -A
    given = -negated, B + negated, negated + B, B - negated, 1 * A * 1 / 1, negated.sum([0], True)
    assert simplified(given) == [A, B - A, B - A, B + A, A, -A.sum([0], True)]
    assert simplified([A * B, B * A, A - B, B - A]) == [A * B, A * B, A - B, B - A]
    assert simplified([apply("relu_backward", A, apply("relu", B))]) == [
        apply("relu_backward", A, B)
    ]


def test_second_derivatives_of_a_gate_take_no_further_sigmoid():
    outputs, count = (Output(apply("silu", A) * apply("sigmoid", B) * C, "v"),), 3
    for _ in range(2):
        wanted = (torch.float32,) * count
        count += 2 * len(outputs)
        outputs = gradients(outputs, (True,) * len(outputs), wanted).outputs
    steps = [x.op for x in in_order(simplified([out.value for out in outputs])) if x.args]
    assert steps.count("sigmoid") == 2
    assert len(steps) < 60
