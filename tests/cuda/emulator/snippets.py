"""Runs a few lines of CUDA C++ as a kernel."""

import struct

import torch

from mpkernels._backends.cuda.source import Kernel
from tests.cuda.emulator.machine import Emulator

HEADER = """
namespace mpk {
struct Call { int* out; };
struct alignas(16) Pack { int values[4]; };
inline void body(const Call& call) {
  [[maybe_unused]] const int i = blockIdx.x * blockDim.x + threadIdx.x, lane = i & 31;
  [[maybe_unused]] int* out = call.out;
  BODY
}
}
"""
KERNEL = Kernel("cuda/small.cuh", "body")


def run_snippet(folder, body, blocks=3, layout="P"):
    """What ``body`` leaves in ``out``, which has a zero for each thread of three blocks."""
    (folder / "cuda").mkdir(exist_ok=True)
    (folder / KERNEL.header).write_text(HEADER.replace("BODY", body))
    out = torch.zeros(3 * KERNEL.block_threads, dtype=torch.int32)
    arguments = struct.pack(layout, out.data_ptr())
    Emulator(folder, folder).launch(out.device, KERNEL, blocks, arguments)
    return out.tolist()
