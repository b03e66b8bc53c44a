"""How large things may be, and the checks that come before work whose size a caller chooses."""

import math
import os
from collections import Counter
from functools import cache
from pathlib import Path, PurePosixPath

import torch

from mpkernels._errors import DGLError

MAX_COUNT = 2**31 - 1
"""The most nodes or edges in one relation, since the kernels read 32-bit ids."""

_UNCHECKED_BYTES = 2**28
"""Beside filling more than this, asking the system costs nothing."""

_WORK_BYTES = 8 * torch.int64.itemsize
"""What work on a graph's structure may hold for each id: eight int64 arrays at once."""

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
    system, room = _sizes(_PROC / "meminfo"), _group_limit()
    if "MemAvailable" not in system:
        return 2**47
    if room < system["MemTotal"]:
        room -= _sizes(_PROC / "self/status")["RssAnon"]
        if room < enough:  # The system takes lazy pages back by itself, but is slow to count them.
            room += _sizes(_PROC / "self/smaps_rollup")["LazyFree"]
    return max(min(system["MemAvailable"], room), 0) + system["SwapFree"]


def _sizes(path: Path) -> dict[str, int]:
    """A file of lines such as ``MemTotal: 8 kB``. Sandboxes leave some of them out."""
    lines = path.read_text().splitlines() if path.exists() else ()
    rows = [line.split() for line in lines if line.endswith(" kB")]
    return Counter({row[0].rstrip(":"): int(row[1]) * 1024 for row in rows})


@cache
def _group_limit() -> float:
    """The least limit of the control groups above this process: a container's or a job's."""
    listing, files = _PROC / "self/cgroup", []
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in ("", "memory"):  # versions 2 and 1
            name = "memory.limit_in_bytes" if controller else "memory.max"
            group = PurePosixPath(path.lstrip("/"))
            files += [_CGROUPS / controller / folder / name for folder in (group, *group.parents)]
    limits = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return min((int(limit) for limit in limits if limit.isdigit()), default=math.inf)
