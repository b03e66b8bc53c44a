"""How a graph is held: its sparse formats, pinned memory and CUDA streams."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import FORMATS, Adjacency, Formats
from mpkernels._adjacency.streams import held_tensors
from mpkernels._backends.contraction import End
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import G, Graph

_GROUPED_BY: dict[str, End] = {"csr": "u", "csc": "v"}


def formats(g: Graph, formats: str | Sequence[str] | None = None) -> Any:
    """Which of ``"coo"``, ``"csr"`` and ``"csc"`` exist; or a clone that allows only those given.

    The restriction decides what is reported and what ``save_graphs`` may store. Every operation
    still works on the clone.
    """
    if formats is None:
        reports = [(r.adjacency.formats.allowed, created(r.adjacency)) for r in g._relations]
        allowed = [name for name in FORMATS if all(name in names for names, _ in reports)]
        absent = [name for name in allowed if any(name not in names for _, names in reports)]
        return {"created": [name for name in allowed if name not in absent], "not created": absent}
    names = formats if isinstance(formats, list | tuple) else [formats]
    if not names or not all(isinstance(name, str) and name in FORMATS for name in names):
        raise DGLError(f"formats must be some of {FORMATS}, but got {shown(formats)}")
    chosen = tuple(name for name in FORMATS if name in names)

    def restricted(old: Adjacency) -> Adjacency:
        new = old.copy(lambda ids: ids)
        kept = tuple(name for name in created(old) if name in chosen)
        new.formats, new.is_pinned = Formats(chosen, kept or chosen[:1]), old.is_pinned
        return new

    clone = g.clone()
    clone._relations = [r._replace(adjacency=restricted(r.adjacency)) for r in clone._relations]
    return clone


def created(adjacency: Adjacency) -> tuple[str, ...]:
    allowed, given = adjacency.formats
    return tuple(f for f in allowed if f in given or _GROUPED_BY.get(f) in adjacency.csrs)


def create_formats_(g: Graph) -> None:
    """Builds all the allowed formats now, so that workers forked later share them."""
    for adjacency, *_ in g._relations:
        allowed = adjacency.formats.allowed
        for name in _GROUPED_BY.keys() & allowed:
            adjacency.csr(_GROUPED_BY[name])
        adjacency.formats = Formats(allowed, allowed)


def pin_memory_(g: G) -> G:
    """Moves the structure and the fields to pinned memory, for faster copies to a GPU.

    Fields that require a gradient stay the tensors that they are.
    """
    if g.device.type != "cpu":
        raise DGLError(f"only a graph on the CPU can be pinned, but this one is on {g.device}")
    if not torch.cuda.is_available():
        raise DGLError("pinned memory needs CUDA, which is not available")
    if not is_pinned(g):
        _move(g, lambda tensor: tensor.pin_memory())
        for relation in g._relations:
            relation.adjacency.is_pinned = True
    return g


def unpin_memory_(g: G) -> G:
    """Moves what is pinned back to ordinary memory."""
    if is_pinned(g):
        _move(g, lambda tensor: tensor.clone() if tensor.is_pinned() else tensor)
    return g


def is_pinned(g: Graph) -> bool:
    """Whether the structure is in pinned memory."""
    return all(relation.adjacency.is_pinned for relation in g._relations)


def record_stream(g: G, stream: Any) -> G:
    """Keeps the memory of the structure, caches and fields from reuse until ``stream`` is done."""
    if g.device.type != "cuda":
        raise DGLError(f"only a graph on a GPU has streams, but this one is on {g.device}")
    held = [[table.rows, *table.fields.values()] for table in g._tables()]
    for tensor in held_tensors((held, [r.adjacency for r in g._relations]), set()):
        if tensor.is_cuda:
            tensor.record_stream(stream)
    return g


def _move(g: Graph, move: Callable[[Tensor], Tensor]) -> None:
    """Copies first and swaps after, so that running out of memory changes nothing."""
    with torch.inference_mode(False):
        relations = [r._replace(adjacency=r.adjacency.copy(move)) for r in g._relations]
        fields = [
            {n: table.derive(n, 0, move) for n, x in table.fields.items() if not x.requires_grad}
            for table in g._tables()
        ]
    g._relations = relations
    for table, new_fields in zip(g._tables(), fields, strict=True):
        table.fields.update(new_fields)
