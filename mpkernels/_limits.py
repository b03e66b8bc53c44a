"""How large things may be, and the checks that come before work whose size a caller chooses."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch

from mpkernels._errors import DGLError

MAX_COUNT = 2**31 - 1
"""The most nodes or edges in one relation, since the kernels read 32-bit ids."""

_UNCHECKED_BYTES = 2**28
"""Beside filling more than this, asking the system costs nothing."""

_WORK_BYTES = 8 * torch.int64.itemsize
"""What work on a graph's structure may hold for each id: eight int64 arrays at once."""

_HELD = ("active_anon", "inactive_anon", "unevictable")
"""A control group's lists of pages that cannot be dropped, as cached files and lazy pages can."""

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def check_count(count: int, what: str) -> None:
    if not 0 <= count <= MAX_COUNT:
        raise DGLError(f"{what} must number between 0 and {MAX_COUNT}, but got {count}")


def check_room(nbytes: float, what: str, device: torch.device | None = None) -> None:
    """Raises unless the host has ``nbytes`` for ``what``.

    It is for sizes that cost the caller nothing: a count, the shape of an expanded tensor, or a
    product of sizes. Work in proportion to memory that is already filled needs no check.

    Linux grants memory that it does not have, and kills the process that then fills it. A GPU's
    allocator refuses by itself. A size that a tracer has made symbolic passes.
    """
    if torch.compiler.is_dynamo_compiling() or isinstance(nbytes, torch.SymInt):
        return
    if nbytes > _UNCHECKED_BYTES and (device is None or device.type == "cpu"):
        free = free_memory(nbytes)
        if nbytes > free:
            raise DGLError(
                f"{what} would take about {nbytes / 2**30:.3g} GiB of memory, "
                f"but only {free / 2**30:.3g} GiB is free"
            )


def check_room_for_ids(count: int, what: str, device: torch.device | None = None) -> None:
    """``check_room`` for sorting, searching or renumbering ``count`` ids, temporaries included."""
    check_room(count * _WORK_BYTES, what, device)


def room_for_ids() -> int:
    """The most ids that ``check_room_for_ids`` allows, for work that finds its size as it goes."""
    return int(free_memory()) // _WORK_BYTES


def free_memory(enough: float = math.inf) -> float:
    """The bytes that this process can still fill. Where the system is silent, all its addresses.

    Past ``enough`` it may say less than there is.
    """
    own = _sizes(_PROC / "self/status")["RssAnon"]
    if (free := _free_beside(own)) >= enough:
        return free
    # The system takes lazily freed pages back by itself, but is slow to count a process's.
    return _free_beside(own - _sizes(_PROC / "self/smaps_rollup")["LazyFree"])


def _free_beside(own: int) -> float:
    """What the machine and every control group above this process leave, if it holds ``own``."""
    system = _sizes(_PROC / "meminfo")
    memory: float = system.get("MemAvailable", 2**47)
    swap, both = float(system["SwapFree"]), math.inf
    for group in _groups():
        limit = min(_size(group / "memory.max"), _size(group / "memory.limit_in_bytes"))
        if limit < 2**62:  # Version 1 writes "no limit" as a number.
            # Lazily freed pages that are filled again stay off these lists, but count in ``own``.
            stat = _sizes(group / "memory.stat")
            used = max(own, sum(stat.get(f"total_{name}", stat[name]) for name in _HELD))
            memory = min(memory, limit - used)
            used += stat["total_swap"]
            both = min(both, _size(group / "memory.memsw.limit_in_bytes") - used)
            swap = swap if _size(group / "memory.swappiness") else 0
        swap = min(swap, _size(group / "memory.swap.max") - _size(group / "memory.swap.current", 0))
    return max(min(memory + max(swap, 0), both), 0)


def _groups() -> Iterator[Path]:
    """The folders of this process's memory control group and of those above it."""
    for version_1, path in re.findall(r"(?m)^\d+:(memory)?:/(.*)", _read(_PROC / "self/cgroup")):
        yield from (_CGROUPS / version_1 / group for group in (path, *Path(path).parents))


def _sizes(path: Path) -> dict[str, int]:
    """A file of lines such as ``MemTotal: 8 kB`` or ``anon 4096``. Sandboxes leave some out."""
    rows = re.findall(r"(?m)^(\w+):?\s+(\d+)( kB)?$", _read(path))
    return Counter({name: int(size) * (1024 if unit else 1) for name, size, unit in rows})


def _size(path: Path, default: float = math.inf) -> float:
    return int(text) if (text := _read(path).strip()).isdigit() else default


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if os.access(path, os.R_OK) else ""
