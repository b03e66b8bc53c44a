"""Chooses the width of a lane's loads and the shape of its group, from shapes and alignment."""

import math
from functools import lru_cache
from typing import NamedTuple

from mpkernels._backends.contraction import Shape
from mpkernels._backends.cuda.arguments import MAX_RANK, Dimensions, Layout
from mpkernels._errors import DGLError

WARP_BITS = 5
LOAD_BYTES = 16
_MAX_PACKS = 4  # for one lane and edge
_MIN_LANES = 16  # that a row keeps busy before any takes a second pack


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
    packs: int  # a lane's loads of each operand
    loops: bool  # whether a sum is deeper than its lanes' packs
    dense: tuple[bool, ...]  # for a, b and the argmax, False if it is broadcast along a pack
    summing: str


@lru_cache(maxsize=1024)
def plan_lanes(
    terms: Shape, shapes: tuple[Shape, ...], aligned: tuple[int, int], load: int
) -> LanePlan:
    """``shapes`` are the rows of a, b, the argmax and the output. ``aligned`` is a's and b's.

    A lane takes about ``load`` elements of an edge, in several packs if alignment keeps them small.
    """
    if math.prod(terms) >= 2**31:
        raise DGLError(f"On a GPU a message has fewer than 2**31 elements, not shape {terms}")
    axes = _axes(terms, shapes) or [_Axis(1, 1, 1, 0, 1)]
    inner = axes[0]
    dense = inner.a != 0, inner.b != 0, inner.argmax != 0
    limits = [limit for limit, is_dense in zip(aligned, dense[:2], strict=True) if is_dense]
    pack = math.gcd(inner.size, *(limits or aligned))
    axes[0] = _Axis(inner.size // pack, *(stride * pack for stride in inner[1:]))

    kept, summed = [axis for axis in axes if axis.out], [axis for axis in axes if not axis.out]
    if max(len(kept), len(summed)) > MAX_RANK:
        raise DGLError(f"Shapes {shapes[0]} and {shapes[1]} broadcast in too many ways for a GPU")
    columns, depth = (math.prod(axis.size for axis in part) for part in (kept, summed))
    most = min(max(load // pack, 1), _MAX_PACKS)
    # Lanes go first to the innermost dimension, so that their loads coalesce.
    if not summed:
        summing, packs = "none", _packs_for(columns, most)
        group = Group.of(-(-columns // packs), 0)
    elif inner.out:
        summing, packs = "across_packs", 1
        group = Group.of(columns, min(bits_for(depth), max(WARP_BITS - bits_for(columns), 0)))
    else:  # Two packs for a lane halve the shuffles.
        summing, packs = "within_packs", _packs_for(depth, max(most, 2))
        group = Group.of(columns, min(bits_for(-(-depth // packs)), WARP_BITS))

    layout = Layout(math.prod(shapes[-1]), depth, _dimensions(kept), _dimensions(summed))
    return LanePlan(layout, group, pack, packs, depth > packs << group.depth_bits, dense, summing)


def bits_for(count: int) -> int:
    return (count - 1).bit_length()


def _packs_for(count: int, most: int) -> int:
    """How many of ``count`` packs each lane takes, on as few lanes as ``most`` for each allows."""
    lanes = -(-count // (most * _MIN_LANES)) * _MIN_LANES
    return -(-count // (lanes if lanes == _MIN_LANES else lanes + -lanes % (1 << WARP_BITS)))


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
