"""What turns a minibatch of nodes into blocks."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.data import get_worker_info

from mpkernels._arguments import as_names, at_least
from mpkernels._backends.contraction import End
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Device, resolve_device
from mpkernels._graphs.lazy import add_later
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.storage import NID, Table
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels._structure.extraction import by_type, chosen_nodes
from mpkernels._structure.neighbour_sampling import (
    host_csr,
    random_options,
    sample_block,
    seed_end,
    with_fanout,
)
from mpkernels._structure.rewiring import refuse_block
from mpkernels._torch import tree_iter, tree_map

Names = Sequence[str] | Mapping[Any, Sequence[str]]
"""Names of fields, alone or by type."""


class Step(NamedTuple):
    """The minibatch that a loader is sampling: its graph, its epoch's key and its place there."""

    graph: DGLGraph
    key: int
    number: int = 0


current_step: ContextVar[Step | None] = ContextVar("step", default=None)


class Sampler:
    """The base of all that a ``DataLoader`` samples with. Subclasses define ``sample``."""

    def sample(self, g: DGLGraph, indices: Any) -> Any:
        """Anything made from one minibatch of the loader's indices."""
        raise NotImplementedError(f"{type(self).__name__} must define sample")

    def _build_indexes(self, g: DGLGraph) -> None:
        """Builds what sampling caches in the graph, or each worker would, in each epoch."""
        g.create_formats_()


def check_sampler(sampler: object, name: str) -> None:
    if isinstance(sampler, type) or not callable(getattr(sampler, "sample", None)):
        raise DGLError(f"{name} must have a method sample, but got {shown(sampler)}")


def build_indexes(sampler: object, g: DGLGraph) -> None:
    if isinstance(sampler, Sampler):
        sampler._build_indexes(g)
    else:
        g.create_formats_()


def build_csrs(g: DGLGraph, *ends: End) -> None:
    for relation in g._relations:
        for end in ends:
            host_csr(relation.adjacency, end)


