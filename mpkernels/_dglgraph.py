"""The graph class that users see: a ``Graph``, with each topic's functions as its methods."""

from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any, NoReturn, Self

import torch

from mpkernels._errors import DGLError, not_offered
from mpkernels._graphs import (
    fields,
    formats,
    neighbours,
    pickling,
    printing,
    queries,
    slicing,
    views,
)
from mpkernels._graphs.graph import Graph
from mpkernels._passing import multi_update, partial, update
from mpkernels._sparse import graphs as sparse
from mpkernels._structure import (
    export,
    grouped_sampling,
    labor_sampling,
    line_graph,
    mutation,
    negative_sampling,
    neighbour_sampling,
    renumbering,
    simple,
    subgraphs,
    transforms,
)


class DGLGraph(Graph):
    """A directed multigraph, or a batch of them, with tensor fields on its nodes and edges.

    Make one with ``graph``, ``heterograph``, ``create_block``, ``from_scipy`` or their kin.
    """

    __slots__ = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise DGLError("calling DGLGraph is not offered: use mpkernels.graph((src, dst))")

    def int(self) -> Self:
        """The graph with int32 ids."""
        return self.astype(torch.int32)

    def long(self) -> Self:
        """The graph with int64 ids."""
        return self.astype(torch.int64)

    local_var = __copy__ = Graph.clone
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

    batch_num_nodes = queries.batch_num_nodes
    batch_num_edges = queries.batch_num_edges
    set_batch_num_nodes = queries.set_batch_num_nodes
    set_batch_num_edges = queries.set_batch_num_edges

    number_of_nodes = Graph.num_nodes
    number_of_edges = Graph.num_edges
    number_of_src_nodes = Graph.num_src_nodes
    number_of_dst_nodes = Graph.num_dst_nodes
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

    update_all = update.update_all
    apply_edges = update.apply_edges
    apply_nodes = update.apply_nodes
    filter_nodes = update.filter_nodes
    filter_edges = update.filter_edges
    multi_update_all = multi_update.multi_update_all
    send_and_recv = partial.send_and_recv
    pull = partial.pull
    push = partial.push
    prop_nodes = partial.prop_nodes
    prop_edges = partial.prop_edges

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
    sample_neighbors_fused = neighbour_sampling.sample_neighbors_fused
    sample_neighbors_biased = grouped_sampling.sample_neighbors_biased
    sample_etype_neighbors = grouped_sampling.sample_etype_neighbors
    sample_labors = labor_sampling.sample_labors
    select_topk = neighbour_sampling.select_topk
    global_uniform_negative_sampling = negative_sampling.global_uniform_negative_sampling

    adj = sparse.adj
    adjacency_matrix = sparse.adjacency_matrix
    inc = incidence_matrix = export.inc
    adj_external = export.adj_external
    adj_tensors = export.adj_tensors
    to_networkx = export.to_networkx

    __getstate__ = pickling.get_state
    __setstate__ = pickling.set_state
    __repr__ = printing.summary

    if not TYPE_CHECKING:  # or type checkers would accept any name

        def __getattr__(self, name: str) -> NoReturn:
            raise not_offered("a graph", name)


ForkingPickler.register(DGLGraph, pickling.reduce_for_process)
