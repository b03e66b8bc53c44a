"""Which indices each step of an epoch takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed
from torch import Tensor

from mpkernels._adjacency.ids import as_integers
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._limits import check_room
from mpkernels._random import next_key
from mpkernels._tensors import check_values


class Step(NamedTuple):
    """All that a minibatch follows from, whichever process makes it."""

    keys: tuple[int, int]
    places: np.ndarray


class Indices:
    """A loader's indices. If they are by type, they stand one type after another."""

    def __init__(self, g: DGLGraph, indices: Any) -> None:
        self._typed = isinstance(indices, Mapping)
        by_type = indices if self._typed else {None: indices}
        self._parts = {key: _private_copy(g, ids) for key, ids in by_type.items()}

    def __len__(self) -> int:
        return sum(map(len, self._parts.values()))

    def at(self, places: np.ndarray) -> Any:
        if not self._typed:
            return self._parts[None][torch.from_numpy(places)]
        chosen, start = {}, 0
        for key, ids in self._parts.items():
            own = places[(start <= places) & (places < start + len(ids))] - start
            if len(own):
                chosen[key] = ids[torch.from_numpy(own)]
            start += len(ids)
        return chosen


def _private_copy(g: DGLGraph, ids: Any) -> Tensor:
    if isinstance(ids, Tensor) and ids.dim() > 1:  # rows, for a sampler that knows what they mean
        check_values(ids, "indices")
        check_room(ids.nbytes, "a copy of indices", ids.device)
        return as_integers(ids.flatten(), "indices").view(ids.shape).to(g.device, copy=True)
    wide = as_integers(ids, "indices").to(g.device)
    narrow = wide.to(g.idtype, copy=True)
    return narrow if narrow.equal(wide) else wide.clone()  # An id out of range must not wrap.


class Ranks(NamedTuple):
    """This process among those that share an epoch, and the seed that they all shuffle by."""

    rank: int
    size: int
    seed: int


def require_process_group() -> None:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        raise DGLError("use_ddp needs torch.distributed.init_process_group to come first")


@dataclass
class Steps:
    """Each pass over it is an epoch, with new random numbers."""

    total: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    ranks: Ranks | None
    generator: torch.Generator | None
    epoch: int = 0

    def __len__(self) -> int:
        return self._divided(self._share(), self.batch_size)

    def __iter__(self) -> Iterator[Step]:
        key, order = next_key(), self._order()
        self.epoch += 1
        if self.ranks is not None:
            rank, size, _ = self.ranks
            order = np.resize(order, self._share() * size)[rank::size]  # cut short, or repeated
        for step in range(len(self)):
            start = step * self.batch_size
            yield Step((key, step), order[start : start + self.batch_size])

    def _divided(self, items: int, size: int) -> int:
        return items // size if self.drop_last else -(-items // size)

    def _share(self) -> int:
        return self._divided(self.total, self.ranks.size if self.ranks else 1)

    def _order(self) -> np.ndarray:
        if not self.shuffle:
            return np.arange(self.total)
        if self.ranks is None and self.generator is not None:
            return torch.randperm(self.total, generator=self.generator, device="cpu").numpy()
        keys = [self.ranks.seed % 2**64, self.epoch % 2**64] if self.ranks else [next_key()]
        return np.random.default_rng(keys).permutation(self.total)
