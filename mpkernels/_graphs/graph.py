"""The graph class. It holds the storage and names the behaviour, which lives in other modules."""

from __future__ import annotations

from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any, NoReturn, Self

import torch

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._errors import DGLError, not_offered
from mpkernels._graphs import (
    copies,
    fields,
    formats,
    neighbours,
    pickling,
    printing,
    processes,
    queries,
    schema,
    slicing,
    views,
)
from mpkernels._graphs.conversion import export
from mpkernels._graphs.passing import all_types, message_passing, partial_passing, typed_passing
from mpkernels._graphs.storage import Canonical, Relation, Table
from mpkernels._graphs.structure import (
    line_graph,
    mutation,
    negative_sampling,
    neighbour_sampling,
    renumbering,
    simple,
    subgraphs,
    transforms,
)

EdgeType = str | Canonical | None


class DGLGraph:
    """A directed multigraph, or a batch of them, with tensor fields on its nodes and edges.

    Make one with ``graph``, ``heterograph``, ``create_block``, ``from_scipy`` or their kin.
    """

    __module__ = "mpkernels"  # the name that pickles hold
    __slots__ = ("__dict__", "__weakref__", "_idtype", "_nodes", "_relations")

    _nodes: Sequence[Table]
    _relations: Sequence[Relation]
    _idtype: torch.dtype

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise DGLError("calling DGLGraph is not offered: use mpkernels.graph((src, dst))")

    @classmethod
    def _assemble(
        cls, nodes: Sequence[Table], relations: Sequence[Relation], idtype: torch.dtype
    ) -> Self:
        g = object.__new__(cls)
        g._nodes, g._relations, g._idtype = nodes, relations, idtype
        return g

    def _with(self, nodes: Sequence[Table], relations: Sequence[Relation]) -> Self:
        """A graph of other parts, with this one's id type and the attributes that users set."""
        g = self._assemble(nodes, relations, self._idtype)
        g.__dict__.update(self.__dict__)
        return g

    def _node_table(self, ntype: str | None) -> Table:
        if ntype is None and len(self._nodes) == 1:
            return self._nodes[0]
        return schema.node_table(self, ntype)

    def _relation(self, etype: EdgeType) -> Relation:
        if etype is None and len(self._relations) == 1:
            return self._relations[0]
        return self._relations[schema.get_etype_id(self, etype)]

    def _canonical(self, relation: Relation) -> Canonical:
        return self._nodes[relation.src].name, relation.edges.name, self._nodes[relation.dst].name

    def _tables(self) -> list[Table]:
        return [*self._nodes, *[relation.edges for relation in self._relations]]

    @property
    def _adjacency(self) -> Adjacency:
        """What ops ask of a graph."""
        return self._relation(None).adjacency

    @property
    def device(self) -> torch.device:
        """Where the structure and every field are."""
        return self._nodes[0].rows.device

    @property
    def idtype(self) -> torch.dtype:
        """The type of the ids and counts that this graph returns: int32 or int64."""
        return self._idtype

    ntypes = property(schema.ntypes)
    srctypes = property(schema.srctypes)
    dsttypes = property(schema.dsttypes)
    etypes = property(schema.etypes)
    canonical_etypes = property(schema.canonical_etypes)
    is_block = property(schema.is_block)
    is_homogeneous = property(schema.is_homogeneous)
    is_unibipartite = property(schema.is_unibipartite)
    to_canonical_etype = schema.to_canonical_etype
    get_ntype_id = schema.get_ntype_id
    get_ntype_id_from_src = schema.get_ntype_id_from_src
    get_ntype_id_from_dst = schema.get_ntype_id_from_dst
    get_etype_id = schema.get_etype_id
    metagraph = schema.metagraph
    __getitem__ = slicing.relation_slice

    ndata = property(views.ndata)
    srcdata = property(views.srcdata)
    dstdata = property(views.dstdata)
    edata = property(views.edata)
    nodes = property(views.nodes)
    srcnodes = property(views.srcnodes)
    dstnodes = property(views.dstnodes)
    edges = property(views.edges)
    node_attr_schemes = fields.node_attr_schemes
    edge_attr_schemes = fields.edge_attr_schemes
    set_n_initializer = fields.set_n_initializer
    set_e_initializer = fields.set_e_initializer

    batch_size = property(queries.batch_size)
    batch_num_nodes = queries.batch_num_nodes
    batch_num_edges = queries.batch_num_edges
    set_batch_num_nodes = queries.set_batch_num_nodes
    set_batch_num_edges = queries.set_batch_num_edges

    num_nodes = number_of_nodes = queries.num_nodes
    num_edges = number_of_edges = queries.num_edges
    num_src_nodes = number_of_src_nodes = queries.num_src_nodes
    num_dst_nodes = number_of_dst_nodes = queries.num_dst_nodes
    all_edges = queries.edges
    find_edges = queries.find_edges
    in_degrees = queries.in_degrees
    out_degrees = queries.out_degrees

    in_edges = neighbours.in_edges
    out_edges = neighbours.out_edges
    predecessors = neighbours.predecessors
    successors = neighbours.successors
    edge_ids = neighbours.edge_ids
    has_nodes = neighbours.has_nodes
    has_edges_between = neighbours.has_edges_between
    is_multigraph = property(neighbours.is_multigraph)

    update_all = message_passing.update_all
    apply_edges = message_passing.apply_edges
    apply_nodes = message_passing.apply_nodes
    filter_nodes = message_passing.filter_nodes
    filter_edges = message_passing.filter_edges
    multi_update_all = typed_passing.multi_update_all
    _softmax_across_types = all_types.edge_softmax  # what ops ask of a typed graph
    send_and_recv = partial_passing.send_and_recv
    pull = partial_passing.pull
    push = partial_passing.push
    prop_nodes = partial_passing.prop_nodes
    prop_edges = partial_passing.prop_edges

    local_scope = copies.local_scope
    clone = local_var = __copy__ = copies.clone
    to = copies.to
    cpu = copies.cpu
    astype = copies.astype
    int = copies.as_int32
    long = copies.as_int64

    create_formats_ = formats.create_formats_
    pin_memory_ = formats.pin_memory_
    unpin_memory_ = formats.unpin_memory_
    is_pinned = formats.is_pinned
    record_stream = formats.record_stream
    formats = formats.formats

    add_self_loop = transforms.add_self_loop
    remove_self_loop = transforms.remove_self_loop
    reverse = transforms.reverse
    to_simple = simple.to_simple
    line_graph = line_graph.line_graph
    reorder_graph = renumbering.reorder_graph

    add_nodes = mutation.add_nodes_in_place
    add_edges = mutation.add_edges_in_place
    remove_nodes = mutation.remove_nodes_in_place
    remove_edges = mutation.remove_edges_in_place

    subgraph = subgraphs.node_subgraph
    edge_subgraph = subgraphs.edge_subgraph
    in_subgraph = subgraphs.in_subgraph
    out_subgraph = subgraphs.out_subgraph
    khop_in_subgraph = subgraphs.khop_in_subgraph
    khop_out_subgraph = subgraphs.khop_out_subgraph
    node_type_subgraph = subgraphs.node_type_subgraph
    edge_type_subgraph = subgraphs.edge_type_subgraph

    sample_neighbors = neighbour_sampling.sample_neighbors
    select_topk = neighbour_sampling.select_topk
    global_uniform_negative_sampling = negative_sampling.global_uniform_negative_sampling

    adj_external = export.adj_external
    adj_tensors = export.adj_tensors
    to_networkx = export.to_networkx

    __getstate__ = pickling.get_state
    __setstate__ = pickling.set_state
    __repr__ = printing.summary

    if not TYPE_CHECKING:  # or type checkers would accept any name

        def __getattr__(self, name: str) -> NoReturn:
            raise not_offered("a graph", name)


def checked_graph(graph: object) -> DGLGraph:
    if not isinstance(graph, DGLGraph):
        raise DGLError(
            f"Expected an mpkernels graph, but got {type(graph)}. For one of DGL's, see from_dgl"
        )
    return graph


ForkingPickler.register(DGLGraph, processes.reduce)
