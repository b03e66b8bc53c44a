"""No time counts unless the answers agree."""

import math
from collections.abc import Sequence

from torch import Tensor

# Rounding in float32 stays near 1e-6, and one wrong edge in millions gives more than this.
_TOLERANCE = 1e-4
_CHUNK = 2**20  # elements at a time, so that no temporary is large


class DisagreementError(Exception):
    """A peer's answer is not ours."""


def check_agreement(
    what: str, ours: Sequence[Tensor], theirs: Sequence[Tensor], tolerance: float = _TOLERANCE
) -> None:
    """Compares an output and then any gradients, by relative distance."""
    for position, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        part = f"gradient {position}" if position else "the output"
        if a.shape != b.shape:
            raise DisagreementError(f"{what}: {part} has shape {b.shape}, and ours {a.shape}")
        chunks = list(zip(a.reshape(-1).split(_CHUNK), b.reshape(-1).split(_CHUNK), strict=True))
        distance = math.hypot(*(float(x.dist(y)) for x, y in chunks))
        size = math.hypot(*(float(y.norm()) for _, y in chunks))
        if not (math.isfinite(distance) and distance <= tolerance * size):
            raise DisagreementError(
                f"{what}: {part} is {distance:.3g} off, in a norm of {size:.3g}"
            )
