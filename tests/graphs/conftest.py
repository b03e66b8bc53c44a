import pytest
import torch

import mpkernels as mp
from tests.graphs import twins


@pytest.fixture
def g(device):
    """Parallel edges (2 and 5), a self-loop (3) and a node with no edges (3), in no order."""
    graph = mp.graph(([2, 0, 2, 1, 0, 2], [1, 2, 0, 1, 1, 0]), num_nodes=4)
    graph.ndata["h"] = torch.tensor([[1.0, 2], [10, 20], [100, 200], [1000, 2000]])
    graph.edata["w"] = torch.arange(1.0, 7)
    return graph.to(device)


@pytest.fixture
def members(device):
    """Makes random graphs of the given (nodes, edges), with float64 fields ``h`` and ``w``."""

    def member(num_nodes, num_edges):
        src, dst = torch.randint(max(num_nodes, 1), (2, num_edges))
        graph = mp.graph((src, dst), num_nodes=num_nodes)
        graph.ndata["h"] = torch.randn(num_nodes, 3, dtype=torch.float64)
        graph.edata["w"] = torch.randn(num_edges, 3, dtype=torch.float64)
        return graph.to(device)

    return lambda *sizes: [member(*size) for size in sizes]


@pytest.fixture
def assert_same_graph():
    return twins.assert_same_graph
