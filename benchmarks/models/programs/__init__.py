"""DGL programs as researchers write them. ``dgl`` is either library, and they cannot tell which.

They are naive on purpose, and spell the same computation in different ways. Do not tune them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn import functional

Fields = dict[str, Tensor]


class Program(NamedTuple):
    model: nn.Module
    batch: Callable[[], Any]  # makes the batch anew, as each step of training does
    forward: Callable[[nn.Module, Any], Fields]  # "loss" is among them


def classify(model: nn.Module, batch: tuple[Any, ...]) -> Fields:
    """The forward pass on a batch that holds the model's arguments and then the classes."""
    logits = model(*batch[:-1])
    return {"predictions": logits, "loss": functional.cross_entropy(logits, batch[-1])}


def regress(model: nn.Module, batch: tuple[Any, ...]) -> Fields:
    """The same for a batch that ends in real numbers."""
    predictions = model(*batch[:-1])
    return {"predictions": predictions, "loss": functional.mse_loss(predictions, batch[-1])}
