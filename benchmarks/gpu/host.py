"""Times the CUDA back end's Python, on CPU tensors and against a driver that does nothing.

It needs no GPU. A real driver adds a few microseconds for each launch.
"""

import argparse
import sys
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

import mpkernels
from mpkernels import _backends, ops
from mpkernels import function as fn
from mpkernels._backends import cuda
from mpkernels._backends.cuda import compiler, driver, variants

_CPU = torch.device("cpu")
_NODES, _EDGES, _HEADS, _WIDTH = 200, 2_000, 4, 64
_CALLS = 200  # in one sample


class _IdleDriver:
    """Each call succeeds and gives 13,000, which passes for a version, a capability or a handle."""

    def __getattr__(self, name: str) -> Any:
        answer = (lambda *_: (0, 13_000)) if name.startswith("cu") else self
        setattr(self, name, answer)
        return answer


@contextmanager
def idle_driver() -> Iterator[None]:
    """Plans and kernels that are cached in here stay unusable for the rest of the process."""
    with (
        patch.dict(sys.modules, {"cuda.bindings.driver": _IdleDriver()}),
        patch.dict(_backends._BACKENDS, {_CPU: cuda}),
        patch.multiple(compiler, cubin_for=lambda *_: b"", nvrtc_version=lambda: (13, 0)),
        patch.object(torch.cuda, "current_device", int),
        patch.object(driver, "raw_stream", int),
    ):
        yield


def calls(has_hub: bool) -> dict[str, Callable[[], object]]:
    """A hub costs scratch memory, and a second launch to merge its chunks."""
    src, dst = torch.randint(_NODES, (2, _EDGES))
    if has_hub:
        src[: _EDGES // 4] = dst[-_EDGES // 4 :] = 0
    g, x = mpkernels.graph((src, dst), num_nodes=_NODES), torch.rand(_NODES, _WIDTH)
    q, k, v = torch.rand(3, _NODES, _HEADS, _WIDTH // _HEADS)
    kernel, argument = variants.dropout_scales(x.dtype), bytes(500)

    def update_all() -> torch.Tensor:
        with g.local_scope():
            g.ndata["x"] = x
            g.update_all(fn.copy_u("x", "m"), fn.sum("m", "out"))
            return g.ndata["out"]

    def both_ways(op: Callable[..., torch.Tensor], *fields: torch.Tensor) -> Callable[[], object]:
        leaves = [field.clone().requires_grad_() for field in fields]
        return lambda: torch.autograd.grad(op(g, *leaves), leaves, fields[0])

    return {
        "the launch alone": lambda: driver.launch(_CPU, kernel, 1, argument),
        "copy_u_sum": lambda: ops.copy_u_sum(g, x),
        "update_all in a local scope": update_all,
        "dot_attention": lambda: ops.dot_attention(g, q, k, v),
        "copy_u_sum, forward plus backward": both_ways(ops.copy_u_sum, x),
        "dot_attention, forward plus backward": both_ways(ops.dot_attention, q, k, v),
    }


def microseconds(call: Callable[[], object], samples: int) -> float:
    call()
    least = min(timeit.repeat(call, timer=time.thread_time, repeat=samples, number=_CALLS))
    return least / _CALLS * 1e6


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu.host", description=__doc__)
    parser.add_argument("--samples", type=int, default=15, help="the least of them counts")
    samples = parser.parse_args(argv).samples
    print("| Microseconds | Without a hub | With one |\n|---|--:|--:|")
    with idle_driver():
        plain, hub = calls(has_hub=False), calls(has_hub=True)
        for name in plain:
            times = (f"{microseconds(each[name], samples):.1f}" for each in (plain, hub))
            print(f"| {name} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
