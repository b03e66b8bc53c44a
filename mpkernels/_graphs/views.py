"""What ``g.ndata``, ``g.nodes[...]`` and their kin give: fields by type, and by ids."""

from collections.abc import Hashable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

from torch import Tensor

from mpkernels._adjacency.ids import ALL, id_range, is_all
from mpkernels._arguments import checked_name
from mpkernels._backends.contraction import End
from mpkernels._errors import DGLError
from mpkernels._graphs import queries
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.neighbours import selected_edges
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import FieldView, Table, as_fields

# A field is a tensor where there is one type, and a dict of tensors where there are several.
Data = MutableMapping[str, Any]


def ndata(g: Graph) -> Data:
    """The node fields: tensors with a row for each node, in dicts by type if there are several."""
    return FieldView(g._nodes[0]) if len(g._nodes) == 1 else _node_data(g, None)


def srcdata(g: Graph) -> Data:
    """The fields of the nodes that edges may start at."""
    return FieldView(g._nodes[0]) if len(g._nodes) == 1 else _node_data(g, "u")


def dstdata(g: Graph) -> Data:
    """The fields of the nodes that edges may end at."""
    return FieldView(g._nodes[0]) if len(g._nodes) == 1 else _node_data(g, "v")


def edata(g: Graph) -> Data:
    """The edge fields: tensors with a row for each edge, in dicts by type if there are several."""
    return FieldView(g._relations[0].edges) if len(g._relations) == 1 else _EdgeFieldsByType(g)


def _node_data(g: Graph, end: End | None) -> Data:
    tables = g._node_tables(end)
    return FieldView(tables[0]) if len(tables) == 1 else _NodeFieldsByType(g, end)


class _FieldsByType(MutableMapping[str, dict[Any, Tensor]]):
    """Each field as a dict from the types that have it to their tensors."""

    kind: str

    def _tables(self) -> Mapping[Hashable, Table]:
        raise NotImplementedError

    def _table(self, key: Any) -> Table:
        raise NotImplementedError

    def __getitem__(self, name: str) -> dict[Any, Tensor]:
        name, tables = checked_name(name), self._tables().items()
        return {key: table.fields[name] for key, table in tables if name in table.fields}

    def __setitem__(self, name: str, value: Mapping[Any, Tensor]) -> None:
        self.update({checked_name(name): value})

    def __delitem__(self, name: str) -> None:
        for table in self._tables().values():
            table.fields.pop(checked_name(name), None)

    def __contains__(self, name: object) -> bool:
        return any(name in table.fields for table in self._tables().values())

    def __iter__(self) -> Iterator[str]:
        return iter({name: None for table in self._tables().values() for name in table.fields})

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __repr__(self) -> str:
        return repr(dict(self))

    def update(self, other: Any = (), /, **fields: Mapping[Any, Tensor]) -> None:
        """Sets several fields: all of them or, on an error, none."""
        writes = []
        for name, by_type in as_fields(other, fields).items():
            if not isinstance(by_type, Mapping):
                raise DGLError(
                    f"there are several {self.kind} types, so field {name!r} must be a dict from "
                    f"types to tensors, but got {type(by_type).__name__}"
                )
            writes += [(self._table(key), name, value) for key, value in by_type.items()]
        for table, name, value in writes:
            table.check(name, value, table.rows.total)
        for table, name, value in writes:
            table.fields[name] = value


class _NodeFieldsByType(_FieldsByType):
    kind = "node"

    def __init__(self, g: Graph, end: End | None) -> None:
        self._graph = g
        self._end: End | None = end

    def _tables(self) -> Mapping[Hashable, Table]:
        tables: dict[Hashable, Table] = {}
        for table in self._graph._node_tables(self._end):
            tables.setdefault(table.name, table)
        return tables

    def _table(self, key: Any) -> Table:
        return self._graph._node_table(key, self._end)


class _EdgeFieldsByType(_FieldsByType):
    kind = "edge"

    def __init__(self, g: Graph) -> None:
        self._graph = g

    def _tables(self) -> Mapping[Hashable, Table]:
        g = self._graph
        return {g._canonical(relation): relation.edges for relation in g._relations}

    def _table(self, key: Any) -> Table:
        return self._graph._relation(key).edges


