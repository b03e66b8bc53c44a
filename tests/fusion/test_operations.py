"""Each spelling that is recorded gives what torch gives, and the others run as they are."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.fusion.both import EDGES, WIDTH, agree, on_edges, reduced

NAMES = {"torch": torch, "F": F, "np": np, "E": EDGES, "D": WIDTH}

UNARY = """
    torch.abs torch.neg torch.exp torch.expm1 torch.sin torch.cos torch.atan torch.tanh torch.erf
    torch.sigmoid torch.square torch.sign torch.reciprocal torch.tan torch.clone F.relu F.relu6
    F.selu F.celu F.silu F.gelu F.mish F.softplus F.softsign F.logsigmoid F.leaky_relu F.hardtanh
    F.elu F.normalize torch.ones_like torch.detach torch.relu_
"""
ON_EDGES = [
    *(f"{name}(u - v) * p.w + {name}(u * 1)" for name in UNARY.split()),
    *(f"torch.{name}((u * v).sigmoid())" for name in ["log", "log2", "log10", "log1p", "sqrt"]),
    *(f"torch.{name}((u * v).sigmoid())" for name in ["rsqrt", "asin", "acos"]),
    "1 - u / 3 + 2 / v.exp() - 2**u + v**2 + u.abs() ** 1.7 + v.abs() ** u",
    "u * np.float32(2) + np.sqrt(2) * v * p.b[0]",
    "torch.max(u, v) + u.minimum(p.e) + torch.atan2(u, v)",
    "(u + v).clamp(-0.5, 1) + u.clip(max=0.2) + v.clamp_min(0) + u.clamp_max(v)",
    "F.leaky_relu(u + v, 0.3) + F.elu(u, alpha=2) + F.softplus(v, 2, 1)",
    "F.gelu(u + v, approximate='tanh') + F.hardtanh(u, -0.3, 0.4)",
    "torch.where((u > v) & ~(p.e <= 0) | (u == v), u, torch.zeros_like(v))",
    "u.where(v < 0, p.e).masked_fill(p.w > 0, 3) * (u != v).double()",
    "u * (p.type == 1).unsqueeze(1) + v * p.type[:, None]",
    "(u * v).sum(1) + (u + v).mean(dim=-1) + (u - v).norm(dim=1) + torch.norm(u, 1, -1)",
    "torch.linalg.norm(u - v, dim=1, keepdim=True) + torch.sum(u, axis=1, keepdims=True)",
    "(u * v).max(1)[0] + (u + v).min(dim=1).values + (u - v).amax(1) + u.amin(-1)",
    "F.cosine_similarity(u, v) + F.softmax(u * v, dim=1)[:, 0]",
    "F.layer_norm(u + v, (D,), p.b, p.b) + F.layer_norm(u, [D])",
    "(u.view(-1, 2, 4) * v.reshape(E, 2, -1)).transpose(1, 2).flatten(1)",
    "(u.unflatten(1, (2, -1)).permute(0, 2, 1) + v[:, :4, None]).contiguous().view(E, D)",
    "(u + v)[..., 1:7:2] * u.narrow(1, -3, 3) + v.select(1, 2).unsqueeze(-1)",
    "(u * p.w).unsqueeze(1).expand(-1, 3, -1) + v[:, None].repeat(1, 3, 1)",
    "(u[:, :1].expand_as(v) * p.b.expand_as(u)).view_as(v).type_as(u).to(u.device) + u.new_ones(D)",
    "(u * v).sum(1, keepdim=True).squeeze() + (u + v)[:, :1].flatten()",
    "torch.mul(*(u + v).chunk(2, 1)) + sum(u.split([4, 4], dim=1)) + v.unbind(1)[3][:, None]",
    "torch.stack([u, v, p.e], 1).sum(1) + torch.hstack((u[:, :3], v[:, 3:]))",
    "torch.stack([u, v, p.e]).sum(0) * torch.stack((u, p.e), dim=0).mean(dim=0)",
    "torch.cat([u.relu(), v], 1).view(E, 4, 4).prod(1) * torch.prod(u - v, -1, keepdim=True)",
    "F.linear(torch.cat([u, v], -1), p.W2, p.b) + torch.concat((p.e, u), dim=1) @ p.W2.T",
    "torch.mm(u - v, p.W) + torch.addmm(p.b, u * v, p.W) + ((u + v) @ p.b)[:, None]",
    "torch.bmm(u.view(-1, 2, 4), v.view(-1, 4, 2)) + p.W[:2, :4] @ u.view(-1, 4, 2)",
    "torch.bmm(u.unsqueeze(1), v.unsqueeze(2)) + u[:, :, None] @ v[:, None]",
    "torch.einsum('ij,ij->i', u, v)[:, None] + torch.einsum('oi,ei->eo', [p.W, u * v])",
    "torch.einsum('ehi,hio->eoh', (u + v).view(-1, 2, 4), p.W.view(2, 4, D))",
    "F.embedding(p.type, p.table)[:, :D] * u + p.x[p.edges.edges()[0]].exp()",
    "(u * 2).mul_(v).add_(1).sigmoid_() + F.relu(u - v, inplace=True)",
]
IN_MAILBOXES = [
    "m.sum(1) + torch.mean(m, dim=-2) + m.max(1)[0] + torch.min(m, 1).values",
    "m.sum((1, 2))[:, None] + m.mean([1, -1])[:, None]",
    "m.relu().amax(1) + m.clamp(min=0).amin(dim=1)",
    "m.var(1, unbiased=False) + m.norm(dim=1)",
    "(m - m.mean(1, keepdim=True)).pow(3).mean(1)",
    "(F.softmax(m[..., :1], 1) * m).sum(1) + (m.softmax(-1) * m).sum(1)",
    "(m.exp() / m.exp().sum(1, keepdim=True) * m).sum(1)",
    "(m * nodes.data['x'].unsqueeze(1)).tanh().sum(1) * nodes.data['s']",
    "F.linear(torch.cat([m, nodes.data['x'][:, None].expand_as(m)], 2), p.W2).relu().sum(1)",
    "(m.view(-1, D) @ p.W).tanh().view(m.shape).sum(1)",
    "m.view(len(m), m.size(1), 2, 4).sum(1).view(len(nodes), -1)",
    "m.sum(1) / m.shape[1] * np.log(m.size(1) + 1) + (m / m.shape[1]).tanh().sum(1)",
    "m.sum(1) * (np.log(m.shape[1] + 1) / p.b[0].item() / p.b.sum())",
    "torch.einsum('nd,ndf->nf', m[:, :, 0], m)",
    "nodes.data['x'].exp()",
]
UNKNOWN_ON_EDGES = [
    "u.cumsum(1) * v",
    "u - v.mean(0)",
    "u / (u * v).sum()",
    "u[1:].sum() + v",
    "u.flip(0) * v",
    "torch.stack([u, v]).sum(2).sum(0)",
    "torch.stack([u, v]).view(E, -1)",
    "(both := torch.stack([u, v])).sum(0) * both[1]",
    "torch.einsum('eij,eij->e', u[:, None], v[:, :, None])",
    "(u * v).view(D, -1).sum(0)",
    "(u * v).t().sum(0)",
    "u.sum(1) * v.sum(1, keepdim=True)",
    "u.float() * v",
    "torch.add(u, v, alpha=2)",
    "(u * v).max(1).indices[:, None] * u",
    "((u > 0) + (v > 0)) * u",
    "p.table[p.type - 1][:, :D] * u.flip(1)",
    "F.embedding(p.type, p.table, padding_idx=0)[:, :D] * u.flip(1)",
]
UNKNOWN_IN_MAILBOXES = [
    "m[:, 0]",
    "m.cumsum(1).sum(1)",
    "m.sum(1) - m.mean()",
    "(m - m.mean(0)).exp().sum(1)",
    "m.sum(1) * m.max(1).indices",
    "m.sum(1) * p.x[nodes.nodes()]",
    "m.sum(1) if m.shape[1] > 4 else m.mean(1)",
    "(m * torch.arange(m.shape[1])[:, None]).sum(1)",
    "m.sum(1).squeeze().reshape(-1, D)",
    "torch.ones(len(m), 2)",
]


def message(source):
    return eval(f"lambda u, v, p: {source}", NAMES)


def reducer(source):
    return eval(f"lambda m, nodes, p: {source}", NAMES)


@pytest.mark.parametrize("source", ON_EDGES)
def test_a_known_operation_on_edges(source):
    assert "stopped" not in agree(reduced(message(source)))


@pytest.mark.slow
@pytest.mark.parametrize("source", ON_EDGES)
@pytest.mark.parametrize("how", ["mean", "min", None])
def test_a_known_operation_with_other_reducers_or_none(source, how):
    agree(reduced(message(source), how) if how else on_edges(message(source)))


@pytest.mark.parametrize("source", IN_MAILBOXES)
def test_a_known_operation_on_mailboxes(source):
    report = agree(reduced(message("u * p.w + v"), reducer(source)))
    assert "all mailboxes at once" in report


@pytest.mark.parametrize("source", UNKNOWN_ON_EDGES)
def test_an_unknown_operation_on_edges(source):
    assert "stopped" in agree(reduced(message(source)))


@pytest.mark.parametrize("source", UNKNOWN_IN_MAILBOXES)
def test_an_unknown_operation_on_mailboxes(source):
    report = agree(reduced(message("u * p.w + v"), reducer(source)))
    assert "stopped" in report
    assert "all mailboxes at once" not in report
