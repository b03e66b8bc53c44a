"""Emulated cases fail when a copy of the kernels is broken, so their passing means something."""

import shutil

import pytest
import torch

from mpkernels._backends.cuda import source
from tests.cuda.cases import check_with_dropout, usual
from tests.cuda.emulator.machine import Emulator, LaunchError
from tests.ops import cases

pytestmark = [pytest.mark.emulated, pytest.mark.usefixtures("fenced_allocations")]

WRONG = AssertionError, "not close"
ATTENTION = "attention", None
# The file, the text and its replacement, the builtin and reducer to run, and the failure.
MUTATIONS = {
    "lanes with fewer edges leave before a shuffle": (
        ("messages.cuh", "lane.most_in_warp(range.count)", "range.count"),
        ("u_dot_v", "max"),
        (LaunchError, "shuffle mask"),
    ),
    "a shuffle reads the wrong lane": (
        ("lanes.cuh", "low : high, kLanes / 2)", "low : high, kLanes / 4)"),
        ("u_dot_v", None),
        WRONG,
    ),
    "a lane takes an edge too many": (
        ("aggregate.cuh", "i < range.count", "i <= range.count"),
        ("copy_e", "sum"),
        WRONG,
    ),
    "a row too many is looked up": (
        ("chunks.cuh", "< work.num_rows ?", "<= work.num_rows ?"),
        ("copy_e", "sum"),
        (LaunchError, "illegal address"),
    ),
    "a result is never written": (
        ("lanes.cuh", "depth == 0 && !spare", "depth == 0 && column + 1 < work.columns"),
        ("copy_e", None),
        (AssertionError, "nan"),
    ),
    "chunks merge backwards": (
        ("chunks.cuh", "hub.first_slot + 1 + 2 * i", "hub.last_slot - 2 * i"),
        ("copy_e", "max"),
        WRONG,
    ),
    "lanes merge out of order": (
        (
            "aggregate.cuh",
            "lane.lanes_per_edge; distance < lane.group_size(); distance *= 2",
            "lane.group_size() / 2; distance >= lane.lanes_per_edge; distance /= 2",
        ),
        ("copy_e", "max"),
        WRONG,
    ),
    "sums stay as they are when the row max rises": (
        ("attention.cuh", "sums.scale(shrink);", ""),
        ATTENTION,
        (AssertionError, "values"),
    ),
    "a part of the warp leaves the loop early": (
        ("heads.cuh", "lane.most_in_warp(own)", "own"),
        ATTENTION,
        (LaunchError, "shuffle"),
    ),
    "dropout draws by position, not by edge id": (
        ("heads.cuh", "call.edge_ids[position(iteration, i)]", "position(iteration, i)"),
        ATTENTION,
        (AssertionError, "values"),
    ),
    "the pass by source forgets the dropout": (
        ("attention_backward.cuh", "= dropped * edges[i].weight", "= softmax * edges[i].weight"),
        ATTENTION,
        (AssertionError, "gradient 2"),
    ),
}


def check(emulator, builtin, reducer):
    torch.manual_seed(0)
    with emulator.installed() as device:
        if builtin == "attention":
            # Rows short enough that a warp holds several.
            return check_with_dropout(*usual(cases.uniform(9, 60, device)))
        case = cases.hubs(800, device, num_nodes=9)
        operands = case.operands(builtin, [(3,), (3,)])
        if builtin == "copy_e":
            # Each column rises, then stays level: a tie that starts within a middle chunk of a hub.
            edges = torch.arange(float(len(case.src)))
            operands = [edges[:, None].minimum(torch.tensor([900.0, 1100.0, 1300.0]))]
        case.check(builtin, reducer, *operands)


@pytest.mark.parametrize(
    ("edit", "call", "failure"),
    [
        pytest.param(*mutation, id=name, marks=pytest.mark.slow if place % 3 else ())
        for place, (name, mutation) in enumerate(MUTATIONS.items())
    ],
)
def test_a_broken_kernel_fails(emulator, tmp_path, edit, call, failure):
    check(emulator, *call)

    for folder in ("core", "cuda"):
        shutil.copytree(source.ROOT / folder, tmp_path / folder)
    name, text, replacement = edit
    path = tmp_path / "cuda" / name
    assert path.read_text().count(text) == 1
    path.write_text(path.read_text().replace(text, replacement))
    with pytest.raises(failure[0], match=failure[1]):
        check(Emulator(tmp_path, tmp_path), *call)
