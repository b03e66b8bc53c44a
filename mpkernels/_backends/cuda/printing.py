"""Prints a pass of an edge program in the terms of csrc/cuda/program.cuh.

The source holds the program's structure and its rows' shapes. All other numbers are arguments.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from mpkernels._backends.contraction import Shape
from mpkernels._backends.cuda import variants
from mpkernels._backends.cuda.layout import WARP_BITS, Group, bits_for
from mpkernels._backends.expression import Expr, Place, in_order
from mpkernels._backends.program import Output, Pass
from mpkernels._errors import DGLError

_MOST_SLOTS = 64  # kMostSlots
_STAGED_BYTES = 352  # for each thread, so that a block stays below 48 KiB
_READS = ("operand", "is_argmax", "uniform")
_REARRANGEMENTS = ("broadcast", "permute", "slice", "pad")
_COLUMN = "[[maybe_unused]] const unsigned"


class Printing:
    """The kernel of a pass, and what a call must hand it.

    That is the tensors that it ``reads``, an index for each place that is ``indexed``, and the
    ``numbers``: literals and constants.
    """

    def __init__(self, spec: Pass) -> None:
        self._spec, self._serial = spec, count()
        nodes = in_order(out.value for out in spec.outputs)
        if (widest := max(node.width for node in nodes)) >= 2**31:
            raise DGLError(f"On a GPU a message has fewer than 2**31 elements, not {widest}")
        self.reads = _distinct(_read_by(node) for node in nodes if node.op in _READS)
        self.indexed = _distinct(p for _, p in self.reads if p not in ("e", "shared", spec.end))
        self.numbers = [node for node in nodes if node.op in ("literal", "constant")]

        self._bits = bits = min(bits_for(widest), WARP_BITS)
        tiles = -(-max(out.value.width for out in spec.outputs) // (_MOST_SLOTS << bits))
        self.group = Group(bits, 0, tiles << bits, tiles)
        self._staged: dict[Expr, int] = {}  # each value's offset, once it has been printed
        staged = _worth_staging(nodes, (_STAGED_BYTES << bits) // spec.computed.itemsize)

        lengths = map(len, (spec.outputs, self.reads, self.indexed, self.numbers))
        self.lengths = tuple(max(length, 1) for length in lengths)  # C++ has no empty arrays.
        body = [
            f"using S = {variants.TYPES[spec.computed]};",
            f"using V = Visitor<S, {1 << bits}, {sum(node.width for node in staged)}>;",
            "const V visitor(call);",
            "if (visitor.lane.item >= call.items) return;",
            *(
                f"{self._type_of(out)} out{i}(visitor, call.outputs[{i}]);"
                for i, out in enumerate(spec.outputs)
            ),
            *_block("visitor.for_each_edge([&](const Edge& edge)", self._visit(staged)),
            *(f"out{i}.finish();" for i in range(len(spec.outputs))),
        ]
        definition = _block("MPK_INLINE void program(const Argument& call)", body, "")
        self.kernel = variants.program("\n".join(definition), spec.computed, self.lengths)

    def _type_of(self, output: Output) -> str:
        value, place, reducer, dtype = output
        if place == "shared":
            return f"Shared<V, S, {value.width}>"
        common = f"V, {variants.TYPES[dtype or self._spec.computed]}, {value.width}"
        if place == "e":
            return f"Stored<{common}>"
        return f"Reduced<{common}, {variants.REDUCERS[reducer]}>"

    def _visit(self, staged: Sequence[Expr]) -> list[str]:
        """What happens for one edge. Outputs of one width share a loop, and so their values."""
        lines = []
        for i, (number, place) in enumerate(self.reads):
            stored, row = variants.TYPES[self._spec.dtypes[number]], self._row(place)
            lines.append(f"const auto* row{i} = call.operands[{i}].at<{stored}>({row});")
        for node in staged:
            lines += self._stage(node)
        for width in _distinct(out.value.width for out in self._spec.outputs):
            own = {i: x.value for i, x in enumerate(self._spec.outputs) if x.value.width == width}
            body, names = self._values(list(own.values()), "c")
            body += [f"out{i}.take(edge, slot, c, {x});" for i, x in zip(own, names, strict=True)]
            lines += _block(f"visitor.for_each_column<{width}>([&](int slot, unsigned c)", body)
        return lines

    def _row(self, place: Place) -> str:
        if place not in self.indexed:
            return "0" if place == "shared" else "edge.id" if place == "e" else "edge.row"
        by = "position" if is_neighbour(place, self._spec.end) else "id"
        return f"call.indices[{self.indexed.index(place)}][edge.{by}]"

    def _stage(self, node: Expr) -> list[str]:
        terms = node.inside("sum")
        depth, offset = terms.width // node.width, sum(x.width for x in self._staged)
        # Lanes go first to the innermost dimension, so that their loads coalesce.
        kept = [size > 1 for size, full in zip(node.shape, terms.shape, strict=True) if full > 1]
        free_bits = max(self._bits - bits_for(node.width), 0) if any(kept[-1:]) else self._bits
        lanes = 1 << min(bits_for(depth), free_bits)
        body = self._term(node, terms, "c", "d")
        self._staged[node] = offset
        head = f"visitor.stage<{node.width}, {depth}, {lanes}>({offset}, "
        return _block(f"{head}[&]({_COLUMN} c, {_COLUMN} d)", body)

    def _term(self, total: Expr, terms: Expr, column: str, depth: str) -> list[str]:
        """Statements that return one of the terms which make a column of their total."""
        summed = tuple(full // size for full, size in zip(terms.shape, total.shape, strict=True))
        parts = zip(_coordinates(column, total.shape), _coordinates(depth, summed), strict=True)
        at, found = f"c{next(self._serial)}", _column([a or b for a, b in parts], terms.shape)
        lines, (name,) = self._values([terms], at)
        return [f"{_COLUMN} {at} = {found};", *lines, f"return {name};"]

    def _values(self, roots: Sequence[Expr], column: str) -> tuple[list[str], list[str]]:
        """Statements that compute one column of each root, and the names of the results."""
        nodes, lines = in_order(roots), []
        # For each column that is wanted of a value, the column that it needs of its arguments.
        wanted: dict[Expr, dict[str, str]] = defaultdict(dict)

        def key(node: Expr, at: str) -> tuple[Expr, str]:
            return node, at if node.width > 1 else "0"

        for root, at in (key(root, column) for root in roots):
            wanted[root][at] = at
        for node in reversed(nodes):
            if node in self._staged or node.op == "sum":
                continue
            for at in wanted[node]:
                if node.op in _REARRANGEMENTS and node.args[0].width > 1:
                    wanted[node][at] = f"c{next(self._serial)}"
                    lines.append(f"{_COLUMN} {wanted[node][at]} = {_source(node, at)};")
                for arg, source in (key(arg, wanted[node][at]) for arg in node.args):
                    wanted[arg][source] = source

        names: dict[tuple[Expr, str], str] = {}
        for node in nodes:
            for at, source in wanted[node].items():
                names[node, at] = name = f"x{next(self._serial)}"
                if node in self._staged:
                    lines.append(f"const S {name} = visitor.staged[{self._staged[node]} + {at}];")
                elif node.op == "sum":
                    (terms,), depth = node.args, f"d{next(self._serial)}"
                    head = f"const S {name} = V::sum<{terms.width // node.width}>"
                    body = self._term(node, terms, at, depth)
                    lines += _block(f"{head}([&]({_COLUMN} {depth})", body)
                else:
                    args = [names[key(arg, source)] for arg in node.args]
                    lines.append(f"const S {name} = {self._value(node, at, args)};")
        return lines, [names[key(root, column)] for root in roots]

    def _value(self, node: Expr, column: str, args: Sequence[str]) -> str:
        row = f"row{self.reads.index(_read_by(node))}" if node.op in _READS else None
        match node.op:
            case "operand":
                return f"from_memory({row}[{column}])"
            case "is_argmax":
                return f"{row}[{column}] == edge.id"
            case "uniform":
                return f"uniform<S, unsigned>(*{row}, edge.id, {column})"
            case "literal" | "constant":
                return f"call.numbers[{self.numbers.index(node)}]"
            case "reshape" | "broadcast" | "permute" | "slice":
                return args[0]
            case "pad":
                return f"{_is_filled(node, column)} ? {args[0]} : 0"
        functor = "".join(word.capitalize() for word in node.op.split("_"))
        return f"{functor}::apply({', '.join(args)})"


def is_neighbour(place: Place, end: Place | None) -> bool:
    """Whether the CSR of ``end`` lists the rows in this other place."""
    return {place, end} == {"u", "v"}


def _distinct(items: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(items))


def _block(head: str, body: Iterable[str], tail: str = ");") -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in body), f"}}{tail}"]


def _read_by(node: Expr) -> tuple[int, Place]:
    return node.detail[0], "shared" if node.op == "uniform" else node.detail[1]


def _worth_staging(nodes: Sequence[Expr], room: int) -> list[Expr]:
    """Sums, and then what is computed in one column and read in another, while there is room.

    Each reader of any other value computes it again.
    """
    moved = [node.args[0].inside("reshape") for node in nodes if node.op in _REARRANGEMENTS]
    computed = [x for x in moved if x.args and x.op not in _REARRANGEMENTS and x.width > 1]
    sums = sorted((node for node in nodes if node.op == "sum"), key=lambda node: node.width)
    chosen = set()
    for node in _distinct([*sums, *computed]):
        if node.width <= room:
            chosen.add(node)
            room -= node.width
    return [node for node in nodes if node in chosen]


def _coordinates(column: str, shape: Shape) -> list[str]:
    """Those of a column in a row. A dimension of size 1 has an empty one."""
    return [
        f"{column} / {math.prod(shape[dim + 1 :])} % {size}" if size > 1 else ""
        for dim, size in enumerate(shape)
    ]


def _column(coordinates: Sequence[str], shape: Shape) -> str:
    dims = [dim for dim, size in enumerate(shape) if size > 1]
    return " + ".join(f"({coordinates[i] or 0}) * {math.prod(shape[i + 1 :])}" for i in dims) or "0"


def _source(node: Expr, column: str) -> str:
    """The argument's column that a rearrangement's column holds, and for a pad's zero the first."""
    shape, at = node.args[0].shape, _coordinates(column, node.shape)
    match node.op, node.detail:
        case "broadcast", _:
            at = at[len(at) - len(shape) :]
        case "permute", dims:
            at = [at[dims.index(dim)] for dim in range(len(dims))]
        case "slice", [dim, start, step]:
            at[dim] = f"{start} + {at[dim] or 0} * {step}"
        case "pad", [dim, start, step]:
            at[dim] = f"{_is_filled(node, column)} ? ({at[dim]} - {start}) / {step} : 0"
    return _column(at, shape)


def _is_filled(pad: Expr, column: str) -> str:
    """Before the start, the unsigned difference wraps around."""
    dim, start, step = pad.detail
    along = f"({_coordinates(column, pad.shape)[dim]} - {start})"
    return f"{along} < {(pad.args[0].shape[dim] - 1) * step + 1} && {along} % {step} == 0"
