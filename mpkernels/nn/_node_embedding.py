"""A large table of learned rows, of which a step touches few."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from mpkernels._adjacency.ids import as_integers
from mpkernels._errors import DGLError
from mpkernels._limits import check_room
from mpkernels.nn._checks import check_dims, checked_indices
from mpkernels.nn._options import check_sizes

_CPU = torch.device("cpu")


class NodeEmbedding:
    """A float32 row for each node, with sparse gradients for the optimisers of ``mpkernels.optim``.

    It is no torch module, so a model's ``parameters``, ``state_dict`` and ``to`` pass it by. Under
    ``torch.distributed`` every process makes one and holds the whole table, which starts as rank
    0's and which the optimisers keep equal.

    Args:
        num_embeddings: The number of rows.
        embedding_dim: Their width.
        name: Names the table in an optimiser's ``state_dict``.
        init_func: Is given a table of zeros, and returns the first values.
        device: Where the table lives. By default, on the CPU.
        partition: Must be ``None``: a table is not split among processes.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        name: str,
        init_func: Callable[[Tensor], Tensor] | None = None,
        device: torch.device | str | None = None,
        partition: None = None,
    ) -> None:
        check_sizes(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        if partition is not None:
            raise DGLError("partition is not offered: every process holds the whole table")
        shape, device = (num_embeddings, embedding_dim), torch.device(device or _CPU)
        check_room(num_embeddings * embedding_dim * torch.float32.itemsize, "the table", device)
        self._tensor = torch.zeros(shape, dtype=torch.float32, device=device)
        self._name = name
        self._optm_state: tuple[Tensor, ...] | None = None
        self._lookups: dict[Tensor, Tensor] = {}  # from a leaf with a gradient to its ids
        first = self._tensor if init_func is None else init_func(self._tensor)
        check_dims("the result of init_func", first, *shape)
        self.all_set_embedding(first)

    def __call__(self, node_ids: Any, device: torch.device | str = _CPU) -> Tensor:
        """The rows of ``node_ids``, on ``device``."""
        ids = node_ids if isinstance(node_ids, Tensor) else as_integers(node_ids, "node_ids")
        ids = checked_indices("node_ids", ids, self.num_embeddings).to(self._tensor.device).long()
        # Each look-up has a leaf of its own, which remembers the ids once a gradient reaches it.
        table = self._tensor.detach().requires_grad_()
        table.register_post_accumulate_grad_hook(partial(_remember, weakref.ref(self), ids))
        return F.embedding(ids, table, sparse=True).to(device)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_tensor", "_name", "_optm_state")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lookups={})

    @property
    def weight(self) -> Tensor:
        """The whole table, which you may edit in place."""
        return self._tensor

    @property
    def name(self) -> str:
        """The name that it was given."""
        return self._name

    @property
    def num_embeddings(self) -> int:
        """The number of rows."""
        return self._tensor.shape[0]

    @property
    def embedding_dim(self) -> int:
        """The width of a row."""
        return self._tensor.shape[1]

    @property
    def rank(self) -> int:
        """This process's rank, or -1 without ``torch.distributed``."""
        return dist.get_rank() if self.world_size else -1

    @property
    def world_size(self) -> int:
        """The number of processes, or 0 without ``torch.distributed``."""
        return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 0

    @property
    def optm_state(self) -> tuple[Tensor, ...] | None:
        """What the optimiser keeps for each row."""
        return self._optm_state

    def set_optm_state(self, state: tuple[Tensor, ...]) -> None:
        """Replaces ``optm_state``."""
        self._optm_state = state

    @property
    def trace(self) -> list[tuple[Tensor, Tensor]]:
        """The ids and the table's sparse gradient, for each look-up that has got one."""
        return [(ids, leaf.grad) for leaf, ids in self._lookups.items() if leaf.grad is not None]

    def reset_trace(self) -> None:
        """Forgets the gradients."""
        for leaf in self._lookups:
            leaf.grad = None
        self._lookups.clear()

    def all_get_embedding(self) -> Tensor:
        """The whole table, on the CPU."""
        return self._tensor.cpu()

    def all_set_embedding(self, values: Tensor) -> None:
        """Overwrites the table. Every process must call this, and all get rank 0's ``values``."""
        if self.world_size > 1:
            box = [values.detach().cpu() if self.rank == 0 and torch.is_tensor(values) else None]
            dist.broadcast_object_list(box)
            values = box[0]  # type: ignore[assignment]
        check_dims("values", values, *self._tensor.shape)
        self._tensor.copy_(values.detach())


def _remember(owner: weakref.ref[NodeEmbedding], ids: Tensor, leaf: Tensor) -> None:
    """The owner holds the leaf, so a strong reference would keep the table in a cycle."""
    if table := owner():
        table._lookups[leaf] = ids
