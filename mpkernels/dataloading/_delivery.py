"""Bringing a minibatch its fields, and taking it to a device."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.utils.data import get_worker_info

from mpkernels._arguments import as_names
from mpkernels._backends.contraction import End
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Device, resolve_device
from mpkernels._graphs.lazy import add_later
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.storage import NID, Table
from mpkernels._torch import tree_iter, tree_map

Names = Sequence[str] | Mapping[Any, Sequence[str]]
"""Names of fields, alone or by type."""


def checked_names(names: Any) -> Names:
    if isinstance(names, Mapping):
        return {key: _listed(of_type) for key, of_type in names.items()}
    return _listed(names)


def _listed(names: Any) -> list[str]:
    if isinstance(names, str):
        raise DGLError(f"the fields to prefetch must be a list of names, but got {names!r}")
    return as_names(names, "the fields to prefetch")


def prefetch_nodes(g: DGLGraph, block: DGLGraph, end: End, names: Names) -> None:
    for ntype, of_type in _by_type(names).items():
        _prefetch(g._node_table(ntype), block._node_table(ntype, end), of_type)


def prefetch_edges(g: DGLGraph, part: DGLGraph, names: Names) -> None:
    for etype, of_type in _by_type(names).items():
        place = g.get_etype_id(etype)  # The part's relation may be turned round.
        _prefetch(g._relations[place].edges, part._relations[place].edges, of_type)


def _by_type(names: Names) -> Mapping[Any, Sequence[str]]:
    return names if isinstance(names, Mapping) else {None: names} if names else {}


def _prefetch(whole: Table, part: Table, names: Sequence[str]) -> None:
    """A part that was built without a field gets it through its old ids."""
    for name in names:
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
