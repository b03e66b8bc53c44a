"""What every native call needs: an instruction set, threads and number types."""

import os
from typing import Any

import _mpkernels as native
import torch

from mpkernels._backends.contraction import KERNEL_TYPES
from mpkernels._errors import DGLError

DTYPES = {dtype: native.DType[str(dtype).removeprefix("torch.")] for dtype in KERNEL_TYPES}
_INSTRUCTION_SETS = {isa.name: isa for isa in native.instruction_sets()}
_forked = False


def instruction_sets() -> list[str]:
    """The builds of the kernels that this processor runs, best first."""
    return list(_INSTRUCTION_SETS)


def use(name: str) -> None:
    global isa
    if name not in _INSTRUCTION_SETS:
        raise DGLError(f"MPKERNELS_ISA must be one of {instruction_sets()} here, not {name!r}")
    isa = _INSTRUCTION_SETS[name]


def _note_fork() -> None:
    """A forked child inherits OpenMP's pool without its threads, and would wait for them."""
    global _forked
    _forked = True
    torch.set_num_threads(1)  # Checking ids and copying strided inputs is torch's work.


def threads() -> int:
    return 1 if _forked else torch.get_num_threads()


isa: Any
use(os.environ.get("MPKERNELS_ISA") or instruction_sets()[0])
os.register_at_fork(after_in_child=_note_fork)
