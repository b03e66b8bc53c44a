"""The community detection sets of Chen, Li and Bruna 2019."""

import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from mpkernels._arguments import at_least, check_choice, checked_chance
from mpkernels._conversion.batching import batch
from mpkernels._conversion.construct import graph
from mpkernels._conversion.importing import from_scipy
from mpkernels._errors import DGLError
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import integers, read_pickle
from mpkernels.data._base import Transform
from mpkernels.data._dataset import MultiGraphDataset
from mpkernels.data._files import dgl_url
from mpkernels.data._text import cells_of, each_line


class CoraBinary(MultiGraphDataset):
    """Parts of Cora with two topics. An item is a graph, its incidence matrix and its labels.

    The arguments are those of `CoraGraphDataset`.
    """

    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        url = dgl_url("cora_binary.zip")
        super().__init__("cora_binary", url, raw_dir, force_reload, verbose, transform)

    @staticmethod
    def collate_fn(cur: Sequence[Any]) -> tuple[Any, ...]:
        """Several items as one."""
        graphs, matrices, labels = zip(*cur, strict=True)
        return batch(graphs), scipy.sparse.block_diag(matrices), np.concatenate(labels)

    def _read(self, path: Path) -> None:
        edges = _sections(path / "graphs.txt", lambda line: list(map(int, cells_of(line, 2, " "))))
        graphs = [graph(tuple(integers(pairs.T))) for pairs in edges]
        self._set_members(graphs, _sections(path / "labels.txt", int))
        self.pmpds = read_pickle(path / "pmpds.pkl")
        if len(self.pmpds) != len(graphs):
            raise ValueError(f"there are {len(graphs)} graphs, but {len(self.pmpds)} matrices")

    def _item(self, g: Any, idx: Any) -> Any:
        return g, self.pmpds[idx], self.labels[idx]


def _sections(path: Path, parse: Callable[[str], Any]) -> list[np.ndarray]:
    """The rows under each line that starts with "graph"."""
    sections: list[list[Any]] = [[]]
    with each_line(path) as lines:
        for line in lines:
            if line.startswith("graph"):
                sections.append([])
            else:
                sections[-1].append(parse(line))
    return [np.array(rows) for rows in sections if rows]


def sample_sbm(n_blocks: int, block_size: int, p: float, q: float, rng: Any = None) -> Any:
    """A symmetric SciPy matrix from the stochastic block model, with `n` nodes in all.

    An edge has the chance `p / n` within a block and `q / n` between two. `rng` is a NumPy
    generator, and by default the draw follows `numpy.random.seed`.
    """
    n = at_least(1, n_blocks, "n_blocks") * at_least(1, block_size, "block_size")
    within, between = checked_chance(p / n, "p / n"), checked_chance(q / n, "q / n")

    def block(i: int, j: int) -> Any:
        density, size = within if i == j else between, block_size
        return scipy.sparse.random(size, size, density, random_state=rng, data_rvs=np.ones)

    blocks = [[None if j < i else block(i, j) for j in range(n_blocks)] for i in range(n_blocks)]
    upper = scipy.sparse.triu(scipy.sparse.bmat(blocks))
    return upper + scipy.sparse.triu(upper, 1).T


class SBMMixtureDataset(MultiGraphDataset):
    """Random graphs of `n_communities` equal blocks, from `sample_sbm`.

    An item is a graph, its line graph, the degrees in each, and the sources of its edges. `pq`
    lists each graph's `p` and `q`. By default they are drawn so that `p + q` is `k * avg_deg`.
    """

    def __init__(
        self,
        n_graphs: int,
        n_nodes: int,
        n_communities: int,
        k: float = 2,
        avg_deg: float = 3,
        pq: str | Sequence[tuple[float, float]] = "Appendix_C",
        rng: Any = None,
    ) -> None:
        if at_least(1, n_nodes, "n_nodes") % at_least(1, n_communities, "n_communities"):
            raise DGLError(f"{n_nodes} nodes do not divide into {n_communities} equal communities")
        if isinstance(pq, str):
            check_choice("pq", pq, ("Appendix_C",))
            pq = [_draw_pq(k, avg_deg, rng) for _ in range(at_least(0, n_graphs, "n_graphs"))]
        if len(pq) != n_graphs:
            raise DGLError(f"pq must hold a pair for each of {n_graphs} graphs, but has {len(pq)}")
        self._n_nodes, self._n_communities, self._pq, self._rng = n_nodes, n_communities, pq, rng
        super().__init__("sbmmixture", None)

    def process(self) -> None:
        shape = self._n_communities, self._n_nodes // self._n_communities
        self.graphs = [from_scipy(sample_sbm(*shape, p, q, self._rng)) for p, q in self._pq]
        self._line_graphs = [g.line_graph(backtracking=False) for g in self.graphs]

    def collate_fn(self, x: Sequence[Any]) -> tuple[Any, ...]:
        """Several items as one, with arrays in place of tensors."""
        graphs, lines, degrees, line_degrees, sources = zip(*x, strict=True)
        shifted = [ids + i * self._n_nodes for i, ids in enumerate(sources)]
        return batch(graphs), batch(lines), *map(np.concatenate, (degrees, line_degrees, shifted))

    def _item(self, g: Any, idx: Any) -> Any:
        line = self._line_graphs[idx]
        return g, line, g.in_degrees().float(), line.in_degrees().float(), g.edges()[0]


def _draw_pq(k: float, degree: float, rng: Any) -> tuple[float, float]:
    small = (rng or np.random).uniform(0, degree - math.sqrt(degree))
    pair = k * degree - small, small
    return pair if (rng or random).random() < 0.5 else pair[::-1]
