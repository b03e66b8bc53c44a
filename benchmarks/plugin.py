"""DGL's own GATConv trains on tolokers, with the plugin off and on.

``python -m benchmarks.plugin`` needs ``MPKERNELS_DATA``, and fails if the two runs part ways.
"""

import argparse
import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.agreement import check_agreement
from benchmarks.contenders import load
from benchmarks.contenders.dgl_api import build_graph
from benchmarks.graphs import GRAPHS
from benchmarks.timing import Schedule, Trial
from mpkernels import plugin

FEATURES, CLASSES = 10, 2


class Training:
    """Two layers and their optimiser, on the kernels that ``switch`` chooses."""

    def __init__(self, layers: nn.ModuleList, graph: Any, switch: Callable[[], None]) -> None:
        self.layers, self.graph, self.switch = copy.deepcopy(layers), graph, switch
        self.optimizer = torch.optim.SGD(self.layers.parameters(), lr=0.1)

    def step(self, features: Tensor, labels: Tensor) -> list[Tensor]:
        self.switch()
        first, second = self.layers
        hidden = nn.functional.elu(first(self.graph, features).flatten(1))
        logits = second(self.graph, hidden).mean(1)
        self.optimizer.zero_grad()
        nn.functional.cross_entropy(logits, labels).backward()
        self.optimizer.step()
        gradients = torch.cat([weight.grad.flatten() for weight in self.layers.parameters()])
        return [logits.detach(), gradients]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plugin", description=__doc__)
    parser.add_argument("--graph", choices=GRAPHS, default="tolokers")
    parser.add_argument("--heads", type=int, default=4)
    parser.add_argument("--width", type=int, default=16, help="of a head")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args(arguments)

    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    dgl, edges = load("dgl"), GRAPHS[options.graph]()
    graph = dgl.add_self_loop(build_graph(dgl, edges))
    graph.create_formats_()
    data = torch.randn(edges.num_nodes, FEATURES), torch.randint(CLASSES, (edges.num_nodes,))
    heads, width = options.heads, options.width
    layers = nn.ModuleList(
        [dgl.nn.GATConv(FEATURES, width, heads), dgl.nn.GATConv(heads * width, CLASSES, 1)]
    )
    off, on = Training(layers, graph, plugin.disable), Training(layers, graph, plugin.enable)

    check_agreement("the first step", on.step(*data), off.step(*data))
    trials = {"off": Trial.of(off.step, *data), "on": Trial.of(on.step, *data)}
    seconds = Schedule(repeats=options.repeats).race(trials)
    check_agreement("the last step", on.step(*data), off.step(*data))
    plugin.disable()
    print(f"DGL {dgl.__version__}, {options.threads} threads, {options.graph}: {edges.describe()}")
    print(f"A step of two GATConv layers ({heads} heads of {width}, then 1 of {CLASSES}):")
    print(f"plugin off {seconds['off'] * 1e3:.0f} ms, on {seconds['on'] * 1e3:.0f} ms")
    print(f"{seconds['off'] / seconds['on']:.1f} times as fast, with the same results")


if __name__ == "__main__":
    main()
