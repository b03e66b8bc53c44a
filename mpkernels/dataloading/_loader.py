"""torch's ``DataLoader``, taught to sample minibatches of one large graph."""

import secrets
import weakref
from collections.abc import Iterator, Mapping
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.distributed
import torch.utils.data
from torch import Tensor

from mpkernels._adjacency.ids import as_integers
from mpkernels._arguments import as_integer, at_least
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Device, checked_graph, resolve_device
from mpkernels._limits import check_room
from mpkernels._random import next_key, stream
from mpkernels._structure.extraction import by_type
from mpkernels._tensors import check_values
from mpkernels._torch import count_edits, restart_workers
from mpkernels._weak import WeakValues
from mpkernels.dataloading._batch_sampler import (
    IndexSampler,
    KeyedBatchSampler,
    Positions,
    Ranks,
    require_process_group,
)
from mpkernels.dataloading._samplers import (
    Step,
    build_indexes,
    check_sampler,
    current_step,
    to_device,
)
from mpkernels.dataloading._shared_batch import FieldKeys, SharedBatch, field_keys


class DataLoader(torch.utils.data.DataLoader[Any]):
    """Gives ``graph_sampler.sample(graph, ids)`` for each minibatch of ``indices``, on ``device``.

    With a ``NeighborSampler``, an item is ``(input nodes, output nodes, blocks)``.

    ``indices`` is a tensor of ids, or a dictionary of those by type. With ``use_ddp``, each rank
    of ``torch.distributed`` gets an equal shard, shuffled by ``ddp_seed`` and the epoch.
    ``use_uva`` makes the current GPU the default device. ``use_prefetch_thread``,
    ``use_alternate_streams``, ``pin_prefetcher`` and ``gpu_cache`` tune DGL's transfers, and have
    no effect here. ``kwargs``, such as ``num_workers``, are those of torch's ``DataLoader``.
    """

    dataset: "_Minibatches"
    sampler: IndexSampler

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
        check_sampler(graph_sampler, "graph_sampler")
        batch_sampler = kwargs.pop("batch_sampler", None)
        _check_options(checked_graph(graph), use_uva, kwargs)
        self.graph, self.indices, self.graph_sampler = graph, indices, graph_sampler
        self.use_ddp, self.ddp_seed, self.shuffle = use_ddp, ddp_seed, shuffle
        default = "cuda" if use_uva else graph.device
        self.device = resolve_device(default if device is None else device)
        ranks = None
        if use_ddp:
            require_process_group()
            rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size()
            ranks = Ranks(rank, size, as_integer(ddp_seed, "ddp_seed"))
        dataset = _Minibatches(graph, Indices(graph, indices), graph_sampler)
        super().__init__(dataset, None, collate_fn=_unchanged, **kwargs)
        self._set_samplers(at_least(1, batch_size, "batch_size"), drop_last, ranks)
        if batch_sampler is not None:
            vars(self).update(batch_sampler=batch_sampler)
        if self.num_workers:
            build_indexes(graph_sampler, graph)
        self._workers_have: list[object] = []

    def _set_samplers(self, batch_size: int, drop_last: bool, ranks: Ranks | None) -> None:
        """torch's constructor takes only one of the two, and then lets neither be set."""
        sampler = IndexSampler(self.dataset, self.shuffle, drop_last, ranks, self.generator)
        batch_sampler = KeyedBatchSampler(sampler, batch_size, bool(drop_last))
        vars(self).update(sampler=sampler, batch_sampler=batch_sampler)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers_have": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if old := vars(self).pop("_steps", None):  # a pickle of version 0.1
            self._set_samplers(old.batch_size, old.drop_last, old.ranks)
            self.sampler.set_epoch(old.epoch)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        structure = _structure(self.graph)
        if self.num_workers:
            build_indexes(self.graph_sampler, self.graph)
        if self.persistent_workers:
            now = [*structure, *_field_versions(self.graph)]
            if self._workers_have and self._workers_have != now:
                restart_workers(self)
            self._workers_have = now
        self.dataset.is_received = True  # Workers that start now take a copy.
        try:
            return map(partial(self._receive, structure), super().__iter__())
        finally:
            self.dataset.is_received = False

    def set_epoch(self, epoch: int) -> None:
        """With ``use_ddp``, names the next epoch, as on resuming. Epochs count on by themselves."""
        if not self.use_ddp:
            raise DGLError("set_epoch is for loaders made with use_ddp=True")
        self.sampler.set_epoch(as_integer(epoch, "the epoch"))

    def _receive(self, sampled_from: list[object], minibatch: Any) -> Any:
        if isinstance(minibatch, SharedBatch):
            if sampled_from != _structure(self.graph):  # Its old ids would gather wrong rows.
                raise DGLError(
                    "the graph's nodes or edges changed while workers were sampling it. "
                    "Change them between epochs"
                )
            minibatch = minibatch.open(self.graph)
        return to_device(minibatch, self.device)


