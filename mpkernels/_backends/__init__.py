"""One module for each kind of device, behind one interface."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from mpkernels._backends import cpu, cuda
from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import Contraction
from mpkernels._backends.edges import Csr, Kernel, Topology
from mpkernels._backends.program import Pass, PassKernel
from mpkernels._errors import DGLError


class Backend(Protocol):
    """Allocates outputs, picks kernels and launches them.

    It trusts its arguments, keeps nothing about a graph, and knows nothing of autograd.
    """

    def plan(
        self, spec: Contraction, dtype: torch.dtype, strides: tuple[int, int], find_argmax: bool
    ) -> Kernel:
        """SDDMM or SpMM, for operands whose dense rows have ``spec``'s shapes and these strides."""

    def plan_pass(self, spec: Pass) -> PassKernel:
        """One pass of an edge program, for graphs of any size."""

    def scatter_argmax(
        self, spec: Contraction, edges: Topology, lhs: Tensor, rhs: Tensor, argmax: Tensor
    ) -> Tensor:
        """The sum of only those terms whose edge is the argmax at its destination."""

    def softmax(self, edges: Topology, values: Tensor, gradient: Tensor | None) -> Tensor:
        """The softmax of ``values``; or, given its output and that one's gradient, the scores'."""

    def attend(
        self, spec: Attention, edges: Topology, inputs: Inputs, seed: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The result, and the state of each destination's online softmax."""

    def attend_backward(
        self,
        spec: Attention,
        edges: Topology,
        inputs: Inputs,
        seed: Tensor | None,
        out: Tensor,
        state: Tensor,
        grad: Tensor,
        wanted: Sequence[bool],
    ) -> list[Tensor | None]:
        """The gradients of those inputs that are wanted."""

    def dropout_scales(
        self, spec: Attention, seed: Tensor, edges: int, heads: int, dtype: torch.dtype
    ) -> Tensor:
        """What ``attend`` multiplies each edge's and head's weight by, given this seed."""

    def sort_edges(self, rows: Tensor, neighbours: Tensor, num_rows: int) -> Csr:
        """The CSR that has these edges, in a stable order."""

    def concat_shifted(
        self, parts: Sequence[Tensor], lengths: list[int], steps: list[int]
    ) -> Tensor:
        """The first ``lengths[i]`` of each part, plus ``sum(steps[:i])``, one after another.

        The parts are contiguous, and all int32 or all int64.
        """


_BACKENDS: dict[torch.device, Backend] = {torch.device("cpu"): cpu}


def backend_for(device: torch.device) -> Backend:
    backend = _BACKENDS.get(device)
    if backend is not None:
        return backend
    if device.type == "cuda" and not torch.version.hip:
        return _BACKENDS.setdefault(device, cuda)
    raise DGLError(f"mpkernels has no kernels for the device {device}, only for the CPU and CUDA")
