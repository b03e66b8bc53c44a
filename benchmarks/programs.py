"""Edge programs beside the builtins and torch calls that they replace, forward plus backward.

python -m benchmarks.programs [--batch] [--only gated]
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import mpkernels
from mpkernels import ops
from mpkernels._primitives.programs import Expr, Output, apply, constant, operand, run

Way = Callable[..., Sequence[Tensor]]

CONSTANTS = 10**-0.5, -5, 5, 1e-5, 1.7
SCALE, LOW, HIGH, EPSILON, EXPONENT = map(constant, range(len(CONSTANTS)))
PLACES = {"u": "u", "v": "v", "e": "e", "s": "shared"}
MEMBER_NODES = 100


class Case(NamedTuple):
    name: str
    places: str  # a letter for each operand
    row: Sequence[int]
    separate: Way
    fused: Way
    order: int = 1  # of the derivatives


def operands(places: str, row: Sequence[int]) -> list[Expr]:
    return [operand(i, PLACES[place], row) for i, place in enumerate(places)]  # type: ignore[arg-type]


def program(g: Any, *outputs: Output, **options: Any) -> Way:
    return lambda *tensors: run(g._adjacency, outputs, tensors, CONSTANTS, **options)


def gates(g: Any, row: Sequence[int]) -> Iterator[Case]:
    def gated(a: Tensor, b: Tensor, c: Tensor, x: Tensor) -> list[Tensor]:
        return [ops.u_mul_e_sum(g, x, torch.sigmoid(ops.u_add_v(g, a, b) + c))]

    def two_sums(a: Tensor, b: Tensor, c: Tensor, x: Tensor) -> list[Tensor]:
        gate = torch.sigmoid(score := ops.u_add_v(g, a, b) + c)
        return [ops.u_mul_e_sum(g, x, gate), ops.copy_e_sum(g, gate), score]

    def moments(a: Tensor, b: Tensor) -> list[Tensor]:
        m = ops.u_add_v(g, a, b).relu()
        reduced = ops.copy_e_mean(g, m), ops.copy_e_max(g, m), ops.copy_e_min(g, m)
        return [*reduced, ops.copy_e_mean(g, m * m)]

    a, b, c, x = operands("uveu", row)
    gate = apply("sigmoid", a + b + c)
    yield Case("gated sum", "uveu", row, gated, program(g, Output(gate * x, "v")))
    outputs = [Output(gate * x, "v"), Output(gate, "v"), Output(a + b + c, "e")]
    yield Case("gate, two sums", "uveu", row, two_sums, program(g, *outputs, unedited=(2,)))
    m = apply("relu", a + b)
    outputs = [*(Output(m, "v", how) for how in ("mean", "max", "min")), Output(m * m, "v", "mean")]
    yield Case("four reductions", "uv", row, moments, program(g, *outputs))


def activations(g: Any, row: Sequence[int]) -> Iterator[Case]:
    def separate(function: Callable[[Tensor], Tensor], x: Tensor, y: Tensor) -> list[Tensor]:
        return [function(ops.u_add_e(g, x, y))]

    m = Expr.__add__(*operands("ue", row))
    for name, function, value in (
        ("relu", F.relu, apply("relu", m)),
        ("gelu", F.gelu, apply("gelu", m)),
        ("power", lambda x: x.abs() ** CONSTANTS[-1], apply("pow", apply("abs", m), EXPONENT)),
    ):
        yield Case(name, "ue", row, partial(separate, function), program(g, Output(value, "e")))


def norms(g: Any, row: Sequence[int]) -> Iterator[Case]:
    def batch_norm(m: Tensor, rest: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        return [rest + F.silu(F.batch_norm(m, None, None, weight, bias, training=True))]

    def layer_norm(m: Tensor, rest: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        return [rest + F.layer_norm(m, row, weight, bias)]

    m, rest, weight, bias, mean = operands("eesss", row)
    # The rows pass through the first program, whose backward pass then adds up their gradients.
    sums = Output(m - mean, "shared"), Output((m - mean) * (m - mean), "shared")
    moments = program(g, Output(m, "e"), *sums, unedited=(0,))
    activated = program(g, Output(rest + apply("silu", (m - mean) * weight + bias), "e"))

    def fused(m: Tensor, rest: Tensor, weight: Tensor, bias: Tensor) -> Sequence[Tensor]:
        guess = m.detach()[:: 1 + len(m) // 64].mean(0)  # so that the variance keeps its digits
        m, first, second = moments(m, None, None, None, guess)
        offset = first / len(m)
        variance = second / len(m) - offset * offset
        return activated(m, rest, weight * (variance + 1e-5).rsqrt(), bias, guess + offset)

    yield Case("batch norm", "eess", row, batch_norm, fused)
    centred = m - m.sum([0], keepdim=True) / m.width
    variance = (centred * centred).sum([0], keepdim=True) / m.width
    value = rest + centred * apply("rsqrt", variance + EPSILON) * weight + bias
    yield Case("layer norm", "eess", row, layer_norm, program(g, Output(value, "e")))


def forces(g: Any, row: Sequence[int]) -> Iterator[Case]:
    def hidden(a: Tensor, b: Tensor, c: Tensor) -> list[Tensor]:
        return [F.silu(ops.u_add_v(g, a, b) + c)]

    def gated(p: Tensor, q: Tensor, w: Tensor) -> list[Tensor]:
        return [ops.copy_e_sum(g, F.silu(p) * q.sigmoid() * w)]

    a, b, c = operands("uve", row)
    fused = program(g, Output(apply("silu", a + b + c), "e"))
    yield Case("forces, silu", "uve", row, hidden, fused, order=2)
    p, q, w = operands("eee", row)
    fused = program(g, Output(apply("silu", p) * apply("sigmoid", q) * w, "v"))
    yield Case("forces, gated sum", "eee", row, gated, fused, order=2)


def attention(g: Any) -> Case:
    def separate(k: Tensor, q: Tensor, v: Tensor) -> list[Tensor]:
        score = (ops.u_dot_v(g, k, q) * CONSTANTS[0]).clamp(*CONSTANTS[1:3]).exp()
        return [ops.u_mul_e_sum(g, v, score), ops.copy_e_sum(g, score)]

    k, q, v = operands("uvu", [8, 10])
    score = apply("exp", apply("clamp", (k * q).sum([-1], keepdim=True) * SCALE, LOW, HIGH))
    fused = program(g, Output(v * score, "v"), Output(score, "v"))
    return Case("clamped attention", "uvu", [8, 10], separate, fused)


def milliseconds(case: Case, inputs: list[Tensor], turns: int) -> list[float]:
    """The least time of each way, taken in turns, once their gradients are seen to agree."""
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
    ways = case.separate, case.fused
    grads = [torch.randn_like(out, requires_grad=case.order > 1) for out in ways[0](*inputs)]
    weights = [torch.randn_like(x) for x in inputs if case.order > 1]

    def step(way: Way) -> Sequence[Tensor]:
        found = torch.autograd.grad(way(*inputs), inputs, grads, create_graph=case.order > 1)
        return torch.autograd.grad(found, inputs + grads, weights) if weights else found

    for expected, actual in zip(*map(step, ways), strict=True):
        assert torch.dist(actual, expected) <= 1e-3 * expected.norm(), case.name
    least = [float("inf")] * len(ways)
    for _ in range(turns):
        for i, way in enumerate(ways):
            start = clock()
            step(way)
            least[i] = min(least[i], 1e3 * (clock() - start))
    return least


def graph(nodes: int, edges: int, is_batch: bool) -> Any:
    if not is_batch:
        return mpkernels.rand_graph(nodes, edges)
    src = torch.randint(nodes, (edges,)).sort().values
    dst = (src - src % MEMBER_NODES + torch.randint(MEMBER_NODES, (edges,))) % nodes
    return mpkernels.graph((src, dst), num_nodes=nodes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("nodes", 10_000), ("edges", 100_000), ("threads", 2), ("turns", 10):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--widths", type=int, nargs="+", default=[16, 70, 256])
    parser.add_argument("--only", default="", help="a part of the programs' names")
    parser.add_argument("--batch", action="store_true", help="many small graphs, not one at random")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    g = graph(options.nodes, options.edges, options.batch)
    families = gates, activations, norms, forces
    cases = [case for width in options.widths for each in families for case in each(g, [width])]
    counts = {"u": [options.nodes], "v": [options.nodes], "e": [options.edges], "s": []}
    print("| Program | Row | Separate calls, ms | Edge program, ms | Ratio |")
    print("|---|---|--:|--:|--:|")
    for case in [*cases, attention(g)]:
        if options.only in case.name:
            inputs = [torch.randn(*counts[x], *case.row, requires_grad=True) for x in case.places]
            before, after = milliseconds(case, inputs, options.turns)
            times = f"{before:.2f} | {after:.2f} | {before / after:.1f}"
            print(f"| {case.name} | {case.row} | {times} |", flush=True)


if __name__ == "__main__":
    main()
