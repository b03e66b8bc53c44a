"""Adagrad and Adam, row by row."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from mpkernels._arguments import as_iterator, as_real
from mpkernels._errors import DGLError, shown
from mpkernels.nn import NodeEmbedding
from mpkernels.nn._checks import check_dims

Options = dict[str, Any]


class SparseGradOptimizer(ABC):
    """A row that was looked up several times moves by the mean of its gradients."""

    def __init__(self, params: Iterable[NodeEmbedding], options: Options) -> None:
        self._params = list(as_iterator(params, "params must be a list of NodeEmbeddings"))
        if not self._params or not all(isinstance(p, NodeEmbedding) for p in self._params):
            raise DGLError(
                f"params must be one or more NodeEmbeddings, but got {shown(self._params)}. "
                "For torch's parameters, use torch.optim"
            )
        if len(set(names := [table.name for table in self._params])) < len(names):
            raise DGLError(f"each NodeEmbedding needs a name of its own, but they are {names}")
        self.param_groups = [_checked(options)]
        for table in self._params:
            table.set_optm_state(self._new_state(table.weight))

    @abstractmethod
    def _new_state(self, weight: Tensor) -> tuple[Tensor, ...]: ...

    @abstractmethod
    def _direction(self, grad: Tensor, *state: Tensor) -> Tensor:
        """What to subtract, at a learning rate of 1. It updates these rows of the state."""

    def zero_grad(self) -> None:
        """Forgets the gradients. As in torch, they otherwise add up from step to step."""
        for table in self._params:
            table.reset_trace()

    @torch.no_grad()
    def step(self) -> None:
        """Updates the rows that have a gradient. Every process must call this."""
        for table in self._params:
            if not (lookups := _lookups_of_all_processes(table)):
                continue
            ids, grads = zip(*lookups, strict=True)
            rows, counts = torch.cat([some.flatten() for some in ids]).unique(return_counts=True)
            grad, state = sum(grads[1:], grads[0]), table.optm_state or ()
            parts = [whole.index_select(0, rows) for whole in state]
            direction = self._direction(grad.coalesce().values() / counts[:, None], *parts)
            for whole, part in zip(state, parts, strict=True):
                whole.index_copy_(0, rows, part)
            table.weight.index_add_(0, rows, direction.mul_(-self.param_groups[0]["lr"]))

    def state_dict(self, **kwargs: Any) -> dict[str, Any]:
        """Each table's state by its name, and the options. The tables' own rows are not in it."""
        state = {table.name: table.optm_state for table in self._params}
        return {"state": state, "param_groups": [dict(self.param_groups[0])]}

    def load_state_dict(self, state_dict: Mapping[str, Any], **kwargs: Any) -> None:
        """Restores what ``state_dict`` gave."""
        try:
            options = {name: state_dict["param_groups"][0][name] for name in self.param_groups[0]}
            pairs = [
                pair
                for table in self._params
                for pair in zip(
                    table.optm_state or (), state_dict["state"][table.name], strict=True
                )
            ]
        except (LookupError, TypeError, ValueError) as error:
            names = [table.name for table in self._params]
            raise DGLError(
                f"this is not the state_dict of a {type(self).__name__} of {names}: {error!r}"
            ) from error
        for own, saved in pairs:
            check_dims("a tensor of the saved state", saved, *own.shape)
        self.param_groups = [_checked(options)]
        for own, saved in pairs:
            own.copy_(saved)


class SparseAdagrad(SparseGradOptimizer):
    """Adagrad: a row moves by ``lr * grad / sqrt(sum of its squared gradients + eps)``.

    ``params`` is a list of ``NodeEmbedding``. A row that was looked up several times gets the mean
    of its gradients.
    """

    def __init__(self, params: Iterable[NodeEmbedding], lr: float, eps: float = 1e-10) -> None:
        super().__init__(params, {"lr": lr, "eps": eps})

    def _new_state(self, weight: Tensor) -> tuple[Tensor, ...]:
        return (torch.zeros_like(weight),)

    def _direction(self, grad: Tensor, *state: Tensor) -> Tensor:
        squares = state[0].addcmul_(grad, grad)
        return grad.div_((squares + self.param_groups[0]["eps"]).sqrt_())


class SparseAdam(SparseGradOptimizer):
    """Adam, in which each row counts its own steps.

    A row that was looked up several times gets the mean of its gradients.

    Args:
        params: A list of ``NodeEmbedding``.
        lr: The learning rate.
        betas: How slowly the means of the gradient and of its square follow them.
        eps: Added to the root of the mean square.
        use_uva: Is accepted, and changes nothing.
        dtype: In which to keep the two means, ``torch.float32`` or ``torch.float16``.
    """

    def __init__(
        self,
        params: Iterable[NodeEmbedding],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        use_uva: bool | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        if dtype not in (torch.float32, torch.float16):
            raise DGLError(f"dtype must be torch.float32 or torch.float16, but got {shown(dtype)}")
        self._dtype = dtype
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps})

    def _new_state(self, weight: Tensor) -> tuple[Tensor, ...]:
        means = (torch.zeros_like(weight, dtype=self._dtype) for _ in range(2))
        return weight.new_zeros(len(weight), dtype=torch.int32), *means

    def _direction(self, grad: Tensor, *state: Tensor) -> Tensor:
        options, (steps, *kept) = self.param_groups[0], state
        steps, unbiased = steps.add_(1)[:, None].to(grad.dtype), []
        for old, new, beta in zip(kept, (grad, grad.square()), options["betas"], strict=True):
            mean = old.to(grad.dtype).lerp_(new, 1 - beta)
            old.copy_(mean)
            unbiased.append(mean / (1 - beta**steps))
        return unbiased[0].div_(unbiased[1].sqrt_().add_(options["eps"]))


def _checked(options: Options) -> Options:
    for name in ("lr", "eps"):
        if not as_real(options[name], name) >= 0:
            raise DGLError(f"{name} must be at least 0, but got {options[name]}")
    betas = options.get("betas", (0, 0))
    is_pair = isinstance(betas, tuple | list) and len(betas) == 2
    if not (is_pair and all(0 <= as_real(beta, "each of betas") < 1 for beta in betas)):
        raise DGLError(f"betas must be two numbers from 0 to below 1, but got {shown(betas)}")
    return options


def _lookups_of_all_processes(table: NodeEmbedding) -> list[tuple[Tensor, Tensor]]:
    if table.world_size < 2:
        return table.trace
    gathered: list[Any] = [None] * table.world_size
    dist.all_gather_object(gathered, [(ids.cpu(), grad.cpu()) for ids, grad in table.trace])
    device = table.weight.device
    return [(ids.to(device), grad.to(device)) for trace in gathered for ids, grad in trace]
