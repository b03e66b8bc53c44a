"""``send_and_recv``, ``pull`` and ``push`` along all the edges, which cost what update_all does."""

from unittest import mock

import pytest
import torch

import mpkernels as mp
from mpkernels import function as fn
from mpkernels._backends import cpu
from tests.graphs.test_message_passing import MESSAGES, REDUCERS

SPELLINGS = {
    "pairs": lambda g: (g.send_and_recv, g.edges()),
    "ids": lambda g: (g.send_and_recv, g.edges("eid")),
    "push": lambda g: (g.push, g.nodes()),
    "pull": lambda g: (g.pull, g.nodes()),
    "pull_receivers": lambda g: (g.pull, g.nodes()[:3]),
}


def triangle_and(lonely, device="cpu"):
    g = mp.graph(([0, 1, 2, 0], [1, 2, 0, 2]), num_nodes=3 + lonely, device=device)
    g.ndata["h"] = torch.arange(1.0, 4 + lonely, device=device)[:, None].requires_grad_()
    g.ndata["out"] = -g.ndata["h"].detach()
    g.edata["w"] = torch.tensor([[1.0], [10], [100], [1000]], device=device)
    return g


@MESSAGES
@REDUCERS
@pytest.mark.parametrize("lonely", [0, 1])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_only_the_nodes_that_take_part_change(device, spelling, lonely, message, reduce):
    g = triangle_and(lonely, device)
    method, which = SPELLINGS[spelling](g)
    method(which, message, reduce)
    g.ndata["out"].sum().backward()
    others = [0 if spelling == "pull" else -4] * lonely
    assert g.ndata["out"].flatten().tolist() == [300, 1, 1020, *others]
    assert g.ndata["h"].grad.flatten().tolist() == [1001, 10, 100] + [0] * lonely


@pytest.mark.parametrize("lonely", [0, 1])
@pytest.mark.parametrize("spelling", ["pairs", "ids", "push", "pull"])
def test_a_second_call_searches_and_sorts_nothing(spelling, lonely):
    method, which = SPELLINGS[spelling](triangle_and(lonely))
    method(which, fn.copy_u("h", "m"), fn.sum("m", "out"))
    with mock.patch("torch.searchsorted") as search, mock.patch.object(cpu, "sort_edges") as sort:
        method(which, fn.copy_u("h", "m"), fn.sum("m", "out"))
    assert (search.call_count, sort.call_count) == (0, 0)


def test_a_pair_names_the_first_of_parallel_edges():
    g = mp.graph(([0, 0], [1, 1]))
    g.edata["w"] = torch.tensor([1.0, 10])
    g.send_and_recv(g.edges(), fn.copy_e("w", "m"), fn.sum("m", "out"))
    assert g.ndata["out"].tolist() == [0, 2]


def test_what_a_message_function_sets_is_dropped():
    def message(edges):
        edges.data["seen"] = edges.src["h"]
        return {"m": edges.src["h"]}

    g = triangle_and(0)
    g.send_and_recv(g.edges(), message, fn.sum("m", "out"))
    assert list(g.edata) == ["w"]


@pytest.mark.parametrize("lonely", [0, 1])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_what_a_udf_edits_in_place_is_a_copy(spelling, lonely):
    g = triangle_and(lonely)
    method, which = SPELLINGS[spelling](g)
    method(
        which,
        lambda edges: {"m": edges.data["w"].zero_()},
        fn.sum("m", "total"),
        lambda nodes: {"twice": nodes.data["out"].mul_(2)},
    )
    assert g.edata["w"].flatten().tolist() == [1, 10, 100, 1000]
    assert g.ndata["out"][:3].flatten().tolist() == [-1, -2, -3]
    assert g.ndata["twice"][:3].flatten().tolist() == [-2, -4, -6]