class _Rows(FieldView):
    """Some rows of a table's fields. Setting them gives the table a new tensor."""

    __slots__ = ("_ids",)

    def __init__(self, table: Table, ids: Tensor) -> None:
        self._table, self._ids = table, ids

    def __getitem__(self, name: str) -> Tensor:
        return self._table.gather(name, self._ids)

    def __setitem__(self, name: str, value: Tensor) -> None:
        self._table.write({checked_name(name): value}, self._ids)

    def __delitem__(self, name: str) -> None:
        raise DGLError(f"some rows of {name!r} cannot be deleted, only the whole field")

    def __repr__(self) -> str:
        return repr(dict(self))

    def update(self, other: Any = (), /, **fields: Tensor) -> None:
        """Sets these rows of several fields: all of them or, on an error, none."""
        self._table.write(as_fields(other, fields), self._ids)


class Selection(NamedTuple):
    """Some or all nodes or edges of one type."""

    data: FieldView


class NodeView:
    """``nodes()`` gives ids. ``nodes[ntype]``, ``[ids]`` and ``[ids, ntype]`` have ``data``."""

    __slots__ = ("_end", "_graph")

    def __init__(self, g: Graph, end: End | None = None) -> None:
        self._graph = g
        self._end: End | None = end

    def __call__(self, ntype: str | None = None) -> Tensor:
        g = self._graph
        count = g._node_table(ntype, self._end).rows.total
        return id_range(count, g.idtype, g.device, "the ids of all nodes")

    def __getitem__(self, key: Any) -> Selection:
        if key is None or isinstance(key, str):
            ids, ntype = ALL, key
        elif isinstance(key, tuple) and len(key) == 2:
            ids, ntype = key
        else:
            ids, ntype = key, None
        table = self._graph._node_table(ntype, self._end)
        whole = _is_whole(ids)
        return Selection(FieldView(table) if whole else _Rows(table, queries.rows_of(table, ids)))

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("a view of nodes is not iterable: call it for the ids")


class EdgeView:
    """``edges()`` gives ids. ``edges[etype]``, ``[ids]`` and ``[src, dst]`` have ``data``."""

    __slots__ = ("_graph",)

    def __init__(self, g: Graph) -> None:
        self._graph = g

    def __call__(self, form: str = "uv", order: str | None = "eid", etype: EdgeType = None) -> Any:
        return queries.edges(self._graph, form, order, etype)

    def __getitem__(self, key: Any) -> Selection:
        g = self._graph
        if key is None or isinstance(key, str) or (isinstance(key, tuple) and len(key) == 3):
            return Selection(FieldView(g._relation(key).edges))
        relation = g._relation(None)
        if _is_whole(key):
            return Selection(FieldView(relation.edges))
        return Selection(_Rows(relation.edges, selected_edges(g, relation, key)))

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("a view of edges is not iterable: call it for the ids")


def _is_whole(ids: Any) -> bool:
    if isinstance(ids, slice) and ids != slice(None):
        raise DGLError(f"the only slice of nodes or edges is ':', but got {ids}")
    return isinstance(ids, slice) or is_all(ids)


def nodes(g: Graph) -> NodeView:
    """The nodes, to call or to index.

    ``g.nodes(ntype=None)`` gives their ids. ``g.nodes[ntype].data`` has one type's fields, and
    ``g.nodes[ids].data`` or ``g.nodes[ids, ntype].data`` some of their rows.
    """
    return NodeView(g)


def srcnodes(g: Graph) -> NodeView:
    """As ``nodes``, for the source types."""
    return NodeView(g, "u")


def dstnodes(g: Graph) -> NodeView:
    """As ``nodes``, for the destination types."""
    return NodeView(g, "v")


def edges(g: Graph) -> EdgeView:
    """The edges, to call or to index.

    ``g.edges(form="uv", order="eid", etype=None)`` is ``all_edges``. ``g.edges[etype].data`` has
    one type's fields, and ``g.edges[ids].data`` or ``g.edges[src, dst].data`` some of their rows.
    """
    return EdgeView(g)
