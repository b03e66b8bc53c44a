"""What turns a minibatch of nodes into blocks."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from mpkernels._adjacency.ids import as_integer
from mpkernels._errors import DGLError
from mpkernels._graphs.conversion.construct import Device
from mpkernels._graphs.graph import DGLGraph
from mpkernels._graphs.storage import NID
from mpkernels._graphs.structure.neighbour_sampling import (
    host_csr,
    random_choices,
    sample_block,
    seed_end,
    with_fanout,
)
from mpkernels._graphs.structure.pieces import chosen_nodes
from mpkernels._graphs.structure.rewiring import refuse_block
from mpkernels.dataloading._delivery import Names, prefetch_edges, prefetch_nodes, to_device


class Sampler:
    """The base of all that a ``DataLoader`` samples with. Subclasses define ``sample``."""

    def sample(self, g: DGLGraph, indices: Any) -> Any:
        """Anything made from one minibatch of the loader's indices."""
        raise NotImplementedError(f"{type(self).__name__} must define sample")

    def _build_indexes(self, g: DGLGraph) -> None:
        """Builds what sampling caches in the graph, or each worker would, in each epoch."""
        g.create_formats_()


def build_indexes(sampler: object, g: DGLGraph) -> None:
    if isinstance(sampler, Sampler):
        sampler._build_indexes(g)
    else:
        g.create_formats_()


class BlockSampler(Sampler):
    """The base of samplers that give a block for each layer. Subclasses define ``sample_blocks``.

    A block's fields are gathered when they are first read. Those named here, in lists or in lists
    by type, are gathered at once: for the first block's sources, for the last block's
    destinations, and for the edges of all.
    """

    prefetch_node_feats: Names = ()
    prefetch_labels: Names = ()
    prefetch_edge_feats: Names = ()
    output_device: Device = None

    def __init__(
        self,
        prefetch_node_feats: Names | None = None,
        prefetch_labels: Names | None = None,
        prefetch_edge_feats: Names | None = None,
        output_device: Device = None,
    ) -> None:
        self.prefetch_node_feats = prefetch_node_feats or []
        self.prefetch_labels = prefetch_labels or []
        self.prefetch_edge_feats = prefetch_edge_feats or []
        self.output_device = output_device

    def sample_blocks(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        """The input nodes, the output nodes and the blocks, the first layer's first."""
        raise NotImplementedError(f"{type(self).__name__} must define sample_blocks")

    def sample(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        """The result of ``sample_blocks``, with its fields prefetched, on ``output_device``."""
        inputs, outputs, blocks = self.sample_blocks(g, seed_nodes, exclude_eids=exclude_eids)
        prefetch_nodes(g, blocks[0], "u", self.prefetch_node_feats)
        prefetch_nodes(g, blocks[-1], "v", self.prefetch_labels)
        for block in blocks:
            prefetch_edges(g, block, self.prefetch_edge_feats)
        return to_device((inputs, outputs, blocks), self.output_device)


class NeighborSampler(BlockSampler):
    """For layer i, ``fanouts[i]`` random in-edges of each node: a number, or one by edge type.

    ``prob``, ``replace`` and a fanout of -1 are as in ``sample_neighbors``. ``mask`` names a field
    of the edges that may be drawn. With ``edge_dir="out"``, out-edges are drawn and turned round.
    Sampling and renumbering are always fused, whatever ``fused`` is.
    """

    def __init__(
        self,
        fanouts: Sequence[Any],
        edge_dir: str = "in",
        prob: str | None = None,
        mask: str | None = None,
        replace: bool = False,
        prefetch_node_feats: Names | None = None,
        prefetch_labels: Names | None = None,
        prefetch_edge_feats: Names | None = None,
        output_device: Device = None,
        fused: bool = True,
    ) -> None:
        super().__init__(prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device)
        if isinstance(fanouts, Mapping | str) or not (hasattr(fanouts, "__len__") and len(fanouts)):
            raise DGLError(
                f"fanouts must be a list with an item for each layer, not {fanouts!r:.80}"
            )
        if prob is not None and mask is not None:
            raise DGLError("give prob or mask, not both: a weight of 0 masks an edge")
        seed_end(edge_dir)
        self.fanouts, self.edge_dir, self.replace, self.fused = fanouts, edge_dir, replace, fused
        self.prob = mask if prob is None else prob

    def sample_blocks(
        self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None
    ) -> tuple[Any, Any, list[DGLGraph]]:
        refuse_block(g, type(self).__name__)
        end, nodes = seed_end(self.edge_dir), chosen_nodes(g, seed_nodes)
        choices = random_choices(g, end, self.prob, self.replace, exclude_eids)
        blocks: list[DGLGraph] = []
        for fanout in reversed(self.fanouts):
            block, nodes = sample_block(g, end, nodes, with_fanout(g, choices, fanout))
            blocks.insert(0, block)
        if not isinstance(seed_nodes, Mapping | Tensor):
            seed_nodes = blocks[-1].dstdata[NID]
        return blocks[0].srcdata[NID], seed_nodes, blocks

    def _build_indexes(self, g: DGLGraph) -> None:
        for relation in g._relations:
            host_csr(relation.adjacency, seed_end(self.edge_dir))


class MultiLayerFullNeighborSampler(NeighborSampler):
    """Every edge, for each of ``num_layers``. ``kwargs`` are those of ``NeighborSampler``."""

    def __init__(self, num_layers: int, **kwargs: Any) -> None:
        if as_integer(num_layers, "num_layers") < 1:
            raise DGLError(f"num_layers must be at least 1, but got {num_layers}")
        super().__init__([-1] * num_layers, **kwargs)


MultiLayerNeighborSampler = NeighborSampler
