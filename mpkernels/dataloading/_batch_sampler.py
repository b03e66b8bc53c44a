"""Which of a loader's indices each minibatch of an epoch takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed
from torch.utils.data import BatchSampler, DistributedSampler

from mpkernels._errors import DGLError
from mpkernels._random import next_key


class Ranks(NamedTuple):
    """This process among those that share an epoch, and the seed that they all shuffle by."""

    rank: int
    size: int
    seed: int


def require_process_group() -> None:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        raise DGLError("use_ddp needs torch.distributed.init_process_group to come first")


class IndexSampler(DistributedSampler[int]):
    """This rank's positions among the indices. Lightning would replace any other class.

    Accelerate sets ``generator`` when it deals out the minibatches itself, and then gets them all.
    """

    def __init__(
        self, dataset: Any, shuffle: bool, drop_last: bool, ranks: Any, generator: Any
    ) -> None:
        rank, size, seed = ranks or (0, 1, 0)
        super().__init__(dataset, size, rank, shuffle, seed, drop_last)
        self.total, self.use_ddp = len(dataset), bool(ranks)
        self.generator = None if ranks else generator

    def __len__(self) -> int:
        return self.num_samples if self.generator is None else self.total

    def __iter__(self) -> Iterator[int]:
        return iter(self.next_epoch().tolist())

    def next_epoch(self) -> np.ndarray:
        if not self.shuffle:
            order = np.arange(self.total)
        elif self.generator is not None:
            order = torch.randperm(self.total, generator=self.generator, device="cpu").numpy()
        else:
            keys = [self.seed % 2**64, self.epoch % 2**64] if self.use_ddp else [next_key()]
            order = np.random.default_rng(keys).permutation(self.total)
        self.epoch += 1
        if self.generator is not None:
            return order
        return np.resize(order, self.total_size)[self.rank :: self.num_replicas]  # cut, or padded


@dataclass
class Positions(Sequence[int]):
    """A minibatch's positions, with the keys of its random numbers: any worker draws the same."""

    array: np.ndarray  # A list would cost a tenth of a small minibatch.
    keys: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return self.array[index].tolist()

    def __add__(self, more: Sequence[int]) -> list[int]:
        """Accelerate fills up an epoch's last minibatch."""
        return [*self, *more]


class KeyedBatchSampler(BatchSampler):
    sampler: IndexSampler

    def __iter__(self) -> Iterator[Any]:
        key, order, size = next_key(), self.sampler.next_epoch(), self.batch_size
        for step in range(len(self)):
            yield Positions(order[step * size : (step + 1) * size], (key, step))
