"""The collective calls, through torch.distributed. Every rank must make each of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._graphs.graph import resolve_device

_MESSAGE_SIZE = 2048


class Ranks:
    """The members of a process group. A process that has joined none is a group of one."""

    def __init__(self, group: dist.ProcessGroup | None, device: torch.device | str | int) -> None:
        joined = dist.is_available() and dist.is_initialized()
        self.rank = dist.get_rank(group) if joined else 0
        self.size = dist.get_world_size(group) if joined else 1
        if self.rank < 0:
            raise DGLError("this process is not a member of the group")
        self._group, self.device = group, resolve_device(device)
        # The configuration reads like "cpu:gloo,cuda:nccl".
        if joined and self.device.type == "cpu" and "cpu:" not in dist.get_backend_config(group):
            self.device = resolve_device("cuda")

    def all_to_all(
        self, sent: Tensor, sizes_sent: Sequence[int], received: Tensor, sizes: Sequence[int]
    ) -> Tensor:
        """Sends each rank its slice of rows, and fills the contiguous ``received`` with theirs."""
        if self.size == 1:
            return received.copy_(sent)
        # As bytes, since each back end lacks some types.
        row = math.prod(sent.shape[1:]) * sent.itemsize
        dist.all_to_all_single(
            _bytes(received),
            _bytes(sent.contiguous()),
            [size * row for size in sizes],
            [size * row for size in sizes_sent],
            self._group,
        )
        return received

    def exchange_rows(self, rows: Tensor) -> Tensor:
        """From a row for each rank, the row that each has for this one."""
        sent, ones = rows.to(self.device), [1] * self.size
        return self.all_to_all(sent, ones, sent.new_empty(sent.shape), ones)

    def sum(self, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        if self.size > 1:
            dist.all_reduce(total, group=self._group)
        return total

    def all_gather_text(self, text: str) -> list[str]:
        """Each rank's ``text``. torch's calls for objects would unpickle what they are sent."""
        data = bytearray(text.encode(errors="replace")[:_MESSAGE_SIZE].ljust(_MESSAGE_SIZE))
        rows = self.exchange_rows(torch.frombuffer(data, dtype=torch.uint8).expand(self.size, -1))
        return [row.tobytes().decode(errors="replace").rstrip() for row in rows.numpy(force=True)]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """If a rank raises ``DGLError`` inside, all raise the first, so none is left waiting."""
        failure = ""
        try:
            yield
        except DGLError as error:
            failure = str(error)
        for rank, message in enumerate(self.all_gather_text(failure)):
            if message:
                raise DGLError(message if rank == self.rank else f"On rank {rank}: {message}")


def _bytes(contiguous: Tensor) -> Tensor:
    # A contiguous tensor of one element or none may have any stride, which `view` would refuse.
    return contiguous.as_strided([contiguous.numel()], [1]).view(torch.uint8)
