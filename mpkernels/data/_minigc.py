"""A generated set of small graphs, classified by their shape."""

from typing import Any

import numpy as np

from mpkernels._arguments import at_least
from mpkernels._conversion.importing import from_networkx
from mpkernels.data._arrays import integers
from mpkernels.data._base import Transform
from mpkernels.data._dataset import MultiGraphDataset
from mpkernels.transforms import add_self_loop


def generator(seed: int | None) -> Any:
    """Draws what DGL draws after `numpy.random.seed(seed)`, but leaves the global state alone."""
    return np.random if seed is None else np.random.RandomState(seed)


class MiniGCDataset(MultiGraphDataset):
    """Cycles, stars, wheels, lollipops, hypercubes, grids, cliques and circular ladders.

    These are the classes 0 to 7, in equal numbers, and each node has a self-loop. A graph's size
    is drawn from `min_num_v` up to `max_num_v`, which is left out. `seed` gives the graphs that it
    gives in DGL. With `save_graph` they are cached.
    """

    num_classes = 8

    def __init__(
        self,
        num_graphs: int,
        min_num_v: int,
        max_num_v: int,
        seed: int | None = 0,
        save_graph: bool = True,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self.num_graphs = at_least(0, num_graphs, "num_graphs")
        self.min_num_v = at_least(4, min_num_v, "min_num_v")
        self.max_num_v = at_least(min_num_v + 1, max_num_v, "max_num_v")
        self.seed, self.save_graph, self._cached = seed, save_graph, save_graph
        key = num_graphs, min_num_v, max_num_v, seed
        super().__init__("minigc", None, None, force_reload, verbose, transform, key)

    def process(self) -> None:
        import networkx as nx

        random = generator(self.seed)

        def part_of(n: int) -> int:
            return random.randint(2, max(3, n // 2))

        shapes = [
            nx.cycle_graph,
            lambda n: nx.star_graph(n - 1),
            nx.wheel_graph,
            lambda n: nx.lollipop_graph(n - (tail := part_of(n)), tail),
            lambda n: nx.convert_node_labels_to_integers(nx.hypercube_graph(n.bit_length() - 1)),
            lambda n: nx.convert_node_labels_to_integers(nx.grid_graph([k := part_of(n), n // k])),
            nx.complete_graph,
            lambda n: nx.circular_ladder_graph(n // 2),
        ]
        each = self.num_graphs // len(shapes)
        labels = np.repeat(range(8), [each] * 7 + [self.num_graphs - 7 * each])
        drawn = (shapes[label](random.randint(self.min_num_v, self.max_num_v)) for label in labels)
        self._set_members([add_self_loop(from_networkx(g)) for g in drawn], integers(labels))
