"""Parts of a data set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mpkernels._errors import DGLError


class Subset:
    """The items of `dataset` at `indices`, in that order."""

    __module__ = "mpkernels.data.utils"  # the name that pickles hold

    def __init__(self, dataset: Any, indices: Sequence[int] | np.ndarray) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, item: int) -> Any:
        return self.dataset[self.indices[item]]

    def __len__(self) -> int:
        return len(self.indices)


def split_dataset(
    dataset: Any,
    frac_list: Sequence[float] | None = None,
    shuffle: bool = False,
    random_state: int | Sequence[int] | None = None,
) -> list[Subset]:
    """A subset for each fraction: by default 0.8 to train, 0.1 to validate and 0.1 to test.

    Sizes are rounded down, and the last subset takes what is left. A `random_state` gives the
    split that it gives in DGL.
    """
    fractions = np.asarray([0.8, 0.1, 0.1] if frac_list is None else frac_list)
    if (fractions < 0).any() or not np.isclose(fractions.sum(), 1):
        raise DGLError(f"frac_list must be fractions that add up to 1, but got {frac_list}")
    size = len(dataset)
    order = np.random.RandomState(random_state).permutation(size) if shuffle else np.arange(size)
    ends = (size * fractions[:-1]).astype(int).cumsum()
    return [Subset(dataset, indices) for indices in np.split(order, ends)]
