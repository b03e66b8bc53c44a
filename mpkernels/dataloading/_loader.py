"""torch's ``DataLoader``, taught to sample minibatches of one large graph."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.distributed
import torch.utils.data

from mpkernels._arguments import as_integer, at_least
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Device, checked_graph, resolve_device
from mpkernels._random import stream
from mpkernels._torch import restart_workers
from mpkernels.dataloading._delivery import to_device
from mpkernels.dataloading._parcel import Catalogue, Parcel, catalogue
from mpkernels.dataloading._samplers import build_indexes, check_sampler
from mpkernels.dataloading._steps import Indices, Ranks, Step, Steps, require_process_group


class DataLoader(torch.utils.data.DataLoader[Any]):
    """Gives ``graph_sampler.sample(graph, ids)`` for each minibatch of ``indices``, on ``device``.

    With a ``NeighborSampler``, an item is ``(input nodes, output nodes, blocks)``.

    ``indices`` is a tensor of ids, or a dictionary of those by type. With ``use_ddp``, each rank
    of ``torch.distributed`` gets an equal share, shuffled by ``ddp_seed`` and the epoch.
    ``use_uva`` makes the current GPU the default device. ``use_prefetch_thread``,
    ``use_alternate_streams``, ``pin_prefetcher`` and ``gpu_cache`` tune DGL's transfers, and have
    no effect here. ``kwargs``, such as ``num_workers``, are those of torch's ``DataLoader``.
    """

    def __init__(
        self,
        graph: DGLGraph,
        indices: Any,
        graph_sampler: Any,
        device: Device = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        batch_size: int = 1,
        drop_last: bool = False,
        shuffle: bool = False,
        use_prefetch_thread: bool | None = None,
        use_alternate_streams: bool | None = None,
        pin_prefetcher: bool | None = None,
        use_uva: bool = False,
        gpu_cache: Any = None,
        **kwargs: Any,
    ) -> None:
        _check_options(checked_graph(graph), graph_sampler, batch_size, use_uva, kwargs)
        self.graph, self.indices, self.graph_sampler = graph, indices, graph_sampler
        self.use_ddp, self.ddp_seed, self.shuffle = use_ddp, ddp_seed, shuffle
        if device is None:
            device = "cuda" if use_uva else graph.device
        self.device = resolve_device(device)

        ranks = None
        if use_ddp:
            require_process_group()
            place = torch.distributed.get_rank(), torch.distributed.get_world_size()
            ranks = Ranks(*place, as_integer(ddp_seed, "ddp_seed"))
        ids, generator = Indices(graph, indices), kwargs.get("generator")
        self._steps = Steps(len(ids), int(batch_size), shuffle, drop_last, ranks, generator)
        minibatches = _Minibatches(graph, ids, graph_sampler, bool(kwargs.get("num_workers")))
        self._workers_have: list[object] = []
        super().__init__(minibatches, None, sampler=self._steps, collate_fn=_unchanged, **kwargs)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if self.num_workers:
            build_indexes(self.graph_sampler, self.graph)
            if self._workers_have != _structure(self.graph):
                if self._workers_have and self.persistent_workers:  # They have the old graph.
                    restart_workers(self)
                self._workers_have = _structure(self.graph)
        return map(partial(self._deliver, self._workers_have), super().__iter__())

    def set_epoch(self, epoch: int) -> None:
        """With ``use_ddp``, names the next epoch, as on resuming. Epochs count on by themselves."""
        if not self.use_ddp:
            raise DGLError("set_epoch is for loaders made with use_ddp=True")
        self._steps.epoch = as_integer(epoch, "the epoch")

    def _deliver(self, sampled_from: list[object], minibatch: Any) -> Any:
        if isinstance(minibatch, Parcel):
            if sampled_from != _structure(self.graph):  # Its old ids would gather wrong rows.
                raise DGLError(
                    "the graph's nodes or edges changed while workers were sampling it. "
                    "Change them between epochs"
                )
            minibatch = minibatch.open(self.graph)
        return to_device(minibatch, self.device)


class _Minibatches(torch.utils.data.Dataset[Any]):
    def __init__(self, g: DGLGraph, indices: Indices, sampler: Any, in_workers: bool) -> None:
        self._graph, self._indices, self._sampler = g, indices, sampler
        self._in_workers = in_workers
        self._common: Catalogue | None = None

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, step: Step) -> Any:
        if self._in_workers and self._common is None:
            self._common = catalogue(self._graph)  # before a sampler can set fields in this copy
        with stream(*step.keys):
            minibatch = self._sampler.sample(self._graph, self._indices.at(step.places))
        return minibatch if self._common is None else Parcel(minibatch, self._common)


def _structure(g: DGLGraph) -> list[object]:
    """Equal only while the graph has the same nodes and edges, since a mutation swaps these."""
    return [*(r.adjacency for r in g._relations), *(table.rows.total for table in g._nodes)]


def _unchanged(minibatch: Any) -> Any:
    return minibatch


def _check_options(
    g: DGLGraph, sampler: Any, batch_size: int, use_uva: bool, kwargs: dict[str, Any]
) -> None:
    check_sampler(sampler, "graph_sampler")
    at_least(1, batch_size, "batch_size")
    for name in ("sampler", "batch_sampler", "collate_fn"):
        if kwargs.pop(name, None) is not None:
            raise DGLError(f"DataLoader makes its own minibatches, so it takes no {name}")
    if kwargs.get("num_workers") and g.device.type != "cpu":
        raise DGLError(f"workers need the graph on the CPU, but it is on {g.device}")
    if use_uva and not torch.cuda.is_available():
        raise DGLError("use_uva needs a GPU, but torch finds none")
