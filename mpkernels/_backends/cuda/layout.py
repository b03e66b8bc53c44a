"""Chooses the width of a lane's loads and the shape of its group, from shapes and alignment."""

import math
from functools import lru_cache
from typing import NamedTuple

from mpkernels._backends.contraction import Shape
from mpkernels._backends.cuda.arguments import MAX_RANK, Dimensions, Layout
from mpkernels._errors import DGLError

WARP_BITS = 5


class _Axis(NamedTuple):
    size: int
    a: int  # strides, and 0 where a row is broadcast
    b: int
    argmax: int
    out: int


class Group(NamedTuple):
    """The lanes that work on one edge, as in ``Work`` of call.cuh."""

    column_bits: int
    depth_bits: int
    columns: int
    tiles: int

    @classmethod
    def of(cls, columns: int, depth_bits: int) -> "Group":
        """The columns get those of a warp's lanes that the depth does not need."""
        column_bits = min(bits_for(columns), WARP_BITS - depth_bits)
        return cls(column_bits, depth_bits, columns, -(-columns >> column_bits))


class LanePlan(NamedTuple):
    """What follows from shapes and alignment alone: the layout, the grid and the variant."""

    layout: Layout
    group: Group
    pack: int  # elements in a load
    dense: tuple[bool, bool]  # for each operand, False if it is broadcast along a pack
    summing: str


@lru_cache(maxsize=1024)
def plan_lanes(terms: Shape, shapes: tuple[Shape, ...], aligned: tuple[int, int]) -> LanePlan:
    """``shapes`` are the rows of a, b, the argmax and the output. ``aligned`` is a's and b's."""
    if math.prod(terms) >= 2**31:
        raise DGLError(f"On a GPU a message has fewer than 2**31 elements, not shape {terms}")
    axes = _axes(terms, shapes) or [_Axis(1, 1, 1, 0, 1)]
    inner = axes[0]
    dense = inner.a != 0, inner.b != 0
    limits = [limit for limit, is_dense in zip(aligned, dense, strict=True) if is_dense]
    pack = math.gcd(inner.size, *(limits or aligned))
    axes[0] = _Axis(inner.size // pack, *(stride * pack for stride in inner[1:]))

    kept, summed = [axis for axis in axes if axis.out], [axis for axis in axes if not axis.out]
    if max(len(kept), len(summed)) > MAX_RANK:
        raise DGLError(f"Shapes {shapes[0]} and {shapes[1]} broadcast in too many ways for a GPU")
    columns, depth = (math.prod(axis.size for axis in part) for part in (kept, summed))
    # Lanes go first to the innermost dimension, so that their loads coalesce.
    free_bits = max(WARP_BITS - bits_for(columns), 0) if inner.out else WARP_BITS
    group, width = Group.of(columns, min(bits_for(depth), free_bits)), math.prod(shapes[-1])

    layout = Layout(width, depth, inner.argmax, _dimensions(kept), _dimensions(summed))
    summing = "none" if not summed else "across_packs" if inner.out else "within_packs"
    return LanePlan(layout, group, pack, dense, summing)


def bits_for(count: int) -> int:
    return (count - 1).bit_length()


def _dimensions(axes: list[_Axis]) -> Dimensions:
    return Dimensions(len(axes), tuple((x.size, (x.a, x.b, x.argmax)) for x in axes))


def _axes(terms: Shape, shapes: tuple[Shape, ...]) -> list[_Axis]:
    """The dimensions of the terms, innermost first, with neighbours that broadcast alike joined."""
    axes: list[_Axis] = []
    for n, size in enumerate(reversed(terms), 1):
        if size == 1:
            continue
        strides = [
            math.prod(shape[len(shape) - n + 1 :]) if n <= len(shape) and shape[-n] > 1 else 0
            for shape in shapes
        ]
        if axes and list(map(bool, strides)) == list(map(bool, axes[-1][1:])):
            axes[-1] = axes[-1]._replace(size=axes[-1].size * size)
        else:
            axes.append(_Axis(size, *strides))
    return axes
