"""Splitting a data set into subsets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mpkernels._errors import DGLError


class Subset:
    """The items of `dataset` at `indices`, in that order."""

    def __init__(self, dataset: Any, indices: Sequence[int] | np.ndarray) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, item: int) -> Any:
        """The item of `dataset` at `indices[item]`."""
        return self.dataset[self.indices[item]]

    def __len__(self) -> int:
        return len(self.indices)


def split_dataset(
    dataset: Any,
    frac_list: Sequence[float] | None = None,
    shuffle: bool = False,
    random_state: int | Sequence[int] | None = None,
) -> list[Subset]:
    """A `Subset` for each fraction. Sizes are rounded down, and the last takes what is left.

    Args:
        dataset: Anything with a length and items.
        frac_list: Fractions that add up to 1. By default 0.8, 0.1 and 0.1.
        shuffle: Whether to draw the items at random, or take them in order.
        random_state: A seed, which gives the split that it gives in DGL.
    """
    fractions = np.asarray([0.8, 0.1, 0.1] if frac_list is None else frac_list)
    are_numbers = fractions.ndim == 1 and fractions.dtype.kind in "iuf"
    if not are_numbers or (fractions < 0).any() or not np.isclose(fractions.sum(), 1):
        raise DGLError(f"frac_list must be fractions that add up to 1, but got {frac_list}")
    size = len(dataset)
    order = np.random.RandomState(random_state).permutation(size) if shuffle else np.arange(size)
    ends = (size * fractions[:-1]).astype(int).cumsum()
    return [Subset(dataset, indices) for indices in np.split(order, ends)]
