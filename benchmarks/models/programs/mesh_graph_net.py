"""MeshGraphNet. A function joins each edge's inputs, and the perceptron runs outside it."""

from typing import Any

import dgl
import dgl.function as fn
import torch
from torch import Tensor, nn

from benchmarks.models.programs import Fields, Program, regress


def perceptron(in_dim: int, dim: int, out_dim: int) -> nn.Sequential:
    hidden = nn.Linear(in_dim, dim), nn.SiLU(), nn.Linear(dim, dim), nn.SiLU()
    return nn.Sequential(*hidden, nn.Linear(dim, out_dim))


def normed_perceptron(in_dim: int, dim: int) -> nn.Sequential:
    return perceptron(in_dim, dim, dim).append(nn.LayerNorm(dim))


def join(edges: Any) -> Fields:
    return {"joined": torch.concat((edges.data["x"], edges.src["x"], edges.dst["x"]), dim=-1)}


class Block(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.edge_mlp = normed_perceptron(3 * dim, dim)
        self.node_mlp = normed_perceptron(2 * dim, dim)

    def forward(self, g: dgl.DGLGraph, h: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        with g.local_scope():
            g.ndata["x"], g.edata["x"] = h, e
            g.apply_edges(join)
            joined = g.edata["joined"]
        e = self.edge_mlp(joined) + e
        with g.local_scope():
            g.edata["x"] = e
            g.update_all(fn.copy_e("x", "m"), fn.sum("m", "incoming"))
            return self.node_mlp(torch.hstack((g.dstdata["incoming"], h))) + h, e


class MeshGraphNet(nn.Module):
    def __init__(self, dim: int, layers: int) -> None:
        super().__init__()
        self.encode_nodes, self.encode_edges = normed_perceptron(6, dim), normed_perceptron(3, dim)
        self.blocks = nn.ModuleList(Block(dim) for _ in range(layers))
        self.decode = perceptron(dim, dim, 3)

    def forward(self, g: dgl.DGLGraph, h: Tensor, e: Tensor) -> Tensor:
        h, e = self.encode_nodes(h), self.encode_edges(e)
        for block in self.blocks:
            h, e = block(g, h, e)
        return self.decode(h)


def build(side: int = 44, layers: int = 15) -> Program:
    """A square of triangles, with about as many nodes as a mesh of the cylinder flow data set."""
    ids = torch.arange(side * side).view(side, side)
    sides = (ids[:-1], ids[1:]), (ids[:, :-1], ids[:, 1:]), (ids[:-1, :-1], ids[1:, 1:])
    u, v = (torch.cat([end.flatten() for end in ends]) for ends in zip(*sides, strict=True))
    g = dgl.graph((torch.cat([u, v]), torch.cat([v, u])))
    batch = g, torch.randn(side**2, 6), torch.randn(g.num_edges(), 3), torch.randn(side**2, 3)
    return Program(MeshGraphNet(128, layers), lambda: batch, regress)
