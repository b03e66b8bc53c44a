"""Splitting a data set into subsets, and a graph's nodes by masks."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._arguments import check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError

MASKS = ("train_mask", "val_mask", "test_mask")
_SHIFT_MASKS = "in_train_mask", "in_valid_mask", "in_test_mask", "out_valid_mask", "out_test_mask"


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
    fractions = checked_fractions([0.8, 0.1, 0.1] if frac_list is None else frac_list, "frac_list")
    size = len(dataset)
    order = np.random.RandomState(random_state).permutation(size) if shuffle else np.arange(size)
    return [Subset(dataset, indices) for indices in cut(order, fractions)]


def checked_fractions(values: Any, what: str, count: int | None = None) -> np.ndarray:
    fractions = np.asarray(values)
    are_numbers = fractions.ndim == 1 and fractions.dtype.kind in "iuf"
    if not are_numbers or (fractions < 0).any() or not np.isclose(fractions.sum(), 1):
        raise DGLError(f"{what} must be fractions that add up to 1, but got {values}")
    if count not in (None, len(fractions)):
        raise DGLError(f"{what} must be {count} fractions, but got {values}")
    return fractions


def checked_ratio(ratio: Any, what: str) -> np.ndarray:
    """Three fractions. As in DGL they may add up to less than 1, and the last takes the rest."""
    parts = np.asarray(ratio)
    are_three = parts.shape == (3,) and parts.dtype.kind in "iuf"
    if not (are_three and (parts >= 0).all() and parts.sum() <= 1 + 1e-5):
        raise DGLError(f"{what} must be 3 fractions that add up to at most 1, but got {ratio}")
    return parts


def cut(order: np.ndarray, fractions: np.ndarray) -> list[np.ndarray]:
    return np.split(order, (len(order) * fractions[:-1]).astype(int).cumsum())


def idx2mask(idx: Any, len: int) -> np.ndarray:
    """An array of `len` floats, which are 1 at `idx` and 0 elsewhere."""
    mask = np.zeros(len)
    mask[idx] = 1
    return mask


def generate_mask_tensor(mask: np.ndarray) -> Tensor:
    """An array as a bool tensor, which is true where the array is not 0."""
    return torch.from_numpy(np.array(mask, bool, order="C"))


def masks_of(parts: Iterable[Any], size: int, names: Sequence[str] = MASKS) -> dict[str, Tensor]:
    """A mask for each list of ids."""
    masks = {}
    for name, part in zip(names, parts, strict=True):
        ids = np.asarray(part, np.int64)
        if len(stray := ids[(ids < 0) | (ids >= size)]):
            raise DGLError(f"the ids of {name} hold {stray[0]}, outside 0 to {size - 1}")
        masks[name] = generate_mask_tensor(idx2mask(ids, size))
    return masks


def add_nodepred_split(dataset: Any, ratio: Sequence[float], ntype: str | None = None) -> None:
    """Gives each graph's nodes a `train_mask`, a `val_mask` and a `test_mask`, in place.

    `ratio` holds the three fractions. The draw follows `numpy.random.seed`.
    """
    fractions = checked_ratio(ratio, "ratio")
    for i in range(len(dataset)):
        split_nodes(dataset[i], fractions, ntype, np.random)


def split_nodes(g: DGLGraph, fractions: np.ndarray, ntype: str | None, random: Any) -> None:
    fields, size = g.nodes[ntype].data, g.num_nodes(ntype)
    masks = masks_of(cut(random.permutation(size), fractions), size)
    fields.update({name: mask.to(g.device) for name, mask in masks.items()})


def mask_nodes_by_property(
    property_values: Any, part_ratios: Sequence[float], random_seed: int | None = None
) -> dict[str, Tensor]:
    """Five masks with a shift of distribution between them (Bazhenov et al. 2023).

    The nodes with the lowest values go at random to `in_train_mask`, `in_valid_mask` and
    `in_test_mask`, the next to `out_valid_mask`, and the highest to `out_test_mask`.
    `part_ratios` holds the five fractions, and `random_seed` gives the split that it gives in DGL.
    """
    values, random = np.asarray(property_values), np.random.RandomState(random_seed)
    fractions = checked_fractions(part_ratios, "part_ratios", 5)
    ends = (len(values) * fractions[:-1]).round().astype(int).cumsum()
    shuffled = random.permutation(len(values))  # breaks ties
    order = shuffled[values[shuffled].argsort()]
    random.shuffle(order[: ends[2]])
    return masks_of(np.split(order, ends), len(values), _SHIFT_MASKS)


def add_node_property_split(
    dataset: Any,
    part_ratios: Sequence[float],
    property_name: str,
    ascending: bool = True,
    random_seed: int | None = None,
) -> None:
    """Gives each graph's nodes the masks of `mask_nodes_by_property`, in place.

    The property is "popularity" (PageRank), "locality" (PageRank from the most popular node) or
    "density" (the clustering coefficient). With `ascending`, the nodes that have least of it are
    out of distribution.
    """
    import networkx as nx

    check_choice("property_name", property_name, ("popularity", "locality", "density"))
    for i in range(len(dataset)):
        simple = nx.Graph((g := dataset[i]).cpu().to_networkx())
        scores = nx.clustering(simple) if property_name == "density" else nx.pagerank(simple)
        if property_name == "locality":
            scores = nx.pagerank(simple, personalization={max(scores, key=scores.get): 1})
        values = np.array(list(scores.values())) * (-1 if ascending else 1)
        masks = mask_nodes_by_property(values, part_ratios, random_seed)
        g.ndata.update({name: mask.to(g.device) for name, mask in masks.items()})
