"""The library's random numbers: from ``seed`` if it was called, and otherwise from torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch.distributed
from torch.utils.data import get_worker_info

from mpkernels._arguments import as_integer
from mpkernels._limits import check_room, check_room_for_ids
from mpkernels._tracing import outside_transforms

_seeds = _child_seeds = np.random.SeedSequence(0)
_generator: np.random.Generator | None = None
_seeded_in: object = None  # the loader's worker that called ``seed``, if one did
_torch_seed_at_fork: int | None = None
_local: ContextVar[np.random.Generator | None] = ContextVar("stream", default=None)


def _before_fork() -> None:
    global _child_seeds
    _child_seeds = _seeds.spawn(1)[0]  # the parent's own numbers stay as they were


def _after_fork() -> None:
    global _seeds, _generator, _torch_seed_at_fork
    _seeds, _torch_seed_at_fork = _child_seeds, torch.initial_seed()
    _generator = _generator and np.random.default_rng(_seeds)


# Or every forked worker would draw the same numbers, in every epoch.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


def seed(val: int) -> None:
    """Fixes the random numbers of sampling and random graphs, which until then follow torch's."""
    global _seeds, _generator, _seeded_in
    _seeds = np.random.SeedSequence(as_integer(val, "the seed") % 2**64)
    _generator, _seeded_in = np.random.default_rng(_seeds), get_worker_info()


def generator() -> np.random.Generator:
    return _seeded() or np.random.default_rng(_from_torch())


def _seeded() -> np.random.Generator | None:
    # Each spawned worker reruns a script's top, with its seed. torch then seeds each differently.
    is_own = _seeds.spawn_key or _seeded_in is get_worker_info()
    return _local.get() or (_generator if is_own else None)


def _from_torch() -> int:
    with outside_transforms():
        key = int(torch.randint(2**63 - 1, (), generator=torch.default_generator, device="cpu"))
    # Forked processes start from one state of torch's, until something seeds them anew.
    is_inherited = torch.initial_seed() == _torch_seed_at_fork
    return key ^ int(_seeds.generate_state(1, np.uint64)[0]) if is_inherited else key


def draw_below(limit: int, count: int, source: np.random.Generator, replace: bool) -> np.ndarray:
    """``count`` even draws below ``limit``, if there is memory to make pairs of nodes of them."""
    check_room_for_ids(count, what := f"{count} random pairs of nodes")
    if not replace and count > limit // 50:  # NumPy then lists them all.
        check_room(limit * torch.int64.itemsize, what)
    return source.choice(limit, count, replace=replace)


@contextmanager
def stream(*keys: int) -> Iterator[None]:
    """Inside the ``with`` block, this thread's random numbers follow from ``keys`` alone."""
    before = _local.get()
    try:
        _local.set(np.random.default_rng(keys))  # in here, as a signal may arrive just after it
        yield
    finally:
        _local.set(before)


def next_key() -> int:
    """A fresh 64-bit key for one sampling call. Ranks that share a seed still get their own."""
    joined = torch.distributed.is_available() and torch.distributed.is_initialized()
    key = source.bit_generator.random_raw() if (source := _seeded()) else _from_torch()
    return key ^ (torch.distributed.get_rank() if joined else 0)
