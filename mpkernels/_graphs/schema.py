"""The types of a graph's nodes and edges. A type's id is its place among the graph's tables."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

from mpkernels._backends.contraction import End
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.storage import Canonical, Table

if TYPE_CHECKING:
    from mpkernels._graphs.graph import DGLGraph, EdgeType

_PREFIXES: dict[str, End] = {"SRC/": "u", "DST/": "v"}
_ROLES = {None: "node", "u": "source node", "v": "destination node"}


def ntypes(g: DGLGraph) -> list[str]:
    """The names of the node types. A block lists its sources' and then its destinations'."""
    return [table.name for table in g._nodes]


def srctypes(g: DGLGraph) -> list[str]:
    """The node types of the sources: all of them, unless the graph is unibipartite."""
    return [table.name for table in node_tables(g, "u")]


def dsttypes(g: DGLGraph) -> list[str]:
    """The node types of the destinations: all of them, unless the graph is unibipartite."""
    return [table.name for table in node_tables(g, "v")]


def etypes(g: DGLGraph) -> list[str]:
    """The names of the edge types. Relations between different node types may share one."""
    return [relation.edges.name for relation in g._relations]


def canonical_etypes(g: DGLGraph) -> list[Canonical]:
    """The edge types in full, as ``(source type, name, destination type)``."""
    return [g._canonical(relation) for relation in g._relations]


def to_canonical_etype(g: DGLGraph, etype: EdgeType) -> Canonical:
    """An edge type in full. A triple comes back as it is."""
    return etype if isinstance(etype, tuple) else g._canonical(g._relation(etype))


def is_block(g: DGLGraph) -> bool:
    """Whether sources and destinations are two sets of nodes, even where their types agree."""
    return g._nodes[0].end is not None


def is_homogeneous(g: DGLGraph) -> bool:
    """Whether there is one node type and one edge type."""
    return len(g._nodes) == 1 and len(g._relations) == 1


def is_unibipartite(g: DGLGraph) -> bool:
    """Whether no node type both sends and receives."""
    receivers = {relation.dst for relation in g._relations}
    return not any(relation.src in receivers for relation in g._relations)


def get_ntype_id(g: DGLGraph, ntype: str | None) -> int:
    """The place of a node type in ``ntypes``."""
    return g._nodes.index(node_table(g, ntype))


def get_ntype_id_from_src(g: DGLGraph, ntype: str | None) -> int:
    """The place of a source type in ``ntypes``."""
    return g._nodes.index(node_table(g, ntype, "u"))


def get_ntype_id_from_dst(g: DGLGraph, ntype: str | None) -> int:
    """The place of a destination type in ``ntypes``."""
    return g._nodes.index(node_table(g, ntype, "v"))


def get_etype_id(g: DGLGraph, etype: EdgeType) -> int:
    """The place of an edge type in ``canonical_etypes``."""
    found = []
    if etype is None or isinstance(etype, str):
        found = [i for i, r in enumerate(g._relations) if etype in (None, r.edges.name)]
    elif isinstance(etype, tuple) and list(map(isinstance, etype, repeat(str))) == [True] * 3:
        found = [
            place
            for place, relation in enumerate(g._relations)
            if relation.edges.name == etype[1] and g._canonical(relation) == etype
        ]
    if len(found) == 1:
        return found[0]
    choices = [g._canonical(g._relations[place]) for place in found] or canonical_etypes(g)
    hint = ": name one, or take one relation with g[etype]" if etype is None else ""
    raise DGLError(f"the edge type must be one of {choices}, but got {shown(etype)}{hint}")


def metagraph(g: DGLGraph) -> Any:
    """A ``networkx.MultiDiGraph`` of the node types, with an edge keyed by each edge type."""
    import networkx  # not a dependency

    result = networkx.MultiDiGraph()
    result.add_edges_from((src, dst, name, {}) for src, name, dst in canonical_etypes(g))
    return result


def node_tables(g: DGLGraph, end: End | None) -> Sequence[Table]:
    """The tables of the source types, of the destination types, or for ``None`` all."""
    if end is None or len(g._nodes) == 1:
        return g._nodes
    if is_block(g):
        return [table for table in g._nodes if table.end == end]
    if not is_unibipartite(g):
        return g._nodes
    receivers = {relation.dst for relation in g._relations}
    return [table for place, table in enumerate(g._nodes) if (place in receivers) == (end == "v")]


def node_table(g: DGLGraph, ntype: str | None, end: End | None = None) -> Table:
    """A name that a block has twice means its sources, unless it is written ``"DST/name"``."""
    tables = node_tables(g, end)
    if ntype is None and len(tables) == 1:
        return tables[0]
    if isinstance(ntype, str):
        for table in tables:
            if table.name == ntype:
                return table
        if end is None and ntype[:4] in _PREFIXES:
            return node_table(g, ntype[4:], _PREFIXES[ntype[:4]])
    hint = ": name one, or give a dict by type" if ntype is None else ""
    names = [table.name for table in tables]
    raise DGLError(f"the {_ROLES[end]} type must be one of {names}, but got {shown(ntype)}{hint}")
