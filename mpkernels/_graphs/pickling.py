"""A graph's pickled state: a format version, plain containers and tensors, and no caches."""

import pickle
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency, Formats
from mpkernels._adjacency.ids import as_integers, checked_ids
from mpkernels._adjacency.segments import Segments
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Graph, checked_idtype
from mpkernels._graphs.lazy import row_models
from mpkernels._graphs.storage import Kind, Relation, Table
from mpkernels._limits import check_count
from mpkernels._weak import WeakValues

FORMAT = 1
State = dict[str, Any]

WORTH_A_FILE = 2**20
"""The fewest bytes for which a tensor keeps a file of shared memory open."""


def get_state(g: Graph, wrap_copy: Callable[[Tensor], Any] = lambda copy: copy) -> State:
    """``wrap_copy`` is applied to each tensor that is made only for the pickle."""

    def of_table(table: Table) -> State:
        fields = {name: table.intact(name) for name in table.fields}
        for name, value in fields.items():
            # A view pickles all of its base, so a member of a batch would carry the whole batch.
            if value.layout == torch.strided and value.untyped_storage().nbytes() > value.nbytes:
                fields[name] = wrap_copy(value.detach().clone().requires_grad_(value.requires_grad))
        state = {"name": table.name, "counts": list(table.rows.lengths), "fields": fields}
        rare = {"end": table.end, "initializers": table.initializers}
        return state | {key: value for key, value in rare.items() if value is not None}

    def of_relation(relation: Relation) -> State:
        ids = wrap_copy(torch.stack([relation.adjacency.src, relation.adjacency.dst]))
        return of_table(relation.edges) | {"ends": (relation.src, relation.dst), "ids": ids}

    return {
        "format": FORMAT,
        "idtype": g.idtype,
        "nodes": [of_table(table) for table in g._nodes],
        "relations": [of_relation(relation) for relation in g._relations],
        "attributes": g.__dict__,
    }


class _ByValue:
    """Unpickles as the tensor that it was given, without going through shared memory."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(self._tensor),)


_wrapped = WeakValues[_ByValue]()


def reduce_for_process(g: Graph) -> tuple[Any, ...]:
    """How ``multiprocessing`` pickles a graph.

    torch sends a tensor as an open file of shared memory. Many small tensors would use up the
    files, and a copy made only for the pickle would be freed before a spawned child could open it.
    """

    def small_by_value(values: dict[str, Any]) -> dict[str, Any]:
        # One wrapper for each tensor, so that one which many graphs hold is sent once.
        return {
            name: (_wrapped.get(id(x)) or _wrapped.put(id(x), _ByValue(x))) if _is_copied(x) else x
            for name, x in values.items()
        }

    state = get_state(g, wrap_copy=_ByValue)
    for table in state["nodes"] + state["relations"]:
        table["fields"] = small_by_value(table["fields"])
    for table, relation in zip(state["relations"], g._relations, strict=True):
        table["formats"] = tuple(relation.adjacency.formats)  # DGL too keeps them only here.
    return object.__new__, (type(g),), state | {"attributes": small_by_value(vars(g))}


def _is_copied(x: object) -> bool:
    if not (isinstance(x, Tensor) and x.layout == torch.strided and x.is_cpu and x.is_leaf):
        return False
    return x.untyped_storage().nbytes() < WORTH_A_FILE and not x.is_shared()


def reduce_as_is(item: Any) -> Any:
    """A ``reducer_override`` for what is loaded at once and unchecked, such as a minibatch.

    Lazy fields stay lazy, and CSRs are kept. A field whose source is loaded as ``None`` is dropped.
    """
    if isinstance(item, Graph):
        return _graph, (type(item), item._nodes, item._relations, item.idtype, vars(item))
    if isinstance(item, Adjacency):
        return _adjacency, (item.src, item.dst, *item.counts[:2], item.csrs)
    return (Segments, (item.lengths, item.device)) if isinstance(item, Segments) else NotImplemented


def _graph(kind: type[Graph], nodes: Any, relations: Any, idtype: Any, attributes: Any) -> Graph:
    g = kind._assemble(nodes, relations, idtype)
    vars(g).update(attributes)
    for table in g._tables():
        for name in [name for name, source in row_models(table).items() if source is None]:
            del table.fields[name]
    return g


def _adjacency(src: Tensor, dst: Tensor, num_src: int, num_dst: int, csrs: Any) -> Adjacency:
    adjacency = Adjacency(src, dst, num_src, num_dst)
    adjacency.csrs = csrs
    return adjacency


def set_state(g: Graph, state: State) -> None:
    """Restores a graph. A file may be damaged, so this checks all that a constructor does."""
    version = state.get("format") if isinstance(state, dict) else None
    if type(version) is not int or version != FORMAT:
        raise DGLError(
            f"this graph was pickled in format {version}, but this mpkernels reads format {FORMAT}"
        )
    try:
        device = state["relations"][0]["ids"].device
        nodes = [_table("node", part, device) for part in state["nodes"]]
        relations = [_relation(part, nodes, device) for part in state["relations"]]
        _check_ends(nodes, relations)
        g._nodes, g._relations, g._idtype = nodes, relations, checked_idtype(state["idtype"])
        g._type_index = None
        g.__dict__.update(state["attributes"])
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise DGLError(f"this pickled graph is damaged: {error!r}") from error


def _check_ends(nodes: list[Table], relations: list[Relation]) -> None:
    ends = [table.end for table in nodes]
    in_order = ends == ["u"] * ends.count("u") + ["v"] * ends.count("v")
    forward = all((ends[r.src], ends[r.dst]) == ("u", "v") for r in relations)
    if any(end is not None for end in ends) and not (in_order and forward):
        raise ValueError(f"the node types of a block have the ends {ends}")


def _table(kind: Kind, state: State, device: torch.device) -> Table:
    counts = as_integers(state["counts"], f"the {kind} counts").tolist()
    check_count(sum(counts), f"{kind}s")
    rows = Segments.checked(counts, sum(counts), device, f"the {kind} counts")
    if not isinstance(state["name"], str):
        raise TypeError(f"a {kind} type is named {state['name']!r}")
    table = Table(kind, state["name"], rows, {}, state.get("end"), state.get("initializers"))
    table.write(state["fields"])
    return table


def _relation(state: State, nodes: list[Table], device: torch.device) -> Relation:
    edges, (src, dst) = _table("edge", state, device), state["ends"]
    if not (type(src) is type(dst) is int and min(src, dst) >= 0):
        raise ValueError(f"an edge type has the ends {src} and {dst}")
    ids, shape = state["ids"], (2, edges.rows.total)
    if ids.shape != shape:
        raise ValueError(f"the ids have shape {tuple(ids.shape)} in place of {shape}")
    sources, num_src = checked_ids(ids[0], nodes[src].rows.total, "source ids")
    destinations, num_dst = checked_ids(ids[1], nodes[dst].rows.total, "destination ids")
    adjacency = Adjacency(sources, destinations, num_src, num_dst)
    adjacency.formats = Formats(*state.get("formats", ()))
    return Relation(adjacency, edges, src, dst)
