"""PGExplainer, by Luo and others."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from mpkernels._adjacency.ids import as_integers
from mpkernels._arguments import as_real, checked_chance
from mpkernels._conversion.batching import batch
from mpkernels._conversion.merging import to_homogeneous
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._passing.readout import broadcast_edges
from mpkernels._passing.udf import EdgeBatch
from mpkernels._structure.subgraphs import khop_in_subgraph
from mpkernels.nn._checks import check_matrix
from mpkernels.nn._explain.models import Explainer, checked_logits, frozen, mean_entropy, rows_of
from mpkernels.nn._options import check_sizes


class PGExplainer(Explainer):
    """Trains one network that masks the edges of any graph, from the embeddings of their ends.

    An edge and its reverse get the mean of their masks. Train ``parameters()`` on the loss of
    ``train_step`` or ``train_step_node``. The model's own parameters get no gradient.

    Args:
        model: Is called as ``model(graph, feat, embed=, edge_weight=)``, with one of the two
            keywords. It gives logits, or with ``embed=True`` the nodes' embeddings.
        num_features: The width of the embeddings.
        num_hops: How far the model looks from a node. Only nodes' explanations need it.
        explain_graph: Whether to explain the classes of graphs, or of nodes.
        coff_budget: The penalty on the sum of the mask.
        coff_connect: The penalty on its entropy.
        sample_bias: Keeps the uniform noise of training so far from 0 and from 1.
    """

    edge_mask: Any

    def __init__(
        self,
        model: nn.Module,
        num_features: int,
        num_hops: int | None = None,
        explain_graph: bool = True,
        coff_budget: float = 0.01,
        coff_connect: float = 5e-4,
        sample_bias: float = 0.0,
    ) -> None:
        super().__init__(model)
        check_sizes(1, num_features=num_features)
        check_sizes(num_hops=0 if num_hops is None else num_hops)
        self.graph_explanation, self.num_hops = explain_graph, num_hops
        self.num_features = num_features * (2 if explain_graph else 3)
        self.coff_budget = as_real(coff_budget, "coff_budget")
        self.coff_connect = as_real(coff_connect, "coff_connect")
        self.sample_bias = checked_chance(sample_bias, "sample_bias")
        self.elayers = nn.Sequential(nn.Linear(self.num_features, 64), nn.ReLU(), nn.Linear(64, 1))

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        """The explainer's own, without the model's."""
        return self.elayers.parameters(recurse)

    def set_masks(self, graph: DGLGraph, edge_mask: Tensor | None = None) -> None:
        """Sets the ``edge_mask`` that ``loss`` reads, by default to random values."""
        if edge_mask is None:
            edge_mask = torch.randn(graph.num_edges()) * math.sqrt(2 / max(graph.num_nodes(), 1))
        self.edge_mask = edge_mask.to(graph.device)

    def clear_masks(self) -> None:
        """Forgets the ``edge_mask``."""
        self.edge_mask = None

    def concrete_sample(self, w: Tensor, beta: float = 1.0, training: bool = True) -> Tensor:
        """``sigmoid((w + logistic noise) / beta)``, a relaxed coin toss, or else ``sigmoid(w)``."""
        if not training:
            return w.sigmoid()
        if not as_real(beta, "the temperature") > 0:
            raise DGLError(f"the temperature must be positive, but got {beta}")
        uniform = self.sample_bias + (1 - 2 * self.sample_bias) * torch.rand(w.shape)
        return ((w + uniform.logit().to(w)) / beta).sigmoid()

    def loss(self, prob: Tensor, ori_pred: Tensor) -> Tensor:
        """The cross entropy of ``prob`` with the first classes, plus the last mask's penalties."""
        entropy = mean_entropy(0.01 + 0.98 * self.edge_mask)
        size = self.sparse_mask_values.sum()
        size = (size - self.coff_budget).relu() if self.coff_budget > 0 else size
        surprise = -(prob.gather(-1, ori_pred[..., None]) + 1e-6).log().mean()
        return surprise + self.coff_budget * size + self.coff_connect * entropy

    def train_step(self, graph: DGLGraph, feat: Any, temperature: float, **kwargs: Any) -> Tensor:
        """The loss on a graph or a batch. ``kwargs`` go to the model."""
        probs, _ = self.explain_graph(graph, feat, temperature, training=True, **kwargs)
        with torch.no_grad():
            classes = checked_logits(self.model(graph, feat, embed=False, **kwargs)).argmax(1)
        return self.loss(probs, classes)

    def train_step_node(
        self, nodes: Any, graph: DGLGraph, feat: Any, temperature: float, **kwargs: Any
    ) -> Tensor:
        """The loss on ``nodes``. ``kwargs`` go to the model."""
        probs, _, subgraphs, ids = self.explain_node(
            nodes, graph, feat, temperature, True, **kwargs
        )
        with torch.no_grad():
            logits = self.model(subgraphs, self.batched_feats, embed=False, **kwargs)

        def of_nodes(rows: Any) -> Tensor:
            if not self._is_heterogeneous:
                return rows[ids]
            return torch.cat([rows[ntype][some] for ntype, some in ids.items() if len(some)])

        return self.loss(of_nodes(probs), checked_logits(of_nodes(logits)).argmax(1))

    def explain_graph(
        self,
        graph: DGLGraph,
        feat: Any,
        temperature: float = 1.0,
        training: bool = False,
        **kwargs: Any,
    ) -> tuple[Tensor, Any]:
        """The classes' probabilities under the edge mask, and that mask.

        With ``training``, the mask is drawn by ``concrete_sample`` at this ``temperature``.
        """
        if not self.graph_explanation:
            raise DGLError("to explain graphs, build the explainer with explain_graph=True")
        self._by_type(graph, feat)
        logits, mask = self._run_masked(graph, feat, None, temperature, training, kwargs)
        return checked_logits(logits).softmax(1), mask

    def explain_node(
        self,
        nodes: Any,
        graph: DGLGraph,
        feat: Any,
        temperature: float = 1.0,
        training: bool = False,
        **kwargs: Any,
    ) -> tuple[Any, Any, DGLGraph, Any]:
        """As ``explain_graph``, on a batch of the ``khop_in_subgraph`` of each of ``nodes``.

        It gives the probabilities for all of the batch's nodes, the mask, the batch, and the ids
        that ``nodes`` have in it.
        """
        if self.graph_explanation or self.num_hops is None:
            raise DGLError(
                "to explain nodes, build the explainer with explain_graph=False and num_hops"
            )
        by_type = self._by_type(graph, feat)
        if self._is_heterogeneous and not isinstance(nodes, Mapping):
            raise DGLError(f"nodes must be a dictionary by node type, but got {shown(nodes)}")
        chosen = nodes if self._is_heterogeneous else {graph.ntypes[0]: nodes}
        subgraphs = _neighbourhoods(graph, chosen, self.num_hops)
        by_type = rows_of(subgraphs, by_type)
        for ntype, rows in by_type.items():
            subgraphs.nodes[ntype].data["feat"] = rows
        ids = {t: subgraphs.nodes[t].data["train"].nonzero()[:, 0] for t in subgraphs.ntypes}
        centres, feat = {ntype: ids[ntype] for ntype in chosen}, self._as_given(by_type)
        out, mask = self._run_masked(subgraphs, feat, centres, temperature, training, kwargs)
        logits = self._by_type(subgraphs, out, "the model's output")
        probs = {t: checked_logits(rows).softmax(1) for t, rows in logits.items()}
        if training:
            self.batched_feats = feat
        return self._as_given(probs), mask, subgraphs, self._as_given(ids)

    def _run_masked(
        self,
        graph: DGLGraph,
        feat: Any,
        centres: dict[str, Tensor] | None,
        temperature: float,
        training: bool,
        kwargs: dict[str, Any],
    ) -> tuple[Any, Any]:
        """The model's masked output, and the mask. ``centres`` has a node for each member."""
        self.to(graph.device)
        embed = self._embeddings(graph, feat, kwargs)
        merged = graph.local_var() if graph.is_homogeneous else to_homogeneous(graph)
        merged.ndata["h"] = torch.cat(list(embed.values()))
        if centres is not None:
            own = torch.cat([embed[ntype][ids] for ntype, ids in centres.items()])
            spread = [broadcast_edges(graph, own, etype=e) for e in graph.canonical_etypes]
            merged.edata["own"] = torch.cat(spread)

        def score(edges: EdgeBatch) -> dict[str, Tensor]:
            more = [] if centres is None else [edges.data["own"]]
            return {"w": self.elayers(torch.cat([edges.src["h"], edges.dst["h"], *more], 1))}

        merged.apply_edges(score)
        values = self.concrete_sample(merged.edata["w"][:, 0], temperature, training)
        mask = (values + values[_reverse_edges(merged)]) / 2
        if training:
            self.sparse_mask_values = values
            self.set_masks(graph, mask)
        else:
            self.clear_masks()
        parts = mask.split([graph.num_edges(etype) for etype in graph.canonical_etypes])
        weights = self._as_given(dict(zip(graph.canonical_etypes, parts, strict=True)))
        with frozen(self.model):
            return self.model(graph, feat, edge_weight=weights, **kwargs), weights

    @torch.no_grad()
    def _embeddings(self, graph: DGLGraph, feat: Any, kwargs: dict[str, Any]) -> dict[str, Tensor]:
        """For every node type in order. One that the model leaves out gets zeros."""
        name, width = (
            "the model's embedding",
            self.num_features // (3 - bool(self.graph_explanation)),
        )
        found = self._by_type(graph, self.model(graph, feat, embed=True, **kwargs), name)
        for rows in found.values():
            check_matrix(name, rows, width)
        zeros = next(self.parameters()).new_zeros
        return {
            t: found[t] if t in found else zeros(graph.num_nodes(t), width) for t in graph.ntypes
        }


