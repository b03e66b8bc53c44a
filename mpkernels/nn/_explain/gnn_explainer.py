"""GNNExplainer, by Ying and others."""

import math
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from mpkernels._adjacency.ids import as_integers
from mpkernels._arguments import as_real
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.storage import EID, NID
from mpkernels._structure.subgraphs import khop_in_subgraph
from mpkernels.nn._checks import check_matrix
from mpkernels.nn._explain.models import Explainer, checked_logits, frozen, mean_entropy, rows_of
from mpkernels.nn._options import check_sizes


class MaskLearner(Explainer):
    def __init__(
        self,
        model: nn.Module,
        num_hops: int,
        lr: float = 0.01,
        num_epochs: int = 100,
        *,
        alpha1: float = 0.005,
        alpha2: float = 1.0,
        beta1: float = 1.0,
        beta2: float = 0.1,
        log: bool = True,
    ) -> None:
        super().__init__(model)
        check_sizes(num_hops=num_hops, num_epochs=num_epochs)
        self.num_hops, self.num_epochs, self.log = num_hops, num_epochs, log
        self.lr = as_real(lr, "lr")
        self.alpha1, self.alpha2 = as_real(alpha1, "alpha1"), as_real(alpha2, "alpha2")
        self.beta1, self.beta2 = as_real(beta1, "beta1"), as_real(beta2, "beta2")

    def explain_graph(self, graph: DGLGraph, feat: Any, **kwargs: Any) -> tuple[Any, Any]:
        """The masks of the columns and of the edges, between 0 and 1, for the graph's class.

        The members of a batch share the mask of the columns. ``kwargs`` go to the model.
        """
        return self._learn_masks(graph, self._by_type(graph, feat), kwargs, checked_logits)

    def _explain_node(
        self, ntype: str | None, node_id: Any, graph: DGLGraph, feat: Any, kwargs: dict[str, Any]
    ) -> tuple[Tensor, DGLGraph, Any, Any]:
        by_type = self._by_type(graph, feat)
        ntype = graph.ntypes[graph.get_ntype_id(ntype)]
        if len(ids := as_integers(node_id, "node_id")) != 1:
            raise DGLError(f"node_id must be one node, but got {len(ids)}")
        subgraph, new_ids = khop_in_subgraph(graph, {ntype: ids}, self.num_hops)
        if not self._is_heterogeneous:
            kwargs = {name: _narrowed(value, graph, subgraph) for name, value in kwargs.items()}

        def own_logits(out: Any) -> Tensor:
            logits = self._by_type(subgraph, out, "the model's output")
            if ntype not in logits:
                raise DGLError(f"the model gives no logits for {ntype!r}, only for {list(logits)}")
            return checked_logits(logits[ntype])[new_ids[ntype]]

        masks = self._learn_masks(subgraph, rows_of(subgraph, by_type), kwargs, own_logits)
        return new_ids[ntype], subgraph, *masks

    @torch.enable_grad()
    def _learn_masks(
        self,
        graph: DGLGraph,
        feat: dict[str, Tensor],
        kwargs: dict[str, Any],
        own_logits: Callable[[Any], Tensor],
    ) -> tuple[Any, Any]:
        model = self.model.to(graph.device).eval()
        feat = {ntype: rows.detach() for ntype, rows in feat.items()}
        with torch.no_grad():
            labels = own_logits(model(graph=graph, feat=self._as_given(feat), **kwargs)).argmax(1)
        columns, edges = _random_logits(graph, feat)
        logits = [*columns.values(), *edges.values()]
        optimizer = torch.optim.Adam(logits, self.lr)
        with frozen(model):
            for epoch in range(1, self.num_epochs + 1):
                feat_masks, edge_masks = _masks(columns), _masks(edges)
                masked = self._as_given({t: rows * feat_masks[t] for t, rows in feat.items()})
                out = model(graph=graph, feat=masked, eweight=self._as_given(edge_masks), **kwargs)
                loss = nn.functional.cross_entropy(own_logits(out), labels, reduction="sum")
                for mask in edge_masks.values():
                    loss = loss + self.alpha1 * mask.sum() + self.alpha2 * mean_entropy(mask)
                for mask in feat_masks.values():
                    loss = loss + self.beta1 * mask.mean() + self.beta2 * mean_entropy(mask)
                optimizer.zero_grad()
                loss.backward(inputs=logits)
                optimizer.step()
                if self.log:
                    end = "\n" if epoch == self.num_epochs else ""
                    print(f"\rExplaining: {epoch}/{self.num_epochs}", end=end, file=sys.stderr)
        with torch.no_grad():
            return self._as_given(_masks(columns)), self._as_given(_masks(edges))


