"""The types of a graph's nodes and edges. A type's id is its place among the graph's tables."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from mpkernels._backends.contraction import End
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.storage import Canonical, Relation, Table

EdgeType = str | Canonical | None

_PREFIXES: dict[str, End] = {"SRC/": "u", "DST/": "v"}
_ROLES = {None: "node", "u": "source node", "v": "destination node"}


class Schema:
    """A table for each node type and a relation for each edge type, found by their names."""

    __slots__ = ("_nodes", "_relations")

    _nodes: Sequence[Table]
    _relations: Sequence[Relation]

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
        receivers = {relation.dst for relation in self._relations}
        return not any(relation.src in receivers for relation in self._relations)

    def get_ntype_id(self, ntype: str | None) -> int:
        """The place of a node type in ``ntypes``."""
        return self._nodes.index(self._node_table(ntype))

    def get_ntype_id_from_src(self, ntype: str | None) -> int:
        """The place of a source type in ``ntypes``."""
        return self._nodes.index(self._node_table(ntype, "u"))

    def get_ntype_id_from_dst(self, ntype: str | None) -> int:
        """The place of a destination type in ``ntypes``."""
        return self._nodes.index(self._node_table(ntype, "v"))

    def get_etype_id(self, etype: EdgeType) -> int:
        """The place of an edge type in ``canonical_etypes``."""
        found = []
        if etype is None or isinstance(etype, str):
            found = [i for i, r in enumerate(self._relations) if etype in (None, r.edges.name)]
        elif isinstance(etype, tuple) and list(map(isinstance, etype, repeat(str))) == [True] * 3:
            found = [
                place
                for place, relation in enumerate(self._relations)
                if relation.edges.name == etype[1] and self._canonical(relation) == etype
            ]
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

    def _node_tables(self, end: End | None) -> Sequence[Table]:
        """The tables of the source types, of the destination types, or for ``None`` all."""
        if end is None or len(self._nodes) == 1:
            return self._nodes
        if self.is_block:
            return [table for table in self._nodes if table.end == end]
        if not self.is_unibipartite:
            return self._nodes
        receivers = {relation.dst for relation in self._relations}
        return [
            table for place, table in enumerate(self._nodes) if (place in receivers) == (end == "v")
        ]

    def _node_table(self, ntype: str | None, end: End | None = None) -> Table:
        """A name that a block has twice means its sources, unless it is written ``"DST/name"``."""
        tables = self._nodes if end is None else self._node_tables(end)
        if ntype is None and len(tables) == 1:
            return tables[0]
        if isinstance(ntype, str):
            for table in tables:
                if table.name == ntype:
                    return table
            if end is None and ntype[:4] in _PREFIXES:
                return self._node_table(ntype[4:], _PREFIXES[ntype[:4]])
        hint = ": name one, or give a dict by type" if ntype is None else ""
        names = [table.name for table in tables]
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
