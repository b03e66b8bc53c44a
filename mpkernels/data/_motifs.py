"""The generated graphs with planted motifs of GNNExplainer (Ying et al. 2019)."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
import torch

from mpkernels._arguments import as_real, at_least
from mpkernels._conversion.construct import graph
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import floats, integers
from mpkernels.data._base import Transform
from mpkernels.data._dataset import SingleGraphDataset, reordered
from mpkernels.data._minigc import generator

_Edges = Sequence[tuple[int, int]]
_HOUSE = [(0, 1), (1, 2), (2, 3), (3, 0), (4, 0), (4, 1)], [1, 1, 2, 2, 3]


class _Planted(SingleGraphDataset):
    _cached = True  # so that one program can train on a graph, and another explain it
    num_motifs: int
    perturb_ratio: float
    seed: int | None

    def _start(self, name: str, options: tuple[Any, ...], **settings: Any) -> None:
        vars(self).update(settings)
        at_least(1, self.num_motifs, "num_motifs")
        if not as_real(self.perturb_ratio, "perturb_ratio") >= 0:
            raise DGLError(f"perturb_ratio must not be negative, but got {self.perturb_ratio}")
        raw_dir, force_reload, verbose, transform = options
        key = tuple(settings.values())
        super().__init__(name, None, raw_dir, force_reload, verbose, transform, key)

    def _plant(self, base: Any, motif: _Edges, roles: list[int], random: Any) -> DGLGraph:
        """Copies of a motif, attached at even steps along a NetworkX graph, and some noise."""
        edges, labels, step = list(base.edges), [0] * len(base), len(base) // self.num_motifs
        for i in range(self.num_motifs):
            first = len(labels)
            edges += [(first + u, first + v) for u, v in motif]
            edges += [(first + u, i * step + v) for u, v in self._ties(random)]
            labels += roles
        n, known = len(labels), set(edges)
        if (wanted := len(known) + int(len(edges) * self.perturb_ratio)) > n * (n - 1):
            raise DGLError(f"perturb_ratio asks for {wanted} edges, too many for {n} nodes")
        while len(known) < wanted:
            u, v = random.randint(0, n), random.randint(0, n)
            if u != v and (u, v) not in known:
                known.add((u, v))
                edges.append((u, v))
        g = graph(tuple(integers(np.transpose(edges))), num_nodes=n)
        g.ndata.update(label=integers(labels), feat=floats(np.ones((n, 1))))
        return reordered(g)

    def _ties(self, random: Any) -> _Edges:
        """The edges from a motif to the base, counted from its first node and from its anchor."""
        return [(0, 0)]


class _Houses(_Planted):
    num_base_nodes: int
    num_base_edges_per_node: int

    def _houses(self, base_seed: Any, random: Any) -> DGLGraph:
        import networkx as nx

        degree = at_least(1, self.num_base_edges_per_node, "num_base_edges_per_node")
        size = at_least(degree + 1, self.num_base_nodes, "num_base_nodes")
        return self._plant(nx.barabasi_albert_graph(size, degree, base_seed), *_HOUSE, random)


class BAShapeDataset(_Houses):
    """A Barabási-Albert graph with `num_motifs` houses of 5 nodes.

    `ndata["label"]` is 0 in the base, and 1, 2 or 3 in a house's middle, bottom or top. `feat` is
    1. Random edges add the fraction `perturb_ratio`, and `seed` gives the graph that it gives in
    DGL. The graph is cached for each setting, so only `force_reload` draws a new one.
    """

    num_classes = 4

    def __init__(
        self,
        num_base_nodes: int = 300,
        num_base_edges_per_node: int = 5,
        num_motifs: int = 80,
        perturb_ratio: float = 0.01,
        seed: int | None = None,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        self._start(
            "BA-SHAPES",
            (raw_dir, force_reload, verbose, transform),
            num_base_nodes=num_base_nodes,
            num_base_edges_per_node=num_base_edges_per_node,
            num_motifs=num_motifs,
            perturb_ratio=perturb_ratio,
            seed=seed,
        )

    def process(self) -> None:
        self._graph = self._houses(self.seed, generator(self.seed))


class BACommunityDataset(_Houses):
    """Two graphs of `BAShapeDataset`, joined by `num_inter_edges` random edges.

    The second has the classes 4 to 7. `feat` has 10 normal columns, of which 2 tell them apart.
    """

    num_classes = 8
    num_inter_edges: int

    def __init__(
        self,
        num_base_nodes: int = 300,
        num_base_edges_per_node: int = 4,
        num_motifs: int = 80,
        perturb_ratio: float = 0.01,
        num_inter_edges: int = 350,
        seed: int | None = None,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        self._start(
            "BA-COMMUNITY",
            (raw_dir, force_reload, verbose, transform),
            num_base_nodes=num_base_nodes,
            num_base_edges_per_node=num_base_edges_per_node,
            num_motifs=num_motifs,
            perturb_ratio=perturb_ratio,
            num_inter_edges=at_least(0, num_inter_edges, "num_inter_edges"),
            seed=seed,
        )

    def process(self) -> None:
        base_seed, random = None if self.seed is None else Random(self.seed), generator(self.seed)
        one, other = self._houses(base_seed, random), self._houses(base_seed, random)
        n = one.num_nodes()
        ties = [random.randint(low, low + n, self.num_inter_edges) for low in (0, n)]
        edges = [torch.stack(one.edges()), torch.stack(other.edges()) + n, integers(ties)]
        g = graph(tuple(torch.cat(edges, 1)), num_nodes=2 * n)
        g.ndata["label"] = torch.cat([one.ndata["label"], other.ndata["label"] + 4])
        covariance = np.diag([0.5] * 2 + [1] * 8)
        feat = [random.multivariate_normal([at] * 2 + [0] * 8, covariance, n) for at in (-1, 1)]
        g.ndata["feat"] = torch.from_numpy(np.concatenate(feat))
        self._graph = reordered(g)


class _Tree(_Planted):
    num_classes = 2
    tree_height: int

    def _grow(self, motif: _Edges, size: int) -> None:
        import networkx as nx

        tree = nx.balanced_tree(2, at_least(1, self.tree_height, "tree_height"))
        self._graph = self._plant(tree, motif, [1] * size, generator(self.seed))


class TreeCycleDataset(_Tree):
    """A binary tree with cycles, whose nodes have the label 1. It is as `BAShapeDataset`."""

    cycle_size: int

    def __init__(
        self,
        tree_height: int = 8,
        num_motifs: int = 60,
        cycle_size: int = 6,
        perturb_ratio: float = 0.01,
        seed: int | None = None,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        self._start(
            "TREE-CYCLES",
            (raw_dir, force_reload, verbose, transform),
            tree_height=tree_height,
            num_motifs=num_motifs,
            cycle_size=at_least(3, cycle_size, "cycle_size"),
            perturb_ratio=perturb_ratio,
            seed=seed,
        )

    def process(self) -> None:
        size = self.cycle_size
        self._grow([(i, (i + 1) % size) for i in range(size)], size)

    def _ties(self, random: Any) -> _Edges:
        if random.random() > 0.5:
            return [(0, 0), (random.randint(1, 4) % self.cycle_size, random.randint(1, 4))]
        return [(0, 0)]


class TreeGridDataset(_Tree):
    """A binary tree with square grids, whose nodes have the label 1. It is as `BAShapeDataset`."""

    grid_size: int

    def __init__(
        self,
        tree_height: int = 8,
        num_motifs: int = 80,
        grid_size: int = 3,
        perturb_ratio: float = 0.1,
        seed: int | None = None,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        self._start(
            "TREE-GRIDS",
            (raw_dir, force_reload, verbose, transform),
            tree_height=tree_height,
            num_motifs=num_motifs,
            grid_size=at_least(2, grid_size, "grid_size"),
            perturb_ratio=perturb_ratio,
            seed=seed,
        )

    def process(self) -> None:
        import networkx as nx

        grid = nx.convert_node_labels_to_integers(nx.grid_graph([self.grid_size] * 2))
        self._grow(list(grid.edges), len(grid))
