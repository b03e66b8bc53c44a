"""A graph that is used often has its rows reordered, and no result may show it."""

import copy
import pickle
from functools import cache, partial

import pytest
import torch

import mpkernels
from mpkernels import DGLError, ops
from mpkernels._adjacency import adjacency
from mpkernels._backends.cpu import structure
from tests.backends.bits import bits, inexact
from tests.ops import cases
from tests.ops.attention import EXTRAS, SCORES, Attending

NODES = 12_000


@cache
def scattered_cliques():
    """Cliques of six whose ids are far apart, a hub each way, and some nodes with no edges."""
    generator = torch.Generator().manual_seed(0)
    members = torch.randperm(NODES, generator=generator)[:-60].view(-1, 6)
    src, dst = members.repeat(1, 6).flatten(), members.repeat_interleave(6)
    hub, spokes = members.max().expand(2500), members.flatten()[:2500]
    order = torch.randperm(len(src) + 5000, generator=generator)
    return torch.cat([src, hub, spokes])[order], torch.cat([dst, spokes, hub])[order]


def new_case():
    return cases.Case(*scattered_cliques(), NODES, torch.device("cpu"))


def reordered_ends(g):
    return {end for end in "uv" if g._adjacency._cache.get((adjacency._reordered, end))}


def reorder_at_once(monkeypatch):
    monkeypatch.setattr(adjacency, "CACHED_BYTES", 0)
    monkeypatch.setattr(adjacency, "_GATHERS_BEFORE_REORDERING", 0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(
    ("builtin", "reducer", "shapes"),
    [
        ("copy_u", "sum", [(50,)]),
        ("copy_u", "mean", [()]),
        ("u_mul_v", "sum", [(), ()]),
        ("u_mul_e", "mean", [(4, 8), (4, 1)]),
        ("v_sub_u", "sum", [(19,), (19,)]),
        ("u_dot_v", "sum", [(16,), (16,)]),
        ("u_dot_v", None, [(2, 9), (2, 9)]),
    ],
    ids=str,
)
def test_reordering_changes_no_bit(instruction_set, monkeypatch, builtin, reducer, shapes, dtype):
    case = new_case()
    operands, run = (
        inexact(case.operands(builtin, shapes, dtype)),
        partial(case.run, builtin, reducer),
    )
    plain = bits(run, operands)
    assert not reordered_ends(case.graph)
    reorder_at_once(monkeypatch)
    assert bits(run, operands) == plain
    assert reordered_ends(case.graph) == {"u", "v"}


@pytest.mark.parametrize("run", [ops.copy_u_max, ops.copy_u_min])
def test_extremes_and_their_argmax(monkeypatch, run):
    g, x = new_case().graph, torch.randn(NODES, 20)
    plain, with_gradient = run(g, x), bits(partial(run, g), [x])
    reorder_at_once(monkeypatch)
    assert bits(partial(run, g), [x]) == with_gradient
    assert reordered_ends(g)
    assert torch.equal(run(g, x), plain)


@pytest.mark.parametrize(("shape", "extras"), [((4, 8, 8), []), ((3, 5, 7), EXTRAS)], ids=str)
@pytest.mark.parametrize("score", SCORES)
@pytest.mark.costly
def test_attention_changes_no_bit(instruction_set, monkeypatch, score, shape, extras):
    case = new_case()
    attending = Attending(case, score, extras)
    operands = inexact(attending.inputs(*shape))
    plain = bits(attending.run, operands)
    reorder_at_once(monkeypatch)
    assert bits(attending.run, operands) == plain
    assert reordered_ends(case.graph)


def test_rows_are_reordered_after_gathering_more_than_the_cache_holds():
    g, wide = new_case().graph, torch.rand(NODES, 384)
    for _ in range(20):
        ops.copy_u_sum(g, wide[:, :64].contiguous())
    first = ops.copy_u_sum(g, wide)
    assert not reordered_ends(g)
    assert all(torch.equal(ops.copy_u_sum(g, wide), first) for _ in range(8))
    assert reordered_ends(g) == {"v"}
    for twin in (pickle.loads(pickle.dumps(g)), copy.deepcopy(g)):
        assert torch.equal(ops.copy_u_sum(twin, wide), first)


def test_a_graph_with_nothing_to_gain_keeps_its_order(monkeypatch):
    reorder_at_once(monkeypatch)
    ring = torch.arange(NODES).repeat_interleave(8)
    local = mpkernels.graph(((ring + torch.arange(8).repeat(NODES)) % NODES, ring))
    for g in (local, mpkernels.rand_graph(NODES, 8 * NODES)):
        ops.copy_u_sum(g, torch.ones(NODES, 8))
        assert g._adjacency._cache[adjacency._reordered, "v"] is None


def test_without_memory_to_reorder_the_call_goes_on(monkeypatch):
    def refuse(*_):
        raise DGLError("no room")

    reorder_at_once(monkeypatch)
    g = new_case().graph
    g.create_formats_()
    monkeypatch.setattr(structure, "empty", refuse)
    assert torch.equal(ops.copy_u_sum(g, torch.ones(NODES)), g.in_degrees().float())
    assert not reordered_ends(g)
