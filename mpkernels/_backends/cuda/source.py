"""Names a variant of a kernel, and writes the few lines of source that instantiate it."""

from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).resolve().parents[2]
# The folder that holds core/ and cuda/: inside the package in a wheel, beside it in a checkout.
ROOT = _PACKAGE / "csrc" if (_PACKAGE / "csrc").is_dir() else _PACKAGE.parent / "csrc"


class Kernel(NamedTuple):
    """A function of one struct. The names become source, so only our constants go in them."""

    header: str
    function: str
    argument: str = "Call"
    block_threads: int = 256
    definition: str = ""  # of the function, if the header has none
    options: tuple[str, ...] = ()  # for NVRTC, beside the usual ones
    gathers: bool = False  # whether it should have many loads under way, at a cost in registers


def source_of(kernel: Kernel) -> str:
    # Unless told that one block for each multiprocessor will do, the assembler saves registers by
    # waiting for each load before it issues the next. A block fits however many each thread takes.
    bounds = f"__launch_bounds__({kernel.block_threads}, 1) " if kernel.gathers else ""
    return (
        f'#include "{kernel.header}"\n'
        "using namespace mpk;\n"
        f"using Argument = {kernel.argument};\n"
        f"{kernel.definition}\n"
        f'extern "C" __global__ void {bounds}kernel(const Argument call) {{\n'
        f"  {kernel.function}(call);\n}}\n"
    )
