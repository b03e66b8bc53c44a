"""Perceptrons that run tile by tile."""

import pytest
import torch
import torch.nn.functional as F

import mpkernels as mp
import mpkernels.function as fn
from mpkernels._fusion import tiles
from tests.fusion.both import agree, on_edges, reduced

TILED = "tile by tile"


@pytest.fixture
def small_tiles(monkeypatch):
    for name in ("_TO_INFER", "_TO_TRAIN", "_TILE_BYTES", "_MIN_TILES"):
        monkeypatch.setattr(tiles, name, 1)


def perceptron(u, v, p):
    hidden = F.linear(torch.cat([u, p.e], 1), p.W2, p.b) + v + p.table[p.type][:, :8]
    return F.silu(hidden.tanh() @ p.W)


def edited_afterwards(g, p):
    return reduced(perceptron)(g, p), p.x.mul_(2), p.y.mul_(2)


@pytest.mark.parametrize("fuse", [lambda program: program, mp.fuse])
@pytest.mark.parametrize(
    ("program", "is_tiled"),
    [
        (on_edges(perceptron), True),
        (reduced(perceptron), True),
        (torch.no_grad(reduced(perceptron)), True),
        (reduced(lambda u, v, p: perceptron(u, v, p) @ p.W, "mean"), True),
        (edited_afterwards, True),
        (reduced(perceptron, "max"), False),
        (reduced(perceptron, lambda m, *_: (m.softmax(1) * m).sum(1)), False),
        (reduced(perceptron, lambda m, *_: (m - m.sum(1, keepdim=True)).sin().sum(1)), False),
    ],
)
def test_only_what_adds_up_is_tiled(small_tiles, program, is_tiled, fuse):
    assert (TILED in agree(fuse(program))) == is_tiled


def test_no_hidden_layer_exists_whole():
    g = mp.rand_graph(300, 70_000)
    g.ndata["h"], weight = torch.randn(300, 128), torch.randn(128, 128)

    def send(edges):
        return {"m": ((edges.src["h"] * edges.dst["h"]) @ weight).relu()}

    with torch.profiler.profile(profile_memory=True) as profile:
        g.update_all(send, fn.sum("m", "out"))
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 70_000 * 128 * 4 / 8