class BlockSampler(Sampler):
    """The base of samplers that give a block for each layer. Subclasses define ``sample_blocks``.

    A block's fields are gathered when they are first read, but for those named here, in lists or
    in lists by type, which are gathered at once.

    Args:
        prefetch_node_feats: Fields of the first block's sources.
        prefetch_labels: Fields of the last block's destinations.
        prefetch_edge_feats: Fields of the edges of every block.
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
        self.prefetch_node_feats = checked_names(prefetch_node_feats)
        self.prefetch_labels = checked_names(prefetch_labels)
        self.prefetch_edge_feats = checked_names(prefetch_edge_feats)
        self.output_device = output_device

    def sample_blocks(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        """The input nodes, the output nodes and the blocks, the first layer's first."""
        raise NotImplementedError(f"{type(self).__name__} must define sample_blocks")

    def sample(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        """The result of ``sample_blocks``, with its fields prefetched, on ``output_device``."""
        inputs, outputs, blocks = self.sample_blocks(g, seed_nodes, exclude_eids=exclude_eids)
        self._prefetch_fields(g, blocks)
        return to_device((inputs, outputs, blocks), self.output_device)

    def assign_lazy_features(self, result: Any) -> Any:
        """For a subclass's own ``sample``: in a loader, prefetches the fields of its ``result``."""
        if step := current_step.get():
            self._prefetch_fields(step.graph, result[2])
        return result

    def _prefetch_fields(self, g: DGLGraph, blocks: Sequence[DGLGraph]) -> None:
        if self.prefetch_node_feats:
            prefetch_nodes(g, blocks[0], self.prefetch_node_feats, "u")
        if self.prefetch_labels:
            prefetch_nodes(g, blocks[-1], self.prefetch_labels, "v")
        for block in blocks:
            prefetch_edges(g, block, self.prefetch_edge_feats)


class NeighborSampler(BlockSampler):
    """For layer i, ``fanouts[i]`` random in-edges of each node: a number, or one by edge type.

    ``prob``, ``replace`` and a fanout of -1 are as in ``sample_neighbors``. ``mask`` names a field
    of the edges that may be drawn. With ``edge_dir="out"``, out-edges are drawn and reversed.
    Sampling and renumbering are always fused, whatever ``fused`` is. The other arguments are
    ``BlockSampler``'s.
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
        self.fanouts = checked_fanouts(fanouts)
        if prob is not None and mask is not None:
            raise DGLError("give prob or mask, not both: a weight of 0 masks an edge")
        seed_end(edge_dir)
        self.edge_dir, self.replace, self.fused = edge_dir, replace, fused
        self.prob = mask if prob is None else prob

    def sample_blocks(
        self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None
    ) -> tuple[Any, Any, list[DGLGraph]]:
        refuse_block(g, type(self).__name__)
        end, nodes = seed_end(self.edge_dir), chosen_nodes(g, seed_nodes)
        options = random_options(g, end, self.prob, self.replace, exclude_eids)
        blocks: list[DGLGraph] = []
        for fanout in reversed(self.fanouts):
            block, nodes = sample_block(g, end, nodes, with_fanout(g, options, fanout))
            blocks.insert(0, block)
        return with_end_nodes(blocks, seed_nodes)

    def _build_indexes(self, g: DGLGraph) -> None:
        build_csrs(g, seed_end(self.edge_dir))


class MultiLayerFullNeighborSampler(NeighborSampler):
    """Every edge, for each of ``num_layers``. ``kwargs`` are those of ``NeighborSampler``."""

    def __init__(self, num_layers: int, **kwargs: Any) -> None:
        check_count(at_least(1, num_layers, "num_layers"), "the layers")
        check_room_for_ids(num_layers, f"the fanouts of {num_layers} layers")
        super().__init__([-1] * num_layers, **kwargs)


MultiLayerNeighborSampler = NeighborSampler


def with_end_nodes(blocks: list[DGLGraph], seed_nodes: Any) -> tuple[Any, Any, list[DGLGraph]]:
    """The input nodes, the output nodes and the blocks."""
    if not isinstance(seed_nodes, Mapping | Tensor):
        seed_nodes = blocks[-1].dstdata[NID]
    return blocks[0].srcdata[NID], seed_nodes, blocks


def checked_fanouts(fanouts: Any) -> Sequence[Any]:
    is_array = isinstance(fanouts, Tensor | np.ndarray) and fanouts.ndim
    is_list = isinstance(fanouts, Sequence) and not isinstance(fanouts, str | bytes)
    if not ((is_array or is_list) and len(fanouts)):
        raise DGLError(f"fanouts must be a list with an item for each layer, not {shown(fanouts)}")
    return fanouts


def checked_names(names: Any) -> Any:
    if isinstance(names, Mapping):
        return {key: checked_names(of_type) for key, of_type in names.items()}
    if isinstance(names, str):
        raise DGLError(f"the fields to prefetch must be a list of names, but got {names!r}")
    return as_names(names, "the fields to prefetch")


def prefetch_nodes(g: DGLGraph, subgraph: DGLGraph, names: Names, end: End | None = None) -> None:
    for ntype, name in _each(names):
        _prefetch(g._node_table(ntype), subgraph._node_table(ntype, end), name)


def prefetch_edges(g: DGLGraph, subgraph: DGLGraph, names: Names) -> None:
    for etype, name in _each(names):
        position = g.get_etype_id(etype)  # The subgraph's relation may be reversed.
        _prefetch(g._relations[position].edges, subgraph._relations[position].edges, name)


def _each(names: Names) -> list[tuple[Any, str]]:
    return [(key, name) for key, of_type in by_type(names).items() for name in of_type]


def _prefetch(whole: Table, part: Table, name: str) -> None:
    """A subgraph that was built without the field gets it through its old ids."""
    if name not in part.fields:
        add_later(part, name, whole.read(name), rows_of(whole, part.read(NID)))
    # A gradient cannot cross from a worker, so a learned field waits for the trainer.
    if not (get_worker_info() and name in whole.fields and whole.read(name).requires_grad):
        part.fields[name] = part.read(name)


def to_device(minibatch: Any, device: Device) -> Any:
    """Moves the graphs and tensors in any nest of tuples, lists and dicts."""
    if device is None:
        return minibatch
    device = resolve_device(device)
    # tree_map leaves a reference cycle behind, so it is called only if something has to move.
    if all(x.device == device for x in tree_iter(minibatch, _is_movable) if _is_movable(x)):
        return minibatch
    return tree_map(lambda x: x.to(device) if _is_movable(x) else x, minibatch, is_leaf=_is_movable)


def _is_movable(item: Any) -> bool:
    return isinstance(item, DGLGraph | Tensor)
