"""The kernels run on torch's OpenMP threads where there are any, and else on their own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import mpkernels
from mpkernels import ops

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


def results(ends, x):
    """On a new graph, since its edges are sorted on these threads too."""
    g = mpkernels.graph(tuple(ends))
    return ops.copy_u_sum(g, x), ops.u_mul_e_sum(g, x, ops.edge_softmax(g, ops.u_dot_v(g, x, x)))


def inputs():
    generator = torch.Generator().manual_seed(0)
    ends = torch.randint(3000, (2, 60_000), generator=generator)
    return ends, torch.rand(3000, 9, generator=generator)


def threads_started_beside_torchs(count):
    """One kernel on a full team, since OpenMP ends the threads that a smaller team leaves out."""
    g, x = mpkernels.rand_graph(1000, 100_000), torch.ones(1000, 64)
    torch.set_num_threads(1)
    g.create_formats_()
    torch.set_num_threads(count)
    torch.ones(count << 16).sin()
    before = set(os.listdir("/proc/self/task"))
    ops.copy_u_sum(g, x)
    return len(set(os.listdir("/proc/self/task")) - before)


@pytest.mark.skipif(os.environ.get("MPKERNELS_OPENMP") == "0", reason="OpenMP is turned off")
def test_torchs_threads_are_shared(set_threads):
    assert threads_started_beside_torchs(11) == 0  # more than any other test has started


def test_threads_of_our_own():
    """The choice is made once in a process. The limit only turns a deadlock into a failure."""
    subprocess.run(
        [sys.executable, "-m", "tests.backends.test_without_openmp"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"MPKERNELS_OPENMP": "0"},
        check=True,
        timeout=60,
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    expected = results(*inputs())

    def is_right(threads):
        torch.set_num_threads(threads)
        return all(map(torch.equal, results(*inputs()), expected))

    assert threads_started_beside_torchs(3) == 2
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_right, [2, 3, 7] * 3))
    if os.fork() == 0:
        os._exit(not all(map(torch.equal, results(*inputs()), expected)))
    assert os.wait()[1] == 0
