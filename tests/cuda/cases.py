"""Graphs and checks that several tests of the CUDA kernels share."""

import torch

from tests.ops import cases
from tests.ops.attention import EXTRAS, Attending, factors


def usual(case, heads=3):
    """Tests that are not about widths share the kernels for these."""
    attending = Attending(case, "gatv2", EXTRAS)
    return attending, attending.inputs(heads, 8, 8)


def with_degrees(degrees, device):
    """The nodes have these degrees in both directions."""
    ends = torch.repeat_interleave(torch.tensor(degrees))
    src, dst = (ends[torch.randperm(len(ends))] for _ in range(2))
    return cases.Case(src, dst, len(degrees), device)


def dropping(attending):
    def run(*fields):
        torch.manual_seed(7)
        return attending.run(*fields, dropout=0.25)

    return run


def gentler(gradient):
    """Long sums cancel, and their rounding does not."""
    return gradient / 4


def check_with_dropout(attending, fields):
    drawn = factors(attending.case, fields[0].shape[1], 0.25, 7)
    cases.compare(
        dropping(attending),
        lambda *xs: attending.expect(*xs, factors=drawn),
        fields,
        fields[0].dtype,
        layout=gentler,
        slack=16,  # as in Attending.check
    )


def assert_same_bits(actual, expected):
    for pair in zip(actual, expected, strict=True):
        cases.assert_same(*pair)
