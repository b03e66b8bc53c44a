"""Saving and loading graph files, beside DGL: ``python -m benchmarks.files``."""

import gc
import tempfile
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch

import mpkernels
from benchmarks import contenders

SIZES = [(4000, 30, 64, 16), (1, 200_000, 2_000_000, 64)]  # graphs, nodes, edges, width
ROUNDS = 7


def make(library: ModuleType, nodes: int, edges: int, width: int) -> Any:
    g = library.graph(tuple(torch.randint(nodes, (2, edges))), num_nodes=nodes)
    g.ndata["h"], g.edata["w"] = torch.randn(nodes, width), torch.randn(edges, 4)
    return g


def best_of(calls: list[Callable[[], object]]) -> str:
    """The least CPU time of each call, in milliseconds. They take turns, to share the noise."""

    def once(call: Callable[[], object]) -> float:
        gc.collect()
        start = time.process_time()
        _kept = call()  # so that freeing it is not counted
        return time.process_time() - start

    rounds = [[once(call) for call in calls] for _ in range(ROUNDS)]
    return " | ".join(f"{1e3 * min(times):.0f}" for times in zip(*rounds, strict=True))


def main() -> None:
    torch.set_num_threads(1)
    libraries = [mpkernels, contenders.load("dgl")]
    print("| Graphs | Nodes | Edges | Stored as | Load | in DGL | Save | in DGL |")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/graphs.bin"
        for count, *size in SIZES:
            graphs = {lib: [make(lib, *size) for _ in range(count)] for lib in libraries}
            for form in ("coo", "csc"):
                saves = [partial(lib.save_graphs, path, graphs[lib], {}, form) for lib in libraries]
                save = best_of([*saves])
                load = best_of([partial(lib.load_graphs, path) for lib in libraries])
                print(f"| {count:,} | {size[0]:,} | {size[1]:,} | {form} | {load} | {save} |")


if __name__ == "__main__":
    main()
