"""A rank's part of a graph, and the rows that it exchanges with the others."""

from __future__ import annotations

import torch
import torch.distributed as dist
from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._files.atomic import Filename
from mpkernels._graphs.storage import NID
from mpkernels._primitives.compute import check_operand
from mpkernels._tensors import check_values
from mpkernels.distributed._block import Shard
from mpkernels.distributed._files import load_shard
from mpkernels.distributed._halo import Halo, LinearMap
from mpkernels.distributed._ranks import Ranks


def load_part(
    folder: Filename,
    device: torch.device | str | int = "cpu",
    group: dist.ProcessGroup | None = None,
) -> Part:
    """This rank's part of the graph that ``partition`` wrote into ``folder``, on ``device``.

    Every rank of ``group``, by default all, must call it. Each reads only its own file. If any
    file is missing, damaged or of another partitioning, they all raise ``DGLError``.

    In a group that cannot send CPU tensors, such as NCCL's, the current GPU takes the CPU's place.
    """
    ranks = Ranks(group, device)
    device = ranks.device
    with ranks.failing_together():
        shard = load_shard(folder, ranks.rank, ranks.size)
    checksums = ranks.all_gather_text(shard.checksum.hex())
    if mismatched := [rank for rank, checksum in enumerate(checksums) if checksum != checksums[0]]:
        raise DGLError(
            f"Parts 0 and {mismatched[0]} in {folder} come from different partitionings: "
            "give every rank its file from one call of partition"
        )
    owned = int(ranks.sum(torch.tensor(shard.block.num_dst_nodes(), device=device)))
    with ranks.failing_together():
        if owned != shard.num_nodes:
            raise DGLError(f"A file is damaged: the parts own {owned} of {shard.num_nodes} nodes")
    return Part(shard._replace(block=shard.block.to(device)), ranks)


class Part:
    """One rank's part of a graph, from ``load_part``. Every rank must make the same calls.

    Attributes:
        graph: A block of the edges that enter this rank's own nodes. Those are its destinations,
            and have their fields in ``dstdata``. Its sources are the same nodes, followed by the
            halo: the nodes of other ranks that send to them. ``NID`` and ``EID`` hold the whole
            graph's ids, and ``out_degrees`` gives the whole graph's degrees.
    """

    def __init__(self, shard: Shard, ranks: Ranks) -> None:
        self.graph: DGLGraph = shard.block
        self._ranks, self._num_nodes = ranks, shard.num_nodes
        ids = self.graph.srcdata[NID].to(torch.int64, copy=True)
        self._own, halo = ids.tensor_split([self.graph.num_dst_nodes()])
        self._halo = Halo(ranks, self._own, halo, shard.halo_sizes)

    def exchange(self, rows: Tensor) -> Tensor:
        """From a row for each own node, a row for each source of ``graph``: a layer's input.

        In the backward pass the halo's gradients return to their owners, and are summed there.
        """
        check_operand(self._halo.sent, "v", rows, "rows")
        return LinearMap.apply(rows, self._halo.exchange, self._halo.exchange_backward)

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum of every rank's ``tensor``. Its gradient is summed too.

        So if all ranks call ``backward`` on one summed loss, the mean of their parameters'
        gradients, which ``DistributedDataParallel`` takes, is that of the whole graph.
        """
        check_values(tensor, "the tensor to sum")
        if not (tensor.is_floating_point() or tensor.is_complex()):
            tensor = tensor.long()  # as in torch.sum
        return LinearMap.apply(tensor, self._ranks.sum, self._ranks.sum)

    def gather(self, rows: Tensor) -> Tensor:
        """From a row for each own node, the rows of the whole graph in id order, on every rank."""
        check_operand(self._halo.sent, "v", rows, "rows")
        placed = rows.new_zeros(self._num_nodes, *rows.shape[1:]).index_copy(0, self._own, rows)
        return self.sum(placed).to(rows.dtype)

    def __repr__(self) -> str:
        own, sources = self.graph.num_dst_nodes(), self.graph.num_src_nodes()
        return (
            f"Part({self._ranks.rank} of {self._ranks.size}, own_nodes={own}, "
            f"halo_nodes={sources - own}, edges={self.graph.num_edges()})"
        )
