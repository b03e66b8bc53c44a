"""Attention's inputs, and its comparison with plain torch."""

from typing import NamedTuple

import torch

import mpkernels
from mpkernels import ops
from tests import oracle
from tests.ops import cases

SCORES = ["dot", "gat", "gatv2"]
EXTRAS = ["bias", "edge_weight"]


class Attending(NamedTuple):
    """One score on one graph. ``extras`` names the edge fields that follow the other inputs."""

    case: cases.Case
    score: str
    extras: tuple = ()

    def inputs(self, heads, width, value_width, dtype=torch.float32):
        case, width = self.case, 1 if self.score == "gat" else width
        num_src, num_dst = case.graph.num_src_nodes(), case.graph.num_dst_nodes()
        shapes = [(num_dst, heads, width), (num_src, heads, width), (num_src, heads, value_width)]
        fields = [cases.values(shape, dtype, case.device) for shape in shapes]
        if self.score == "gatv2":  # Small, or wide heads would give one edge all the weight.
            fields.append(cases.values((heads, width), dtype, case.device) / 8)
        return fields + [case.field("e", (heads,), dtype) for _ in self.extras]

    def run(self, *fields, **options):
        first = len(fields) - len(self.extras)
        options |= zip(self.extras, fields[first:], strict=True)
        return getattr(ops, f"{self.score}_attention")(self.case.graph, *fields[:first], **options)

    def expect(self, q, k, v, *rest, scale=None, negative_slope=0.2, factors=1):
        src, dst, rows = self.case.src, self.case.dst, len(q)
        extras = dict(zip(self.extras, rest[len(rest) - len(self.extras) :], strict=True))
        if self.score == "dot":
            scores = (q[dst] * k[src]).sum(2) * (scale or max(q.shape[2], 1) ** -0.5)
        else:
            terms = torch.nn.functional.leaky_relu(q[dst] + k[src], negative_slope)
            scores = (terms * rest[0] if self.score == "gatv2" else terms).sum(2)
        weights = oracle.softmax(scores + extras.get("bias", 0), dst, rows)
        weights = weights * factors * extras.get("edge_weight", 1)
        return oracle.reduce("sum", weights.unsqueeze(2) * v[src], dst, rows)

    def check(self, *fields, layout=lambda gradient: gradient, **options):
        cases.compare(
            lambda *xs: self.run(*xs, **options),
            lambda *xs: self.expect(*xs, **options),
            fields,
            fields[0].dtype,
            layout=layout,
            slack=16,  # The backward pass reads the rounded result, as that of torch.softmax does.
        )


def bipartite(num_src, num_dst, num_edges, device):
    src, dst = torch.randint(num_src, (num_edges,)), torch.randint(num_dst, (num_edges,))
    case = cases.Case(src, dst, max(num_src, num_dst), device)
    edges = {("a", "to", "b"): (src.to(device), dst.to(device))}
    case.graph = mpkernels.heterograph(edges, {"a": num_src, "b": num_dst})
    return case


def factors(case, heads, rate, seed):
    """What a call under this seed multiplies its weights by."""
    ones = torch.ones(case.num_nodes, heads, 1, dtype=torch.float64, device=case.device)
    whole = ops.dot_attention(case.graph, ones, ones, ones, get_attention=True)[1]
    torch.manual_seed(seed)
    thinned = ops.dot_attention(case.graph, ones, ones, ones, dropout=rate, get_attention=True)[1]
    return (thinned / whole).squeeze(2).cpu()
