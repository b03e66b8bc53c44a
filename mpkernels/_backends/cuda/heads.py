"""How attention's heads are spread over lanes. Only shapes decide, so every pass sums alike."""

import math
from functools import lru_cache
from typing import NamedTuple

from mpkernels._backends.cuda.layout import LOAD_BYTES, WARP_BITS, Group, bits_for
from mpkernels._errors import DGLError

_MAX_REGISTER_BYTES = 64  # of one fragment


class Fragment(NamedTuple):
    """The template arguments of ``Fragment`` in fragments.cuh."""

    width: int
    pack: int
    lanes: int
    packs: int

    def slices(self) -> int:
        return -(-self.width // (self.pack * self.lanes * self.packs))


class Heads(NamedTuple):
    key: Fragment
    value: Fragment
    group: Group


@lru_cache(maxsize=1024)
def heads_of(count: int, key_width: int, value_width: int, itemsize: int) -> Heads:
    """A head gets a lane for each 16 bytes of its wider row, up to a warp."""
    widest = max(key_width, value_width)
    if count * widest >= 2**27:
        raise DGLError(f"On a GPU attention takes under 2**27 numbers a node, not {count * widest}")
    depth_bits = min(bits_for(-(-widest * itemsize // LOAD_BYTES)), WARP_BITS)
    key, value = (_fragment(width, itemsize, depth_bits) for width in (key_width, value_width))
    return Heads(key, value, Group.of(count * max(key.slices(), value.slices()), depth_bits))


def _fragment(width: int, itemsize: int, depth_bits: int) -> Fragment:
    pack = math.gcd(width, LOAD_BYTES // itemsize)
    # Extra lanes hold copies of a narrow row, such as GAT's single number, which saves shuffles.
    lanes = 1 << min(bits_for(width // pack), depth_bits)
    packs = -(-width // (pack * lanes))
    slices = -(-packs // (_MAX_REGISTER_BYTES // (pack * max(itemsize, 4))))
    return Fragment(width, pack, lanes, -(-packs // slices))
