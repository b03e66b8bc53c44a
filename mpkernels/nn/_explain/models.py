"""What the explainers ask of a model and of its input."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import NID
from mpkernels._structure.rewiring import only_relation
from mpkernels._tensors import check_dense
from mpkernels.nn._checks import check_dims, check_rows


class Explainer(nn.Module):
    """Holds the model, and sees every graph as heterogeneous, with its tensors by type."""

    _is_heterogeneous = False

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        if not isinstance(model, nn.Module):
            raise DGLError(f"model must be a torch module, but got {shown(model)}")
        self.model = model

    def _by_type(self, graph: DGLGraph, rows: Any, name: str = "feat") -> dict[str, Tensor]:
        """Checked rows for the nodes, from the form in which users and their models have them."""
        if not self._is_heterogeneous:
            only_relation(graph, type(self).__name__)
            rows = {graph.ntypes[0]: rows}
        elif not isinstance(rows, Mapping):
            raise DGLError(f"{name} must be a dictionary by node type, but got {shown(rows)}")
        for ntype, some in rows.items():
            check_dense(some, name)
            check_rows(name, some, checked_graph(graph).num_nodes(ntype), f"nodes of {ntype!r}")
        return dict(rows)

    def _as_given(self, by_type: dict[Any, Tensor]) -> Any:
        """Back to that form."""
        return by_type if self._is_heterogeneous else next(iter(by_type.values()))


def rows_of(subgraph: DGLGraph, feat: dict[str, Tensor]) -> dict[str, Tensor]:
    return {ntype: rows[subgraph.nodes[ntype].data[NID]] for ntype, rows in feat.items()}


def checked_logits(logits: Tensor) -> Tensor:
    """A single column, whose softmax would always be 1, is the logit of class 1 against class 0."""
    check_dims("the model's output", logits, "rows", "classes")
    return nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def mean_entropy(mask: Tensor) -> Tensor:
    """It is least where every entry is 0 or 1."""
    both = torch.stack([mask, 1 - mask])
    return -(both * (both + 1e-15).log()).sum() / max(mask.numel(), 1)


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    """What the model computes meanwhile sends no gradient to its parameters."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    try:
        for parameter in trained:
            parameter.requires_grad_(False)
        yield
    finally:
        for parameter in trained:
            parameter.requires_grad_(True)
