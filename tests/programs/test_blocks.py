"""Batches, whose edges are taken as they are stored and summed at both ends in one pass."""

import pytest
import torch

from mpkernels._backends.cpu.programs import diagonal_blocks
from mpkernels._primitives.programs import Output, apply
from tests.ops import cases
from tests.programs.checks import Call, sums_and_norms

CPU = torch.device("cpu")


def batch(sizes, extra=((), ())):
    """Members with so many edges among 12 nodes, of which the first and the last have none."""
    ids = [torch.randint(1, 11, (2, size)) + 12 * i for i, size in enumerate(sizes)]
    ids.append(torch.tensor(extra, dtype=torch.int64))
    return cases.Case(*torch.cat(ids, 1), 12 * len(sizes), CPU)


def has_blocks(case):
    return diagonal_blocks(case.graph._adjacency) is not None


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("width", [1, 3, 6, 16, 70, 144])
def test_widths(instruction_set, width, dtype):
    call = Call(batch([0, 270, 1, 0, 300, 20, 0]), dtype)
    assert has_blocks(call.case)
    call.check(sums_and_norms(call, width))


@pytest.mark.parametrize("width", [5, 80])
def test_the_same_program_without_blocks(width):
    call = Call(batch([600]))
    assert not has_blocks(call.case)
    call.check(sums_and_norms(call, width), order=2)


@pytest.mark.parametrize("edge", [(1, 30), (30, 1), (13, 30), (30, 13)], ids=str)
def test_an_edge_that_reaches_back_joins_the_blocks(edge):
    call = Call(batch([260, 260, 1], [[edge[0]], [edge[1]]]))
    assert has_blocks(call.case) == (1 not in edge)
    call.check(sums_and_norms(call, 2))


def test_a_table_gets_its_gradient_from_a_later_pass():
    call = Call(batch([270, 300]))
    a, c, row = (call.operand(place, [20]) for place in ("u", "e", 0))
    call.check([Output(apply("tanh", a * row + c), "v")], order=2)


def test_any_thread_count_gives_the_same_bits(set_threads):
    call = Call(batch([1100, 40, 700] * 6), torch.float32)
    assert has_blocks(call.case)
    outputs, results = sums_and_norms(call, 20), []
    for threads in (1, 2, 7):
        set_threads(threads)
        results.append(call.derivatives(outputs, order=1))
    torch.testing.assert_close(results[1:], results[:-1], rtol=0, atol=0)
