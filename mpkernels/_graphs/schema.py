"""The types of a graph's nodes and edges. A type's id is its place among the graph's tables."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from torch.compiler import is_dynamo_compiling

from mpkernels._backends.contraction import End
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.storage import Canonical, Relation, Table

EdgeType = str | Canonical | None

_PREFIXES: dict[str, End] = {"SRC/": "u", "DST/": "v"}
_ROLES = {None: "node", "u": "source node", "v": "destination node"}


class TypeIndex:
    """The places that each name leads to, so that a look-up costs the same among many types."""

    def __init__(self, nodes: Sequence[Table], relations: Sequence[Relation]) -> None:
        self.edge_types: dict[EdgeType, list[int]] = {}
        for place, (_, edges, src, dst) in enumerate(relations):
            for key in None, edges.name, (nodes[src].name, edges.name, nodes[dst].name):
                self.edge_types.setdefault(key, []).append(place)

        receivers = {relation.dst for relation in relations}
        self.is_unibipartite = not any(relation.src in receivers for relation in relations)
        self.ends: dict[End | None, list[int]] = {None: [], "u": [], "v": []}
        self.node_types: dict[tuple[End | None, str], int] = {}
        for place, table in enumerate(nodes):
            own: End = table.end or ("v" if place in receivers else "u")
            for end in (None, own) if self.is_unibipartite else self.ends:
                self.ends[end].append(place)
                self.node_types.setdefault((end, table.name), place)


class Schema:
    """A table for each node type and a relation for each edge type, found by their names."""

    __slots__ = ("_nodes", "_relations", "_type_index")

    _nodes: Sequence[Table]
    _relations: Sequence[Relation]
    _type_index: TypeIndex | None  # built on first use; no mutation changes the types

    @property
    def ntypes(self) -> list[str]:
        """The names of the node types. A block lists its sources' and then its destinations'."""
        return [table.name for table in self._nodes]

    @property
    def srctypes(self) -> list[str]:
        """The node types of the sources: all of them, unless the graph is unibipartite."""
        return [table.name for table in self._node_tables("u")]

    @property
    def dsttypes(self) -> list[str]:
        """The node types of the destinations: all of them, unless the graph is unibipartite."""
        return [table.name for table in self._node_tables("v")]

    @property
    def etypes(self) -> list[str]:
        """The names of the edge types. Relations between different node types may share one."""
        return [relation.edges.name for relation in self._relations]

    @property
    def canonical_etypes(self) -> list[Canonical]:
        """The edge types in full, as ``(source type, name, destination type)``."""
        return [self._canonical(relation) for relation in self._relations]

    def to_canonical_etype(self, etype: EdgeType) -> Canonical:
        """An edge type in full. A triple comes back as it is."""
        return etype if isinstance(etype, tuple) else self._canonical(self._relation(etype))

    @property
    def is_block(self) -> bool:
        """Whether sources and destinations are two sets of nodes, even where their types agree."""
        return self._nodes[0].end is not None

    @property
    def is_homogeneous(self) -> bool:
        """Whether there is one node type and one edge type."""
        return len(self._nodes) == 1 and len(self._relations) == 1

    @property
    def is_unibipartite(self) -> bool:
        """Whether no node type both sends and receives."""
        return self._types().is_unibipartite

    def get_ntype_id(self, ntype: str | None) -> int:
        """The place of a node type in ``ntypes``."""
        return self._node_place(ntype, None)

    def get_ntype_id_from_src(self, ntype: str | None) -> int:
        """The place of a source type in ``ntypes``."""
        return self._node_place(ntype, "u")

    def get_ntype_id_from_dst(self, ntype: str | None) -> int:
        """The place of a destination type in ``ntypes``."""
        return self._node_place(ntype, "v")

    def get_etype_id(self, etype: EdgeType) -> int:
        """The place of an edge type in ``canonical_etypes``."""
        found = self._edge_places(etype)
        if len(found) == 1:
            return found[0]
        choices = [
            self._canonical(self._relations[place]) for place in found
        ] or self.canonical_etypes
        hint = ": name one, or take one relation with g[etype]" if etype is None else ""
        raise DGLError(f"the edge type must be one of {choices}, but got {shown(etype)}{hint}")

    def metagraph(self) -> Any:
        """A ``networkx.MultiDiGraph`` of the node types, with an edge keyed by each edge type."""
        import networkx  # not a dependency

        result = networkx.MultiDiGraph()
        result.add_edges_from((src, dst, name, {}) for src, name, dst in self.canonical_etypes)
        return result

    def _types(self) -> TypeIndex:
        if is_dynamo_compiling():  # It would compile once with the cache and once without.
            return TypeIndex(self._nodes, self._relations)
        if self._type_index is None:
            self._type_index = TypeIndex(self._nodes, self._relations)
        return self._type_index

    def _edge_places(self, etype: object) -> list[int]:
        """The relations that have this name or triple, or for ``None`` all."""
        if etype is None or isinstance(etype, str):
            return self._types().edge_types.get(etype, [])
        if isinstance(etype, tuple) and all(map(isinstance, etype, repeat(str))):
            return self._types().edge_types.get(etype, [])
        return []

    def _node_tables(self, end: End | None) -> Sequence[Table]:
        """The tables of the source types, of the destination types, or for ``None`` all."""
        if end is None or len(self._nodes) == 1:
            return self._nodes
        return [self._nodes[place] for place in self._types().ends[end]]

    def _node_table(self, ntype: str | None, end: End | None = None) -> Table:
        if ntype is None and len(self._nodes) == 1:
            return self._nodes[0]
        return self._nodes[self._node_place(ntype, end)]

    def _node_place(self, ntype: str | None, end: End | None) -> int:
        """A name that a block has twice means its sources, unless it is written ``"DST/name"``."""
        types = self._types()
        if ntype is None and len(types.ends[end]) == 1:
            return types.ends[end][0]
        if isinstance(ntype, str):
            if (end, ntype) in types.node_types:
                return types.node_types[end, ntype]
            if end is None and ntype[:4] in _PREFIXES:
                return self._node_place(ntype[4:], _PREFIXES[ntype[:4]])
        hint = ": name one, or give a dict by type" if ntype is None else ""
        names = [table.name for table in self._node_tables(end)]
        raise DGLError(
            f"the {_ROLES[end]} type must be one of {names}, but got {shown(ntype)}{hint}"
        )

    def _relation(self, etype: EdgeType) -> Relation:
        if etype is None and len(self._relations) == 1:
            return self._relations[0]
        return self._relations[self.get_etype_id(etype)]

    def _canonical(self, relation: Relation) -> Canonical:
        return self._nodes[relation.src].name, relation.edges.name, self._nodes[relation.dst].name

    def _tables(self) -> list[Table]:
        tables = [*self._nodes]
        for relation in self._relations:  # Each scope comes here, and a comprehension costs a call.
            tables.append(relation.edges)
        return tables
