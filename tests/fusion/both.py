"""Runs a program fused and plain, and compares the two."""

import os
from types import SimpleNamespace
from unittest import mock

import torch

import mpkernels as mp
import mpkernels.function as fn

NODES, EDGES, WIDTH, TYPES = 9, 41, 8, 3


def graph():
    """Node 8 sends nothing and node 0 gets nothing. The in-degrees vary, and one of them is 1."""
    generator = torch.Generator().manual_seed(0)
    src = torch.randint(NODES - 1, (EDGES,), generator=generator)
    dst = torch.randint(2, NODES, (EDGES,), generator=generator)
    dst[7] = 1
    return mp.graph((src, dst), num_nodes=NODES)


def tensors(dtype=torch.float64):
    generator = torch.Generator().manual_seed(1)
    shapes = {
        **{"x": (NODES, WIDTH), "y": (NODES, WIDTH), "s": (NODES, 1)},
        **{"e": (EDGES, WIDTH), "w": (EDGES, 1)},
        **{"W": (WIDTH, WIDTH), "W2": (WIDTH, 2 * WIDTH), "b": (WIDTH,)},
        **{"table": (TYPES, WIDTH * WIDTH), "large": (TYPES, WIDTH, 16)},
    }
    return {
        name: torch.randn(shape, generator=generator, dtype=dtype).requires_grad_()
        for name, shape in shapes.items()
    }


def plain():
    return mock.patch.dict(os.environ, MPKERNELS_FUSE="0")


def outcome(program, dtype=torch.float64):
    """What ``program(g, p)`` gives, then its first and its second derivatives by all of ``p``."""
    g, leaves = graph(), tensors(dtype)
    p = SimpleNamespace(**{name: x.clone() for name, x in leaves.items()})
    g.ndata.update(x=p.x, y=p.y, s=p.s)
    g.edata.update(e=p.e, w=p.w, type=torch.arange(EDGES) % TYPES)
    found = program(g, p)
    found = [found] if torch.is_tensor(found) else list(found)
    assert {type(x) for x in found} == {torch.Tensor}
    results = [[(x.detach().clone(), x.requires_grad) for x in found]]
    for _ in range(2):
        terms = [(x.sin() * _ramp(x)).sum() for x in found if x is not None and x.requires_grad]
        if not terms:
            terms = [0 * leaves["b"].sum()]
        found = torch.autograd.grad(
            sum(terms), list(leaves.values()), create_graph=True, materialize_grads=True
        )
        results.append(dict(zip(leaves, found, strict=True)))
    return results


def _ramp(x):
    return torch.linspace(0.5, 1.5, x.numel(), dtype=x.dtype).view(x.shape)


def agree(program, dtype=torch.float64):
    """Gives the report of the fused run, as text."""
    with plain():
        expected = outcome(program, dtype)
    with mp.explain() as report:
        actual = outcome(program, dtype)
    tolerance = 1e-7 if dtype is torch.float64 else 2e-2
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    return str(report)


def on_edges(message):
    """A program, from a function of the source's ``x``, the destination's ``y``, and the rest."""

    def program(g, p):
        g.apply_edges(lambda edges: {"m": _message(message, edges, p)})
        return g.edata["m"]

    return program


def reduced(message, reducer="sum"):
    """``reducer`` is a builtin's name, or a function of the mailbox, the nodes and ``p``."""

    def program(g, p):
        def reduce(nodes):
            return {"out": reducer(nodes.mailbox["m"], nodes, p)}

        builtin = isinstance(reducer, str) and getattr(fn, reducer)("m", "out")
        g.update_all(lambda edges: {"m": _message(message, edges, p)}, builtin or reduce)
        return g.ndata["out"]

    return program


def _message(message, edges, p):
    rest = SimpleNamespace(**vars(p), edges=edges, type=edges.data["type"])
    return message(edges.src["x"], edges.dst["y"], rest)