class HeteroPGExplainer(PGExplainer):
    """``PGExplainer`` for a heterogeneous graph, with the same arguments and methods.

    Nodes, features, embeddings and the nodes' logits are dictionaries by node type. Edge weights
    and masks are dictionaries by canonical edge type.
    """

    _is_heterogeneous = True


def _neighbourhoods(graph: DGLGraph, nodes: Mapping[str, Any], hops: int) -> DGLGraph:
    """A batch of a subgraph for each node, in which the field ``"train"`` marks that node."""
    subgraphs = []
    for own_type, ids in nodes.items():
        for node in as_integers(ids, "nodes").tolist():
            subgraph, new_ids = khop_in_subgraph(graph, {own_type: [node]}, hops)
            for ntype in subgraph.ntypes:
                centre = new_ids[ntype] if ntype == own_type else -1
                subgraph.nodes[ntype].data["train"] = subgraph.nodes(ntype) == centre
            subgraphs.append(subgraph)
    if not subgraphs:
        raise DGLError("nodes must have one or more nodes to explain")
    return batch(subgraphs)


def _reverse_edges(graph: DGLGraph) -> Tensor:
    """For each edge, the id of one in the other direction, or else its own."""
    src, dst, ids = graph.edges("all")
    paired = graph.has_edges_between(dst, src)
    return ids.masked_scatter(paired, graph.edge_ids(dst[paired], src[paired]))
