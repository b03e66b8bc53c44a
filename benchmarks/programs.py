"""Edge programs beside the builtins and torch calls that they replace, forward plus backward.

python -m benchmarks.programs
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

import mpkernels
from mpkernels import ops
from mpkernels._primitives.programs import Output, apply, constant, operand, run

Case = tuple[str, str, Sequence[int], Sequence[Output], Callable[..., Sequence[Tensor]]]
"""A name, the operands' sides, their rows' shape, a program, and the same in separate calls."""

CONSTANTS = 10**-0.5, -5, 5


def cases(g: Any) -> Iterator[Case]:
    def gated(a: Tensor, b: Tensor, c: Tensor, x: Tensor) -> list[Tensor]:
        return [ops.u_mul_e_sum(g, x, torch.sigmoid(ops.u_add_v(g, a, b) + c))]

    def two_sums(a: Tensor, b: Tensor, c: Tensor, x: Tensor) -> list[Tensor]:
        gate = torch.sigmoid(score := ops.u_add_v(g, a, b) + c)
        return [ops.u_mul_e_sum(g, x, gate), ops.copy_e_sum(g, gate), score]

    def transformer(k: Tensor, q: Tensor, v: Tensor) -> list[Tensor]:
        score = (ops.u_dot_v(g, k, q) * CONSTANTS[0]).clamp(*CONSTANTS[1:]).exp()
        return [ops.u_mul_e_sum(g, v, score), ops.copy_e_sum(g, score)]

    def moments(a: Tensor, b: Tensor) -> list[Tensor]:
        m = ops.u_add_v(g, a, b).relu()
        reduced = ops.copy_e_mean(g, m), ops.copy_e_max(g, m), ops.copy_e_min(g, m)
        return [*reduced, ops.copy_e_mean(g, m * m)]

    for width in (1, 16, 70, 256):
        a, b, c, x = (operand(i, side, [width]) for i, side in enumerate(("u", "v", "e", "u")))
        yield "gated sum", "uveu", [width], [Output(apply("sigmoid", a + b + c) * x, "v")], gated

    a, b, c, x = (operand(i, side, [70]) for i, side in enumerate(("u", "v", "e", "u")))
    gate = apply("sigmoid", a + b + c)
    outputs = [Output(gate * x, "v"), Output(gate, "v"), Output(a + b + c, "e")]
    yield "gate, two sums", "uveu", [70], outputs, two_sums

    m = apply("relu", a + b)
    outputs = [*(Output(m, "v", how) for how in ("mean", "max", "min")), Output(m * m, "v", "mean")]
    yield "four reductions", "uv", [70], outputs, moments

    k, q, v = (operand(i, side, [8, 10]) for i, side in enumerate(("u", "v", "u")))
    scaled = (k * q).sum([-1], keepdim=True) * constant(0)
    score = apply("exp", apply("clamp", scaled, constant(1), constant(2)))
    outputs = [Output(v * score, "v"), Output(score, "v")]
    yield "clamped attention", "uvu", [8, 10], outputs, transformer


def milliseconds(
    ways: Sequence[Callable[..., Any]], inputs: list[Tensor], turns: int
) -> list[float]:
    """The least time of each way, taken in turns, once their gradients are seen to agree."""
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
    grads = [torch.randn_like(out) for out in ways[0](*inputs)]
    found = [torch.autograd.grad(way(*inputs), inputs, grads) for way in ways]
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)
    least = [float("inf")] * len(ways)
    for _ in range(turns):
        for i, way in enumerate(ways):
            start = clock()
            torch.autograd.grad(way(*inputs), inputs, grads)
            least[i] = min(least[i], 1e3 * (clock() - start))
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("nodes", 10_000), ("edges", 100_000), ("threads", 2), ("turns", 10):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    g = mpkernels.rand_graph(options.nodes, options.edges)
    print("| Program | Row | Separate calls, ms | Edge program, ms | Ratio |")
    print("|---|---|--:|--:|--:|")
    for name, sides, row, outputs, separate in cases(g):
        counts = [options.edges if side == "e" else options.nodes for side in sides]
        inputs = [torch.randn(count, *row, requires_grad=True) for count in counts]

        def fused(*tensors: Tensor, outputs: Sequence[Output] = outputs) -> list[Tensor]:
            return run(g._adjacency, outputs, tensors, CONSTANTS)

        before, after = milliseconds([separate, fused], inputs, options.turns)
        print(f"| {name} | {row} | {before:.1f} | {after:.1f} | {before / after:.1f} |", flush=True)


if __name__ == "__main__":
    main()
