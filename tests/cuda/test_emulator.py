"""The emulator runs small kernels as a GPU would, and rejects what a GPU leaves undefined."""

import sys
from functools import partial

import pytest

from tests.cuda.emulator.machine import LaunchError
from tests.cuda.emulator.snippets import KERNEL, run_snippet

pytestmark = [pytest.mark.emulated, pytest.mark.skipif(sys.platform != "linux", reason="Linux")]


@pytest.fixture
def run(tmp_path):
    return partial(run_snippet, tmp_path)


def test_groups_of_a_warp_diverge_and_exit_on_their_own(run):
    body = """
      if (lane < 4) return;
      double sum = i;
      for (int turn = 0; turn < lane / 4; ++turn)
        sum += __shfl_xor_sync(15u << (lane & 28), sum, 3);
      out[i] = sum;
    """
    turns = [i % 32 // 4 for i in range(3 * KERNEL.block_threads)]
    assert run(body) == [(i + (i ^ 3)) * 2 ** (n - 1) if n else 0 for i, n in enumerate(turns)]


def test_every_block_runs_once_and_out_of_order(run):
    order = run("if (threadIdx.x == 0) out[++out[0]] = blockIdx.x;", blocks=50)
    assert order[0] == 50
    assert order[1:51] != sorted(order[1:51]) == list(range(50))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("__shfl_xor_sync(3u, i, 1);", "own bit"),
        ("__shfl_xor_sync(3u << (lane & 30), i, 2);", "source lane"),
        ("__shfl_xor_sync(~0u, i, 32);", "source lane"),
        ("if (lane < 16) __shfl_xor_sync(~0u, i, 1);", "exited: 0xffff0000"),
        ("if (lane < 4) __shfl_xor_sync(lane ? 15u : 3u, i, 1);", "another mask"),
        ("lane ? __shfl_xor_sync(~0u, 1.0, 1) : __shfl_xor_sync(~0u, 1, 1);", "another size"),
        ("*(Pack*)(out + 2) = Pack{};", "misaligned.*small.cuh"),
        ("const Pack pack = *(Pack*)(out + 1); out[0] = pack.values[0];", "misaligned"),
        ("out[0] = *(int*)(long long)(4 * lane);", "illegal address"),
    ],
)
def test_undefined_behaviour_is_rejected(run, body, message):
    with pytest.raises(LaunchError, match=message):
        run(body)


@pytest.mark.parametrize(
    ("launch", "message"),
    [({"blocks": 0}, "0 blocks"), ({"blocks": 2**31}, "blocks"), ({"layout": "P8x"}, "got 16")],
)
def test_a_bad_launch_is_rejected(run, launch, message):
    with pytest.raises(LaunchError, match=message):
        run("", **launch)
