"""SubgraphX, by Yuan and others."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from mpkernels._adjacency.ids import checked_ids
from mpkernels._arguments import as_real, at_least
from mpkernels._conversion.merging import to_homogeneous
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._random import generator
from mpkernels.nn._explain.models import Explainer, checked_logits
from mpkernels.nn._options import check_sizes

Nodes = tuple[int, ...]
"""Sorted ids, with the node types one after another."""


@dataclass(eq=False)
class _State:
    """A subgraph in the search tree."""

    nodes: Nodes
    score: float
    visits: int = 0
    total_reward: float = 0.0
    children: list["_State"] = field(default_factory=list)


class SubgraphX(Explainer):
    """Finds a small connected subgraph that a graph's class rests on, by Monte Carlo tree search.

    Each move prunes a node. A subgraph's score is its Shapley value: how much its features raise
    the probability of the class, on average over which of the nodes around it have theirs.

    Args:
        model: Is called as ``model(graph, feat)``, and gives the graph's logits. It is put in
            evaluation mode.
        num_hops: The model's number of layers. The nodes around a subgraph are those fewer than so
            many hops away.
        coef: The larger it is, the more the search explores.
        high2low: Whether to try pruning the nodes of the highest degree, or of the lowest.
        num_child: How many nodes to try pruning from each subgraph.
        num_rollouts: How often to search from the whole graph down to a small subgraph.
        node_min: A subgraph of at most so many nodes is small.
        shapley_steps: The number of samples for a Shapley value.
        log: Whether to print a line for each rollout.
    """

    def __init__(
        self,
        model: nn.Module,
        num_hops: int,
        coef: float = 10.0,
        high2low: bool = True,
        num_child: int = 12,
        num_rollouts: int = 20,
        node_min: int = 3,
        shapley_steps: int = 100,
        log: bool = False,
    ) -> None:
        super().__init__(model)
        check_sizes(num_hops=num_hops)
        check_sizes(1, num_child=num_child, num_rollouts=num_rollouts)
        check_sizes(1, node_min=node_min, shapley_steps=shapley_steps)
        self.num_hops, self.coef, self.high2low = num_hops, as_real(coef, "coef"), high2low
        self.num_child, self.num_rollouts = num_child, num_rollouts
        self.node_min, self.shapley_steps, self.log = node_min, shapley_steps, log

    def explain_graph(self, graph: DGLGraph, feat: Any, target_class: int, **kwargs: Any) -> Any:
        """The ids of the best small subgraph's nodes. ``kwargs`` go to the model."""
        self._by_type(graph, feat)
        if graph.num_nodes() <= self.node_min:
            raise DGLError(
                f"the graph needs more than node_min={self.node_min} nodes, "
                f"but has {graph.num_nodes()}"
            )
        self.model.eval()
        self.graph, self.feat, self.kwargs = graph, feat, kwargs
        self.target_class = at_least(0, target_class, "target_class")
        self._neighbours: list[list[int]] = [[] for _ in range(graph.num_nodes())]
        for u, v in torch.stack(to_homogeneous(graph).edges(), 1).tolist():
            self._neighbours[u].append(v)
            self._neighbours[v].append(u)

        root, states = _State(tuple(range(graph.num_nodes())), 0.0), dict[Nodes, _State]()
        for rollout in range(1, self.num_rollouts + 1):
            self._roll_out(root, states)
            if self.log:
                print(f"Rollout {rollout}/{self.num_rollouts}: {len(states)} subgraphs scored")
        small = [state for state in states.values() if len(state.nodes) <= self.node_min]
        return self._ids(max(small, key=lambda state: state.score).nodes)

    @torch.no_grad()
    def shapley(self, subgraph_nodes: Any) -> float:
        """The Shapley value of some nodes of the graph that was last explained."""
        graph, own, start = self.graph, set(), 0
        by_type = subgraph_nodes if self._is_heterogeneous else {graph.ntypes[0]: subgraph_nodes}
        for ntype in graph.ntypes:
            ids, count = checked_ids(by_type.get(ntype, []), graph.num_nodes(ntype), "the nodes")
            own.update((ids + start).tolist())
            start += count
        region = own
        for _ in range(self.num_hops - 1):
            region = region.union(*(self._neighbours[node] for node in region))
        players, random = sorted(region - own), generator()

        @cache  # A few players have fewer coalitions than there are samples.
        def gain(absent: frozenset[int]) -> float:
            return self._probability(absent) - self._probability(absent | own)

        sizes = random.integers(len(players) + 1, size=self.shapley_steps)
        samples = (frozenset(random.permutation(players)[:size].tolist()) for size in sizes)
        return sum(map(gain, samples)) / self.shapley_steps

    def _probability(self, absent: Iterable[int]) -> float:
        """That of the target class, if the ``absent`` nodes' features are zeros."""
        present = self._split(~self._mask(absent))
        feat = self.feat if self._is_heterogeneous else {self.graph.ntypes[0]: self.feat}
        masked = {t: x * present[t].view(-1, *[1] * (x.dim() - 1)) for t, x in feat.items()}
        logits = checked_logits(self.model(self.graph, self._as_given(masked), **self.kwargs))
        if self.target_class >= logits.shape[1]:
            raise DGLError(f"target_class must be below {logits.shape[1]}, not {self.target_class}")
        return float(logits.softmax(1)[:, self.target_class].mean())

    def _roll_out(self, state: _State, states: dict[Nodes, _State]) -> None:
        path = []
        while len(state.nodes) > self.node_min:
            if not state.children:
                for nodes in self._pruned(state.nodes):
                    if nodes not in states:
                        states[nodes] = _State(nodes, self.shapley(self._ids(nodes)))
                    state.children.append(states[nodes])
            path.append(state := self._most_promising(state.children))
        for visited in path:
            visited.visits += 1
            visited.total_reward += state.score

    def _most_promising(self, children: list[_State]) -> _State:
        urge = self.coef * math.sqrt(sum(child.visits for child in children))
        return max(
            children,
            key=lambda c: c.total_reward / max(c.visits, 1) + urge * c.score / (1 + c.visits),
        )

    def _pruned(self, nodes: Nodes) -> Iterable[Nodes]:
        """For each node that is tried, the largest component that is left without it."""
        kept = set(nodes)
        degrees = torch.tensor([sum(v in kept for v in self._neighbours[u]) for u in nodes])
        tried = degrees.topk(min(self.num_child, len(nodes)), largest=bool(self.high2low)).indices
        return dict.fromkeys(self._largest_component(kept - {nodes[i]}) for i in tried.tolist())

    def _largest_component(self, left: set[int]) -> Nodes:
        largest: list[int] = []
        for start in sorted(left):
            component = [start] if start in left else []
            left.discard(start)
            for node in component:  # It grows meanwhile.
                reached = left.intersection(self._neighbours[node])
                component.extend(reached)
                left -= reached
            largest = max(largest, component, key=len)
        return tuple(sorted(largest))

    def _mask(self, nodes: Iterable[int]) -> Tensor:
        mask = torch.zeros(len(self._neighbours), dtype=torch.bool, device=self.graph.device)
        mask[list(nodes)] = True
        return mask

    def _split(self, rows: Tensor) -> dict[str, Tensor]:
        ntypes = self.graph.ntypes
        return dict(zip(ntypes, rows.split(list(map(self.graph.num_nodes, ntypes))), strict=True))

    def _ids(self, nodes: Nodes) -> Any:
        masks = self._split(self._mask(nodes))
        return self._as_given({t: self.graph.nodes(t)[mask] for t, mask in masks.items()})


class HeteroSubgraphX(SubgraphX):
    """``SubgraphX`` for a heterogeneous graph, with the same arguments and methods.

    Features and the subgraph's nodes are dictionaries by node type.
    """

    _is_heterogeneous = True
