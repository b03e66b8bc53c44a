"""torch's ``DataLoader``, taught to batch graphs."""

from collections.abc import Callable
from typing import Any

from torch.utils.data import DataLoader, DistributedSampler

from mpkernels._conversion.batching import batch
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._torch import collate, collate_rules
from mpkernels.dataloading._batch_sampler import require_process_group


class GraphDataLoader(DataLoader[Any]):
    """A ``DataLoader`` whose items may be graphs, or tuples, lists and dicts that hold some.

    Graphs are batched, and all else is collated as torch does. With ``use_ddp``, each rank of
    ``torch.distributed`` gets an equal shard of the data set, shuffled by ``ddp_seed`` and the
    epoch. ``kwargs`` are those of ``DataLoader``.
    """

    def __init__(
        self,
        dataset: Any,
        collate_fn: Callable[[Any], Any] | None = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        **kwargs: Any,
    ) -> None:
        self.use_ddp = use_ddp
        given = getattr(kwargs.get("batch_sampler"), "sampler", None)
        if use_ddp and isinstance(given, DistributedSampler):  # Lightning remakes it to predict.
            self.dist_sampler: DistributedSampler[Any] = given
        elif use_ddp:
            require_process_group()
            if kwargs.get("sampler") is not None or kwargs.get("batch_sampler") is not None:
                raise DGLError("use_ddp brings its own sampler, so it cannot take another")
            self.dist_sampler = DistributedSampler(
                dataset,
                shuffle=bool(kwargs.pop("shuffle", False)),
                drop_last=kwargs.pop("drop_last", False),
                seed=ddp_seed,
            )
            kwargs["sampler"] = self.dist_sampler
        if collate_fn is None and kwargs.get("batch_size", 1) is not None:
            collate_fn = _collate
        super().__init__(dataset, collate_fn=collate_fn, **kwargs)

    def set_epoch(self, epoch: int) -> None:
        """With ``use_ddp``, call this before each epoch, or all are shuffled alike."""
        if not self.use_ddp:
            raise DGLError("set_epoch is for loaders made with use_ddp=True")
        self.dist_sampler.set_epoch(epoch)


class GraphCollator:
    """Has ``GraphDataLoader``'s way of joining items, for another loader's ``collate_fn``."""

    def collate(self, items: list[Any]) -> Any:
        """Batches the graphs among ``items``, and collates all else as torch does."""
        return _collate(items)


def _collate(items: list[Any]) -> Any:
    rules = collate_rules.copy() | {DGLGraph: lambda graphs, collate_fn_map: batch(graphs)}
    return collate(items, collate_fn_map=rules)
