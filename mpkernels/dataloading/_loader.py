"""torch's ``DataLoader``, taught to sample minibatches of one large graph."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed
import torch.utils.data

from mpkernels._adjacency.ids import as_integer
from mpkernels._errors import DGLError
from mpkernels._graphs.conversion.construct import Device
from mpkernels._graphs.copies import resolve_device
from mpkernels._graphs.graph import DGLGraph, checked_graph
from mpkernels._graphs.random import stream
from mpkernels.dataloading._delivery import to_device
from mpkernels.dataloading._parcel import Catalogue, Parcel, catalogue
from mpkernels.dataloading._samplers import build_indexes
from mpkernels.dataloading._steps import Indices, Ranks, Step, Steps, require_process_group


class DataLoader(torch.utils.data.DataLoader[Any]):
    """Gives ``graph_sampler.sample(graph, ids)`` for each minibatch of ``indices``, on ``device``.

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
        super().__init__(minibatches, None, sampler=self._steps, collate_fn=_unchanged, **kwargs)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if self.num_workers:
            build_indexes(self.graph_sampler, self.graph)
        return map(self._deliver, super().__iter__())

    def set_epoch(self, epoch: int) -> None:
        """With ``use_ddp``, names the next epoch, as on resuming. Epochs count on by themselves."""
        if not self.use_ddp:
            raise DGLError("set_epoch is for loaders made with use_ddp=True")
        self._steps.epoch = as_integer(epoch, "the epoch")

    def _deliver(self, minibatch: Any) -> Any:
        if isinstance(minibatch, Parcel):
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


def _unchanged(minibatch: Any) -> Any:
    return minibatch


def _check_options(
    g: DGLGraph, sampler: Any, batch_size: int, use_uva: bool, kwargs: dict[str, Any]
) -> None:
    if not callable(getattr(sampler, "sample", None)):
        raise DGLError(f"graph_sampler must have a method sample, but got {sampler!r:.80}")
    if as_integer(batch_size, "batch_size") < 1:
        raise DGLError(f"batch_size must be at least 1, but got {batch_size}")
    for name in ("sampler", "batch_sampler", "collate_fn"):
        if kwargs.pop(name, None) is not None:
            raise DGLError(f"DataLoader makes its own minibatches, so it takes no {name}")
    if kwargs.get("num_workers") and g.device.type != "cpu":
        raise DGLError(f"workers need the graph on the CPU, but it is on {g.device}")
    if use_uva and not torch.cuda.is_available():
        raise DGLError("use_uva needs a GPU, but torch finds none")
