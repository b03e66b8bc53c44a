"""From shapes and alignment to the width of a lane's loads and the shape of its group."""

import math
import struct
from functools import lru_cache
from typing import NamedTuple

from mpkernels._backends.contraction import Shape
from mpkernels._errors import DGLError

WARP_BITS = 5
_MOST_AXES = 6  # Dimensions::kMost


class _Axis(NamedTuple):
    size: int
    a: int  # strides, and 0 where a row is broadcast
    b: int
    winners: int
    out: int


class Group(NamedTuple):
    """The lanes that work on one edge, as in ``Work`` of call.cuh."""

    column_bits: int
    depth_bits: int
    columns: int
    tiles: int

    @classmethod
    def of(cls, columns: int, depth_bits: int) -> "Group":
        """The columns get the lanes that the depth leaves of a warp."""
        column_bits = min(bits_for(columns), WARP_BITS - depth_bits)
        return cls(column_bits, depth_bits, columns, -(-columns >> column_bits))


class Layout(NamedTuple):
    """``Layout`` of call.cuh as bytes, and what the choice of a kernel and a grid depends on."""

    packed: bytes
    width: int
    group: Group
    pack: int  # elements in a load
    dense: tuple[bool, bool]  # whether each operand has elements of its own along a pack
    summing: str


@lru_cache(maxsize=1024)
def layout_of(terms: Shape, shapes: tuple[Shape, ...], aligned: tuple[int, int]) -> Layout:
    """For rows of a, b, the winners and the output; a's and b's are aligned to so many elements."""
    if math.prod(terms) >= 2**31:
        raise DGLError(f"On a GPU a message has fewer than 2**31 elements, not shape {terms}")
    axes = _axes(terms, shapes) or [_Axis(1, 1, 1, 0, 1)]
    inner = axes[0]
    dense = inner.a != 0, inner.b != 0
    limits = [limit for limit, is_dense in zip(aligned, dense, strict=True) if is_dense]
    pack = math.gcd(inner.size, *(limits or aligned))
    axes[0] = _Axis(inner.size // pack, *(stride * pack for stride in inner[1:]))

    kept, summed = [axis for axis in axes if axis.out], [axis for axis in axes if not axis.out]
    if max(len(kept), len(summed)) > _MOST_AXES:
        raise DGLError(f"Shapes {shapes[0]} and {shapes[1]} broadcast in too many ways for a GPU")
    columns, depth = (math.prod(axis.size for axis in part) for part in (kept, summed))
    # Lanes go first to the innermost dimension, so that their loads coalesce.
    free_bits = max(WARP_BITS - bits_for(columns), 0) if inner.out else WARP_BITS
    group, width = Group.of(columns, min(bits_for(depth), free_bits)), math.prod(shapes[-1])

    fields = [width, depth, inner.winners]
    for part in (kept, summed):
        fields += [len(part), *(field for axis in part for field in axis[:4])]
        fields += [0] * 4 * (_MOST_AXES - len(part))
    summing = "none" if not summed else "across_packs" if inner.out else "within_packs"
    packed = struct.pack(f"{len(fields)}q", *fields)
    return Layout(packed, width, group, pack, dense, summing)


def bits_for(count: int) -> int:
    return (count - 1).bit_length()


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
