"""A fault ends the process with a report, so a sanitized run that passes means something."""

import faulthandler
import os
import re
from unittest import mock

import _mpkernels as native
import pytest
import torch

from mpkernels import ops
from tests.cuda.emulator.build import SANITIZED
from tests.cuda.emulator.snippets import run_snippet
from tests.ops import cases

pytestmark = [
    pytest.mark.skipif(not SANITIZED, reason="for `make sanitize`"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


@pytest.fixture
def report_of(tmp_path):
    def report_of(fault):
        with (tmp_path / "report").open("w+") as report:
            if not (child := os.fork()):
                try:
                    os.dup2(report.fileno(), 2)
                    faulthandler.disable()
                    fault()
                finally:
                    os._exit(0)
            assert os.waitpid(child, 0)[1] != 0
            report.seek(0)
            return report.read()

    return report_of


def test_a_kernel_reads_one_element_past_a_tensor(report_of, instruction_set):
    graph = cases.Case([2], [0], 3, torch.device("cpu")).graph
    whole, short = torch.ones(3, 33), torch.ones(3 * 33 - 1)

    def fault():
        with mock.patch.object(whole, "data_ptr", short.data_ptr):
            ops.copy_u_sum(graph, whole)

    # A wide load that starts inside its block is reported as an unknown crash.
    finding = "(heap-buffer-overflow|unknown-crash).*READ of size.*kernels/aggregate.cpp"
    assert re.search(finding, report_of(fault), re.S)


def test_an_index_overflows(report_of):
    offsets, seeds, sums = torch.tensor([0, 1]), torch.zeros(2).int(), torch.zeros(3).long()
    arguments = offsets, seeds, (2**62, True), sums
    assert "signed integer overflow" in report_of(lambda: native.reserve_sample(*arguments))


@pytest.mark.parametrize(
    ("body", "finding"),
    [
        ("out[i + 1] = 1;", "heap-buffer-overflow"),
        ("out[i] = 1u << (lane + 1);", "shift exponent 32"),
        ("int own[31], *at = own; __shfl_xor_sync(~0u, i, 1); at[lane] = i;", "'own'.*overflows"),
    ],
)
def test_an_emulated_kernel_goes_wrong(report_of, tmp_path, body, finding):
    assert re.search(finding, report_of(lambda: run_snippet(tmp_path, body)))
