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
    export,
    message_passing,
    pickling,
    processes,
    queries,
    transforms,
)
from mpkernels._graphs.storage import FieldView, Relation, Table, describe

EdgeType = str | tuple[str, str, str] | None


class DGLGraph:
    """A directed multigraph, or a batch of them, with tensor fields on its nodes and edges.

    Make one with ``graph``, ``from_scipy``, ``from_networkx``, ``rand_graph`` or ``batch``.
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
        for table in self._nodes:
            if table.name == ntype:
                return table
        names = [table.name for table in self._nodes]
        raise DGLError(f"the node type must be one of {names}, but got {ntype!r}")

    def _relation(self, etype: EdgeType) -> Relation:
        if etype is None and len(self._relations) == 1:
            return self._relations[0]
        for relation in self._relations:
            if etype in (relation.edges.name, self._canonical(relation)):
                return relation
        names = [self._canonical(relation) for relation in self._relations]
        raise DGLError(f"the edge type must be one of {names}, but got {etype!r}")

    def _canonical(self, relation: Relation) -> tuple[str, str, str]:
        return self._nodes[relation.src].name, relation.edges.name, self._nodes[relation.dst].name

    def _tables(self) -> list[Table]:
        return [*self._nodes, *[relation.edges for relation in self._relations]]

    @property
    def _adjacency(self) -> Adjacency:
        """What ops ask of a graph."""
        return self._relation(None).adjacency

    @property
    def ndata(self) -> FieldView:
        """The node fields: tensors with a row for each node."""
        return FieldView(self._node_table(None))

    @property
    def edata(self) -> FieldView:
        """The edge fields: tensors with a row for each edge, in the order of the edges."""
        return FieldView(self._relation(None).edges)

    @property
    def srcdata(self) -> FieldView:
        """The fields of the nodes that edges may start at."""
        return FieldView(self._nodes[self._relation(None).src])

    @property
    def dstdata(self) -> FieldView:
        """The fields of the nodes that edges may end at."""
        return FieldView(self._nodes[self._relation(None).dst])

    @property
    def device(self) -> torch.device:
        """Where the structure and every field are."""
        return self._nodes[0].rows.device

    @property
    def idtype(self) -> torch.dtype:
        """The type of the ids and counts that this graph returns: int32 or int64."""
        return self._idtype

    @property
    def is_block(self) -> bool:
        """Whether a node type has one set of nodes as sources and another as destinations."""
        return len({table.name for table in self._nodes}) < len(self._nodes)

    batch_size = property(queries.batch_size)
    batch_num_nodes = queries.batch_num_nodes
    batch_num_edges = queries.batch_num_edges
    set_batch_num_nodes = queries.set_batch_num_nodes
    set_batch_num_edges = queries.set_batch_num_edges

    num_nodes = number_of_nodes = queries.num_nodes
    num_edges = number_of_edges = queries.num_edges
    num_src_nodes = number_of_src_nodes = queries.num_src_nodes
    num_dst_nodes = number_of_dst_nodes = queries.num_dst_nodes
    nodes = queries.nodes
    edges = all_edges = queries.edges
    find_edges = queries.find_edges
    in_degrees = queries.in_degrees
    out_degrees = queries.out_degrees

    update_all = message_passing.update_all
    apply_edges = message_passing.apply_edges
    apply_nodes = message_passing.apply_nodes

    local_scope = copies.local_scope
    clone = local_var = __copy__ = copies.clone
    to = copies.to
    cpu = copies.cpu
    astype = copies.astype
    int = copies.as_int32
    long = copies.as_int64

    add_self_loop = transforms.add_self_loop
    remove_self_loop = transforms.remove_self_loop
    reverse = transforms.reverse

    adj_external = export.adj_external
    adj_tensors = export.adj_tensors
    to_networkx = export.to_networkx

    __getstate__ = pickling.get_state
    __setstate__ = pickling.set_state

    def __repr__(self) -> str:
        facts = [f"num_nodes={self.num_nodes()}", f"num_edges={self.num_edges()}"]
        if self.batch_size != 1:
            facts.append(f"batch_size={self.batch_size}")
        if self.idtype != torch.int64:
            facts.append(f"idtype={self.idtype}")
        if self.device.type != "cpu":
            facts.append(f"device='{self.device}'")
        lines = [", ".join(facts)]
        for table in self._tables():
            if fields := [f"{name!r}: {describe(value)}" for name, value in table.fields.items()]:
                lines.append(f"{table.kind[0]}data={{{', '.join(fields)}}}")
        return "Graph(" + ",\n      ".join(lines) + ")"

    if not TYPE_CHECKING:  # or type checkers would accept any name

        def __getattr__(self, name: str) -> NoReturn:
            raise not_offered("a graph", name)


def checked_graph(graph: object) -> DGLGraph:
    if not isinstance(graph, DGLGraph):
        raise DGLError(f"Expected an mpkernels graph, but got {type(graph)}")
    return graph


ForkingPickler.register(DGLGraph, processes.reduce)
