"""Dropping edges from a sample after it is drawn."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.ids import as_integers
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import EID
from mpkernels._structure.extraction import by_type, no_ids


class EidExcluder:
    """For a sampler of your own: drops the edges whose ``edata[EID]`` is among ``exclude_eids``."""

    def __init__(self, exclude_eids: Any) -> None:
        by_etype = by_type(exclude_eids).items()
        self.exclude_eids = {etype: as_integers(ids, "exclude_eids") for etype, ids in by_etype}

    def __call__(self, frontier: DGLGraph, weights: Sequence[Tensor] | None = None) -> Any:
        """The other edges, and if ``weights`` has a tensor for each edge type, their weights."""
        g = checked_graph(frontier)
        lost = {g.get_etype_id(t): ids.to(g.device) for t, ids in self.exclude_eids.items()}
        masks = [
            ~torch.isin(r.edges.dense(EID), lost.get(i, no_ids(g)))
            for i, r in enumerate(g._relations)
        ]
        kept = dict(zip(g.canonical_etypes, masks, strict=True))
        subgraph = g.edge_subgraph(kept, relabel_nodes=False, store_ids=False)
        if weights is None:
            return subgraph
        found, counts = [len(x) for x in weights], [len(mask) for mask in masks]
        if any(n not in (0, count) or count is None for n, count in zip_longest(found, counts)):
            raise DGLError(f"the edge types have {counts} edges, but weights has {found}")
        return subgraph, [x[mask] if len(x) else x for x, mask in zip(weights, masks, strict=True)]