class GNNExplainer(MaskLearner):
    """Learns small masks of the edges and the feature columns that keep one prediction as it is.

    Args:
        model: Is called as ``model(graph=, feat=, eweight=)``, at times without the edge weights,
            and gives logits for each node or for the graph. It is put in evaluation mode.
        num_hops: How far the model looks from a node.
        lr: The learning rate of the masks.
        num_epochs: The number of steps.
        alpha1: The penalty on the sum of the edge mask.
        alpha2: The penalty on its entropy.
        beta1: The penalty on the mean of the feature mask.
        beta2: The penalty on its entropy.
        log: Whether to count the steps on the standard error.
    """

    def explain_node(
        self, node_id: Any, graph: DGLGraph, feat: Tensor, **kwargs: Any
    ) -> tuple[Tensor, DGLGraph, Tensor, Tensor]:
        """The node's id in its ``khop_in_subgraph``, that subgraph, and the two masks on it.

        ``kwargs`` go to the model. Tensors with a row for each node, or else for each edge, are
        narrowed to the subgraph.
        """
        return self._explain_node(None, node_id, graph, feat, kwargs)


class HeteroGNNExplainer(MaskLearner):
    """``GNNExplainer`` for a heterogeneous graph, with the same arguments.

    Features, their masks and the nodes' logits are dictionaries by node type. Edge weights and
    their masks are dictionaries by canonical edge type.
    """

    _is_heterogeneous = True

    def explain_node(
        self, ntype: str, node_id: Any, graph: DGLGraph, feat: dict[str, Tensor], **kwargs: Any
    ) -> tuple[Tensor, DGLGraph, dict[str, Tensor], dict[tuple[str, str, str], Tensor]]:
        """The node's id in its ``khop_in_subgraph``, that subgraph, and the masks on it."""
        return self._explain_node(ntype, node_id, graph, feat, kwargs)


def _narrowed(value: Any, graph: DGLGraph, subgraph: DGLGraph) -> Any:
    if isinstance(value, Tensor) and value.shape[:1] == (graph.num_nodes(),):
        return value[subgraph.ndata[NID]]
    if isinstance(value, Tensor) and value.shape[:1] == (graph.num_edges(),):
        return value[subgraph.edata[EID]]
    return value


def _random_logits(
    graph: DGLGraph, feat: dict[str, Tensor]
) -> tuple[dict[str, Tensor], dict[Any, Tensor]]:
    """For masks near one half. The edges' are Glorot-normal, as a matrix of all pairs would be."""

    def normal(count: int, std: float) -> Tensor:
        return (std * torch.randn(count, device=graph.device)).requires_grad_()

    for rows in feat.values():
        check_matrix("feat", rows)
    columns = {ntype: normal(rows.shape[1], 0.1) for ntype, rows in feat.items()}
    edges = {}
    for etype in graph.canonical_etypes:
        ends = graph.num_nodes(etype[0]) + graph.num_nodes(etype[2])
        edges[etype] = normal(graph.num_edges(etype), 2 / math.sqrt(max(ends, 1)))
    return columns, edges


def _masks(logits: dict[Any, Tensor]) -> dict[Any, Tensor]:
    return {key: values.sigmoid() for key, values in logits.items()}