class Indices:
    """A private copy of a loader's indices. If they are by type, one type follows another."""

    def __init__(self, g: DGLGraph, indices: Any) -> None:
        if isinstance(indices, torch.utils.data.IterableDataset):
            raise DGLError(
                "indices must be ids, not ready-made minibatches. Give those to torch's "
                "DataLoader, with batch_size=None and collate_fn=partial(sampler.sample, graph)"
            )
        self._typed = isinstance(indices, Mapping)
        self._parts = {key: _private_copy(g, ids) for key, ids in by_type(indices).items()}

    def __len__(self) -> int:
        return sum(map(len, self._parts.values()))

    def at(self, positions: np.ndarray) -> Any:
        if not self._typed:
            return self._parts[None][torch.from_numpy(positions)]
        chosen, start = {}, 0
        for key, ids in self._parts.items():
            own = positions[(start <= positions) & (positions < start + len(ids))] - start
            if len(own):
                chosen[key] = ids[torch.from_numpy(own)]
            start += len(ids)
        return chosen


def _private_copy(g: DGLGraph, ids: Any) -> Tensor:
    if isinstance(ids, Tensor) and ids.dim() > 1:  # rows, for a sampler that knows what they mean
        check_values(ids, "indices")
        check_room(ids.nbytes, "a copy of indices", ids.device)
        return as_integers(ids.flatten(), "indices").view(ids.shape).to(g.device, copy=True)
    wide = as_integers(ids, "indices").to(g.device)
    narrow = wide.to(g.idtype, copy=True)
    return narrow if narrow.equal(wide) else wide.clone()  # An id out of range must not wrap.


class _Minibatches(torch.utils.data.Dataset[Any]):
    """It also serves a loader that another library makes of ours, as Accelerate does."""

    is_received = False  # by our own loader, which opens each shared batch when its turn comes
    _fields: FieldKeys | None = None
    _token = 0

    def __init__(self, g: DGLGraph, indices: Indices, sampler: Any) -> None:
        self._graph, self._indices, self._sampler = g, indices, sampler
        self.__setstate__({})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self._token or _by_token.get(self._token) is not None:
            self._token = secrets.randbits(64)  # Only a copy in another process keeps it.
        _by_token.put(self._token, self)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitems__(self, positions: Any) -> Any:
        if not isinstance(positions, Positions):
            positions = Positions(np.array(positions, np.int64), (next_key(),))
        worker = torch.utils.data.get_worker_info()
        if worker and worker.dataset is self and self._fields is None:
            self._fields = field_keys(self._graph)  # before a sampler can set fields in this copy
        minibatch = copy_context().run(self._sample, positions)
        if self._fields is None:
            return minibatch
        shared = SharedBatch(minibatch, self._fields)
        return shared if self.is_received else _OpenedOnArrival(shared, self._token)

    def _sample(self, positions: Positions) -> Any:
        current_step.set(Step(self._graph, *positions.keys))
        with stream(*positions.keys):
            return self._sampler.sample(self._graph, self._indices.at(positions.array))


_by_token = WeakValues[_Minibatches]()


@dataclass
class _OpenedOnArrival:
    shared: SharedBatch
    token: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _open, (self.shared, self.token)


def _open(shared: SharedBatch, token: int) -> Any:
    minibatches = _by_token.get(token)
    assert minibatches is not None  # The loader that receives it holds them.
    return shared.open(minibatches._graph)


def _structure(g: DGLGraph) -> list[object]:
    """Equal only while the graph has the same nodes and edges, since a mutation swaps these."""
    return [*(r.adjacency for r in g._relations), *(table.rows.total for table in g._nodes)]


def _field_versions(g: DGLGraph) -> list[object]:
    """Equal only while the fields are. Workers do not gather learned ones, whose edits pass."""
    return [
        (position, name, id(x), weakref.ref(x), None if x.requires_grad else count_edits(x))
        for position, table in enumerate(g._tables())
        for name, x in table.fields.items()
    ]


def _unchanged(minibatch: Any) -> Any:
    return minibatch


def _check_options(g: DGLGraph, use_uva: bool, kwargs: dict[str, Any]) -> None:
    # To predict, Lightning makes a loader again from its attributes, with another batch sampler.
    for name in ("dataset", "sampler", "collate_fn"):
        given = kwargs.pop(name, None)
        if not (given is None or given is _unchanged or isinstance(given, _Minibatches)):
            raise DGLError(f"DataLoader makes its own minibatches, so it takes no {name}")
    if kwargs.get("num_workers") and g.device.type != "cpu":
        raise DGLError(f"workers need the graph on the CPU, but it is on {g.device}")
    if use_uva and not torch.cuda.is_available():
        raise DGLError("use_uva needs a GPU, but torch finds none")
