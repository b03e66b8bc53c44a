"""Building, searching and saving graphs, beside DGL: ``python -m benchmarks.structure [WORD]``."""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch

import mpkernels
from benchmarks import contenders
from benchmarks.graphs import molecule

ROUNDS, ROUND_SECONDS = 5, 0.01

Case = tuple[str, Callable[[], object]]


def both_ways(lib: ModuleType, nodes: int, kind: str = "random") -> Any:
    """A connected random graph with about 8 edges at each node, or a graph of another kind."""
    rng = np.random.default_rng(0)
    if kind == "molecule":
        edges = molecule(nodes, rng)
        src, dst = edges.src, edges.dst
    elif kind == "mesh":
        src, dst = mpkernels.knn_graph(torch.from_numpy(rng.random((nodes, 2))), 8).edges()
    elif kind == "tree":
        src, dst = torch.arange(1, nodes), torch.arange(nodes - 1) // 2
    elif kind == "wheel":
        rim = torch.arange(1, nodes)
        src, dst = rim.repeat(2), torch.cat([rim.roll(1), torch.zeros_like(rim)])
    else:
        src = torch.arange(nodes).repeat(4)
        dst = torch.from_numpy(rng.integers(nodes, size=4 * nodes))
    return lib.to_bidirected(lib.graph((src, dst), num_nodes=nodes))


def point_clouds(lib: ModuleType) -> Iterator[Case]:
    for count in 10, 30, 100, 300:
        x = torch.from_numpy(np.random.default_rng(0).random((count, 3), np.float32))
        radius = (3 / count) ** (1 / 3)
        yield f"knn_graph, {count} points", partial(lib.knn_graph, x, 8)
        yield f"knn_graph by bruteforce, {count} points", partial(lib.knn_graph, x, 8, "bruteforce")
        yield f"radius_graph, {count} points", partial(lib.radius_graph, x, radius)
        with_lengths = partial(lib.radius_graph, x, radius, get_distances=True)
        yield f"radius_graph with distances, {count} points", with_lengths
        with_gradient = partial(lib.radius_graph, x.clone().requires_grad_(), radius)
        with_gradient = partial(with_gradient, get_distances=True)
        yield f"radius_graph with a gradient, {count} points", with_gradient
        ends = lib.radius_graph(x, radius).edges()
        yield (
            f"line_graph of a new graph, {count} nodes",
            lambda ends=ends: lib.graph(ends).line_graph(shared=True),
        )


def searches(lib: ModuleType) -> Iterator[Case]:
    for count in 30, 1000, 50_000:
        g = both_ways(lib, count)
        src, dst = g.edges()
        acyclic = lib.graph((src[src < dst], dst[src < dst]))
        for name in "bfs_nodes_generator", "bfs_edges_generator", "dfs_edges_generator":
            yield f"{name}, {count:,} nodes", partial(getattr(lib, name), g, 0)
        topological = partial(lib.topological_nodes_generator, acyclic)
        yield f"topological_nodes_generator, {count:,} nodes", topological
        yield f"shortest_dist from a root, {count:,} nodes", partial(lib.shortest_dist, g, 0)
    for count in 30, 200:
        g = both_ways(lib, count, "molecule")
        yield f"shortest_dist, {count} nodes", partial(lib.shortest_dist, g)
        yield f"shortest_dist with paths, {count} nodes", partial(lib.shortest_dist, g, None, True)
        labels = partial(lib.double_radius_node_labeling, g, 0, 1)
        yield f"double_radius_node_labeling, {count} nodes", labels


def spectra(lib: ModuleType) -> Iterator[Case]:
    for kind in "molecule", "random", "mesh", "tree", "wheel":
        for count in (30, 100) if kind == "molecule" else (200, 500, 2000, 10_000):
            g = both_ways(lib, count, kind)
            yield f"lap_pe, {kind}, {count:,} nodes", partial(lib.lap_pe, g, 8)
    for count in 30, 300:
        g = both_ways(lib, count)
        yield f"svd_pe, {count} nodes", partial(lib.svd_pe, g, 8)
        yield f"khop_adj, {count} nodes", partial(lib.khop_adj, g, 3)
        yield f"laplacian_lambda_max, {count} nodes", partial(lib.laplacian_lambda_max, g)


def weighted(lib: ModuleType) -> Iterator[Case]:
    for count in 30, 1000:
        g = both_ways(lib, count)
        g.edata["w"] = torch.full((g.num_edges(),), 0.1)
        yield f"adj_product_graph, {count:,} nodes", partial(lib.adj_product_graph, g, g, "w")
        yield f"adj_sum_graph, {count:,} nodes", partial(lib.adj_sum_graph, [g, g], "w")
        yield f"merge, {count:,} nodes", partial(lib.merge, [g, g])
        for transform in lib.PPR(), lib.HeatKernel(), lib.GDC([0.5, 0.3, 0.2]):
            yield f"{type(transform).__name__}, {count:,} nodes", partial(transform, g)
        yield f"GCNNorm, {count:,} nodes", lambda g=g: lib.GCNNorm()(g.clone())


def saving(lib: ModuleType) -> Iterator[Case]:
    graphs = [lib.rand_graph(30, 64) for _ in range(1000)]
    with tempfile.TemporaryDirectory() as folder:
        save = partial(lib.save_graphs, f"{folder}/graphs.bin", graphs)
        yield "save_graphs, 1,000 small graphs", save
        for g in graphs:
            g.ndata["h"], g.edata["w"] = torch.randn(30, 16), torch.randn(64, 4)
        yield "save_graphs, 1,000 small graphs with fields", save


def least_seconds(calls: list[Callable[[], object]]) -> list[float]:
    """The least CPU time of each call. They take turns, to share the noise."""

    def mean(call: Callable[[], object]) -> float:
        start, count = time.process_time(), 0
        while (spent := time.process_time() - start) < ROUND_SECONDS:
            call()
            count += 1
        return spent / count

    rounds = [[mean(call) for call in calls] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main(words: list[str]) -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    dgl = contenders.load("dgl")
    print("| Call | Ours, µs | DGL, µs | Ratio |\n|---|--:|--:|--:|")
    for cases in point_clouds, searches, spectra, weighted, saving:
        for (title, ours), (_, theirs) in zip(cases(mpkernels), cases(dgl), strict=True):
            if not words or any(word in title for word in words):
                us, them = least_seconds([ours, theirs])
                print(f"| {title} | {1e6 * us:,.0f} | {1e6 * them:,.0f} | {us / them:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
