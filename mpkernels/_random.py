"""The library's own random numbers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch.distributed

from mpkernels._arguments import as_integer
from mpkernels._limits import check_room, check_room_for_ids

_seeds = _child_seeds = np.random.SeedSequence()
_generator = np.random.default_rng(_seeds)
_local: ContextVar[np.random.Generator | None] = ContextVar("stream", default=None)


def _start(seeds: np.random.SeedSequence) -> None:
    global _seeds, _generator
    _seeds, _generator = seeds, np.random.default_rng(seeds)


def _split_off_stream() -> None:
    global _child_seeds
    _child_seeds = _seeds.spawn(1)[0]  # the parent's own numbers stay as they were


def _adopt_stream() -> None:
    _start(_child_seeds)


# Or every forked loader worker would draw the same numbers, in every epoch.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_split_off_stream, after_in_child=_adopt_stream)


def seed(val: int) -> None:
    """Fixes the random numbers of sampling and random graphs. torch and NumPy have their own."""
    _start(np.random.SeedSequence(as_integer(val, "the seed") % 2**64))


def generator() -> np.random.Generator:
    return _local.get() or _generator


def draw_below(limit: int, count: int, source: np.random.Generator, replace: bool) -> np.ndarray:
    """``count`` even draws below ``limit``, if there is memory to make pairs of nodes of them."""
    check_room_for_ids(count, what := f"{count} random pairs of nodes")
    if not replace and count > limit // 50:  # NumPy then lists them all.
        check_room(limit * torch.int64.itemsize, what)
    return source.choice(limit, count, replace=replace)


@contextmanager
def stream(*keys: int) -> Iterator[None]:
    """Inside the ``with`` block, this thread's random numbers follow from ``keys`` alone."""
    token = _local.set(np.random.default_rng(keys))
    try:
        yield
    finally:
        _local.reset(token)


def next_key() -> int:
    """A fresh 64-bit key for one sampling call. Ranks that share a seed still get their own."""
    joined = torch.distributed.is_available() and torch.distributed.is_initialized()
    return generator().bit_generator.random_raw() ^ (torch.distributed.get_rank() if joined else 0)
