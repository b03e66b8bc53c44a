"""The graphs that are timed. None has parallel edges, which a sparse matrix cannot hold."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Edges:
    """A graph in no library's format."""

    src: Tensor
    dst: Tensor
    num_nodes: int

    def __len__(self) -> int:
        return len(self.src)

    @cached_property
    def by_destination(self) -> Edges:
        """The same graph with its edges renumbered in CSR order."""
        order = (self.dst * self.num_nodes + self.src).argsort()
        return Edges(self.src[order], self.dst[order], self.num_nodes)

    def to(self, device: torch.device) -> Edges:
        return Edges(self.src.to(device), self.dst.to(device), self.num_nodes)

    def describe(self) -> str:
        degree = int(self.dst.bincount().max())
        return f"{self.num_nodes:,} nodes, {len(self):,} edges, largest in-degree {degree:,}"

    def offsets(self, ids: Tensor) -> Tensor:
        """Where each node's row starts, once the edges are sorted by ``ids``."""
        return torch.nn.functional.pad(ids.bincount(minlength=self.num_nodes).cumsum(0), (1, 0))


def tolokers() -> Edges:
    """A dense social graph whose features fit the cache, with each edge both ways."""
    with np.load(_data_file("tolokers/tolokers.npz")) as file:
        u, v = torch.from_numpy(file["edges"]).long().T
        return Edges(torch.cat([u, v]), torch.cat([v, u]), len(file["node_labels"]))


def cnr_2000_ordered() -> Edges:
    """A web crawl as it is published, in which neighbours have nearby ids."""
    import scipy.sparse  # The generated graphs do without it.

    links = scipy.sparse.load_npz(_data_file("cnr-2000/csr.npz")).tocoo()
    src, dst = (torch.from_numpy(ids).long() for ids in (links.row, links.col))
    return Edges(src, dst, links.shape[0])


def cnr_2000() -> Edges:
    """The crawl with shuffled ids. That is the best case for our row reordering."""
    edges = cnr_2000_ordered()
    ids = torch.from_numpy(np.random.default_rng(0).permutation(edges.num_nodes))
    return Edges(ids[edges.src], ids[edges.dst], edges.num_nodes)


def skewed(num_nodes: int, num_edges: int) -> Edges:
    """Edges in random order, with in- and out-degrees that follow power laws."""
    rng = np.random.default_rng(0)
    popularity = np.arange(1, num_nodes + 1) ** -0.7
    popularity /= popularity.sum()
    src, dst = (rng.choice(rng.permutation(num_nodes), 2 * num_edges, p=popularity) for _ in "uv")
    _, first_seen = np.unique(src * num_nodes + dst, return_index=True)
    kept = np.sort(first_seen)[:num_edges]
    return Edges(torch.from_numpy(src[kept]), torch.from_numpy(dst[kept]), num_nodes)


def molecule(num_nodes: int, rng: np.random.Generator) -> Edges:
    """A branched chain with three rings, with each bond both ways."""
    atoms = np.arange(1, num_nodes)
    parents = np.maximum(atoms - rng.integers(1, 4, len(atoms)), 0)
    rings = rng.choice(num_nodes - 5, 3, replace=False)
    u, v = torch.from_numpy(np.r_[atoms, rings]), torch.from_numpy(np.r_[parents, rings + 5])
    return Edges(torch.cat([u, v]), torch.cat([v, u]), num_nodes)


def _data_file(name: str) -> Path:
    root = os.environ.get("MPKERNELS_DATA")
    if not root or not Path(root, name).is_file():
        raise FileNotFoundError(f"set MPKERNELS_DATA to a folder that holds {name}")
    return Path(root, name)


GRAPHS: dict[str, Callable[[], Edges]] = {
    "tolokers": tolokers,
    "cnr-2000": cnr_2000,
    "cnr-2000-ordered": cnr_2000_ordered,
    "skewed": lambda: skewed(170_000, 2_300_000),
    "tiny": lambda: skewed(300, 3_000),  # for trying the benchmark itself
}
