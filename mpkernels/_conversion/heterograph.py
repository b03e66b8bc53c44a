"""Heterogeneous graphs and blocks from ids."""

from collections.abc import Mapping
from typing import Any

import torch

from mpkernels._adjacency.segments import Segments
from mpkernels._backends.contraction import End
from mpkernels._conversion.construct import EdgeList, checked_count, idtype_for
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Device, checked_graph
from mpkernels._graphs.storage import Canonical, Table
from mpkernels._structure.rewiring import new_relation

_NodeType = tuple[End | None, str]
"""The end of a block that the nodes are at, and their type's name."""


def heterograph(
    data_dict: Mapping[Canonical, Any],
    num_nodes_dict: Mapping[str, int] | None = None,
    idtype: torch.dtype | None = None,
    device: Device = None,
) -> DGLGraph:
    """A graph with several types of nodes or edges. The types are sorted by name.

    Args:
        data_dict: From each ``(source type, edge type, destination type)`` to its edges, in any
            form that ``graph`` takes. Each node type numbers its nodes from 0.
        num_nodes_dict: The count of each node type. By default, one more than its largest id.
        idtype: By default int32 if some ids are tensors and all those are int32, and else int64.
    """
    counts = {None: _checked_counts(num_nodes_dict, "num_nodes_dict")}
    return _build(data_dict, (None, None), counts, idtype).to(device)


def create_block(
    data_dict: Any,
    num_src_nodes: Any = None,
    num_dst_nodes: Any = None,
    idtype: torch.dtype | None = None,
    device: Device = None,
) -> DGLGraph:
    """A block: a graph whose sources and destinations are two sets of nodes, each numbered from 0.

    Args:
        data_dict: The edges, as ``graph`` or ``heterograph`` takes them.
        num_src_nodes: How many sources there are: an integer, or with types a dict by node type.
            By default, one more than the largest id.
        num_dst_nodes: The same for the destinations.
    """
    if not isinstance(data_dict, Mapping):
        data_dict = {("_N", "_E", "_N"): data_dict}
        num_src_nodes = None if num_src_nodes is None else {"_N": num_src_nodes}
        num_dst_nodes = None if num_dst_nodes is None else {"_N": num_dst_nodes}
    counts = {
        "u": _checked_counts(num_src_nodes, "num_src_nodes"),
        "v": _checked_counts(num_dst_nodes, "num_dst_nodes"),
    }
    return _build(data_dict, ("u", "v"), counts, idtype).to(device)


def block_to_graph(block: DGLGraph) -> DGLGraph:
    """A block as a heterogeneous graph, with ``_src`` or ``_dst`` added to each node type."""
    if not checked_graph(block).is_block:
        raise DGLError("block_to_graph takes a block, as create_block and to_block give")
    g = block.clone()
    for table in g._nodes:
        table.name, table.end = table.name + ("_src" if table.end == "u" else "_dst"), None
    return g


def bipartite(
    etype: Canonical, edges: Any, counts: tuple[int, int], idtype: torch.dtype | None
) -> DGLGraph:
    """A graph of one relation, with these many sources and destinations."""
    if checked_type(etype)[0] == etype[2] and counts[0] != counts[1]:
        raise DGLError(f"node type {etype[0]!r} cannot have both {counts[0]} and {counts[1]} nodes")
    return heterograph({etype: edges}, dict(zip(etype[::2], counts, strict=True)), idtype)


def _checked_counts(counts: Any, what: str) -> dict[str, int] | None:
    if counts is None:
        return None
    if not isinstance(counts, Mapping) or not all(isinstance(name, str) for name in counts):
        raise DGLError(f"{what} must be a dict from node types to counts, but got {shown(counts)}")
    return {name: checked_count(count, f"{what}[{name!r}]") for name, count in counts.items()}


def _build(
    data: Any,
    ends: tuple[End | None, End | None],
    given: Mapping[Any, dict[str, int] | None],
    idtype: torch.dtype | None,
) -> DGLGraph:
    """``given`` has the user's node counts for each of ``ends``, or ``None`` to infer them."""
    if not isinstance(data, Mapping) or not data:
        raise DGLError(f"expected a dict of at least one edge type, but got {shown(data)}")
    counts: dict[_NodeType, int] = {
        (end, name): count for end in given for name, count in (given[end] or {}).items()
    }
    lists = {}
    for etype in sorted(map(checked_type, data)):
        types = list(zip(ends, etype[::2], strict=True))
        try:
            num_src, num_dst = (_limit(given[end], name) for end, name in types)
            edges = EdgeList.checked(data[etype], num_src, num_dst)
        except DGLError as error:
            raise DGLError(f"in edge type {etype}: {error}") from None
        for ntype, count in zip(types, (edges.num_src, edges.num_dst), strict=True):
            counts[ntype] = max(counts.get(ntype, 0), count)
        lists[etype] = edges

    device, *others = {edges.src.device for edges in lists.values()}
    if others:
        raise DGLError(f"the ids must be on one device, but are on {device} and {others[0]}")
    type_ids = {ntype: i for i, ntype in enumerate(sorted(counts))}
    nodes = [Table("node", n, Segments([counts[end, n]], device), {}, end) for end, n in type_ids]
    relations = []
    for (src_name, name, dst_name), edges in lists.items():
        src, dst = (ends[0], src_name), (ends[1], dst_name)
        adjacency = edges.adjacency(counts[src], counts[dst])
        relations.append(new_relation(name, adjacency, type_ids[src], type_ids[dst], {}))
    return DGLGraph._assemble(nodes, relations, idtype_for(lists.values(), idtype))


def checked_type(etype: Any) -> Canonical:
    if not isinstance(etype, tuple) or [isinstance(name, str) for name in etype] != [True] * 3:
        raise DGLError(
            "an edge type must be three strings (source type, name, destination type), "
            f"but got {shown(etype)}"
        )
    return etype


def _limit(counts: dict[str, int] | None, ntype: str) -> int | None:
    if counts is not None and ntype not in counts:
        raise DGLError(f"node type {ntype!r} has no count, only {list(counts)} do")
    return None if counts is None else counts[ntype]
