"""The space that is swept. Its full product is too large, so each group crosses a few axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations, product

import torch

from benchmarks.ops import PUBLISHED_HEADS

Shape = tuple[int, ...]

TORCH_FROM = 10_000  # the edges from which plain torch is a peer
HALVES = (torch.float16, torch.bfloat16)
_TYPES = (*HALVES, torch.float32, torch.float64, torch.int32, torch.int64)
_BINARY = ("add", "sub", "mul", "div", "dot", "lshift", "rshift")
_REDUCERS = ("sum", "mean", "max", "min", None)
_WIDTHS = (1, 2, 3, 4, 7, 8, 12, 16, 17, 31, 32, 50, 64, 100, 128, 129, 255, 512)
_HEADS = (*PUBLISHED_HEADS, (1, 7), (1, 64), (3, 250), (4, 4), (4, 16), (6, 121), (8, 6), (16, 4))
_BROADCASTS = (
    ((4, 8), (4, 1)),
    ((8, 4), (4,)),
    ((8,), ()),
    ((1,), (32,)),
    ((3, 5), (3, 1)),
    ((8, 32), (8, 1)),
    ((32, 3), (32, 1)),
    ((3, 32), (1, 32)),
    ((8, 1), (1, 8)),
    ((3, 1), (1, 32)),
    ((32, 1), (1, 3)),
    ((4, 1, 8), (1, 4, 8)),
    ((4, 8), (4, 8)),
)


@dataclass(frozen=True)
class Case:
    op: str  # an operator, "copy", or the name of a function in `ops`
    sides: str  # where each operand lives: u, v, e, or w for a weight with no rows
    reducer: str | None  # None for a result on the edges
    shapes: tuple[Shape, ...]  # of each operand's rows
    dtype: torch.dtype = torch.float32
    graph: str = "uniform"
    num_edges: int = TORCH_FROM

    @property
    def builtin(self) -> str | None:
        """The name of its message function."""
        if self.op in _BINARY:
            return f"{self.sides[0]}_{self.op}_{self.sides[1]}"
        return f"copy_{self.sides}" if self.op == "copy" else None

    @property
    def terms(self) -> torch.Size:
        """What the operands' rows broadcast to."""
        return torch.broadcast_shapes(*self.shapes)

    def __str__(self) -> str:
        name = " ".join(filter(None, [self.builtin or self.op, self.builtin and self.reducer]))
        shapes = "".join(str(list(shape)).replace(" ", "") for shape in self.shapes)
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{name} {shapes} {dtype} {self.graph} {self.num_edges:,}"


def _typical(row: Shape) -> list[Case]:
    """What models run most, and one op without a specialised loop."""
    return [
        Case("copy", "u", "sum", (row,)),
        Case("copy", "u", "max", (row,)),
        Case("copy", "e", "mean", (row,)),
        Case("mul", "ue", "sum", (row, (1,) * len(row))),
        Case("sub", "ue", "min", (row, row)),
        Case("dot", "uv", None, (row, row)),
        Case("add", "uv", None, (row, row)),
        Case("edge_softmax", "e", None, (row,)),
    ]


def _operators(row: Shape, num_edges: int) -> Iterator[Case]:
    for dtype in _TYPES:
        point = {"dtype": dtype, "num_edges": num_edges}
        for reducer in _REDUCERS:
            yield Case("copy", "u", reducer, (row,), **point)
            if reducer:
                yield Case("copy", "e", reducer, (row,), **point)
            for op in _BINARY:
                yield Case(op, "ue" if reducer else "uv", reducer, (row, row), **point)
        if dtype.is_floating_point:
            yield Case("edge_softmax", "e", None, (row,), **point)


def _targets() -> Iterator[Case]:
    for sides, op, reducer in product(
        permutations("uve", 2), ("sub", "mul", "dot"), ("sum", "max", None)
    ):
        yield Case(op, "".join(sides), reducer, ((32,), (32,)))


def _widths() -> Iterator[Case]:
    for width in _WIDTHS:
        yield from _typical((width,))


def _broadcasts() -> Iterator[Case]:
    for shapes, op, reducer in product(_BROADCASTS, ("add", "mul", "dot"), ("sum", "max", None)):
        if op != "dot" or shapes[0][-1:] == shapes[1][-1:]:
            yield Case(op, "ue" if reducer else "uv", reducer, shapes)


def _heads() -> Iterator[Case]:
    for heads, width in _HEADS:
        row, one = (heads, width), (heads, 1)
        yield Case("dot_attention", "vuu", "sum", (row, row, row))
        yield Case("gat_attention", "vuu", "sum", (one, one, row))
        yield Case("gatv2_attention", "vuuw", "sum", (row, row, row, row))


def _on(graphs: list[str], sizes: list[int], rows: list[Shape]) -> Iterator[Case]:
    for graph, size, row in product(graphs, sizes, rows):
        yield from (replace(case, graph=graph, num_edges=size) for case in _typical(row))


def _graphs() -> Iterator[Case]:
    graphs = ["uniform", "in-star", "out-star", "chain", "mostly-empty", "molecules"]
    return _on(graphs, [50_000], [(), (16,)])


def _sizes() -> Iterator[Case]:
    return _on(["uniform"], [30, 1_000, TORCH_FROM, 300_000], [(), (32,)])


def _halves() -> Iterator[Case]:
    """Rows are whole cache lines, and the widest field takes over 50 MB even in half precision."""
    for wide, narrow in zip(_typical((128,)), _typical((32,)), strict=True):
        only_nodes_are_wide = wide.builtin in ("copy_u", "u_mul_e", "u_dot_v")
        for dtype in HALVES:
            yield replace(wide if only_nodes_are_wide else narrow, dtype=dtype, num_edges=2_000_000)


def _hubs() -> Iterator[Case]:
    head = (4, 8)
    cases = [
        *_typical((16,)),
        Case("copy", "u", "sum", ((),)),
        Case("edge_softmax", "e", None, ((),)),
        Case("dot_attention", "vuu", "sum", (head, head, head)),
        Case("gat_attention", "vuu", "sum", ((4, 1), (4, 1), head)),
        Case("gatv2_attention", "vuuw", "sum", (head, head, head, head)),
    ]
    for graph, case in product(["in-hub", "out-hub"], cases):
        yield replace(case, graph=graph, num_edges=2_000_000)


HALF, HUB = AGAINST_OURSELVES = ("half", "hub")
GROUPS: dict[str, Callable[[], Iterator[Case]]] = {
    "operators": lambda: _operators((32,), TORCH_FROM),
    "scalars": lambda: _operators((), 30_000),
    "targets": _targets,
    "widths": _widths,
    "broadcasts": _broadcasts,
    "heads": _heads,
    "graphs": _graphs,
    "sizes": _sizes,
    HALF: _halves,
    HUB: _hubs,
}
