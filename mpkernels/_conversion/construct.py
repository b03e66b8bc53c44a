"""Graphs from ids."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency, Formats
from mpkernels._adjacency.ids import as_integers, checked_ids
from mpkernels._arguments import as_integer
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Device, checked_idtype
from mpkernels._limits import check_count
from mpkernels._structure.rewiring import homogeneous_parts
from mpkernels._tensors import check_values


def graph(
    data: Any,
    *,
    num_nodes: int | None = None,
    idtype: torch.dtype | None = None,
    device: Device = None,
    row_sorted: bool = False,
    col_sorted: bool = False,
) -> DGLGraph:
    """A graph with an edge from ``src[i]`` to ``dst[i]`` for each ``i``. The ids are copied.

    ``data`` is ``(src, dst)``, ``("coo", (src, dst))``, a list of ``(u, v)`` pairs, or
    ``("csr", (offsets, indices, edge_ids))`` and the like for ``"csc"``, where empty
    ``edge_ids`` mean 0, 1, 2 and so on.

    ``num_nodes`` defaults to one more than the largest id; ``idtype`` and ``device`` to those of
    the tensors given, or else int64 and the CPU. ``row_sorted`` and ``col_sorted`` are hints
    that the result never depends on.
    """
    if num_nodes is not None:
        num_nodes = checked_count(num_nodes, "num_nodes")
    edges = EdgeList.checked(data, num_nodes, num_nodes, square=True)
    count = max(edges.num_src, edges.num_dst)
    parts = homogeneous_parts(edges.adjacency(count, count), {})
    return DGLGraph._assemble(*parts, idtype_for([edges], idtype)).to(device)


class EdgeList(NamedTuple):
    """A user's edges as checked int32 ids, and the least node counts that hold them."""

    src: Tensor
    dst: Tensor
    num_src: int
    num_dst: int
    form: str
    is_int32: bool | None  # whether they came as int32 tensors, or None if not as tensors

    @classmethod
    def checked(
        cls, data: Any, num_src: int | None, num_dst: int | None, square: bool = False
    ) -> Self:
        """``data`` is as for ``graph``. In a ``square`` matrix, offsets count the columns too."""
        form, arrays = _parse(data)
        dtypes = {array.dtype if isinstance(array, Tensor) else None for array in arrays[:2]}
        is_int32 = None if dtypes == {None} else dtypes == {torch.int32}
        if form != "coo":
            rows, columns, num_rows = _expand(*arrays)
            count = num_src if form == "csr" else num_dst
            if count not in (None, num_rows):
                raise DGLError(f"num_nodes is {count}, but the offsets are for {num_rows} nodes")
            arrays = (rows, columns) if form == "csr" else (columns, rows)
            num_src = num_rows if square or form == "csr" else num_src
            num_dst = num_rows if square or form == "csc" else num_dst

        src, num_src = checked_ids(arrays[0], num_src, "source ids")
        dst, num_dst = checked_ids(arrays[1], num_dst, "destination ids")
        if src.shape != dst.shape:
            raise DGLError(f"got {len(src)} source ids but {len(dst)} destination ids")
        if src.device != dst.device:
            raise DGLError(f"source ids are on {src.device}, but destination ids on {dst.device}")
        return cls(src, dst, num_src, num_dst, form, is_int32)

    def adjacency(self, num_src: int, num_dst: int) -> Adjacency:
        adjacency = Adjacency(self.src, self.dst, num_src, num_dst)
        adjacency.formats = Formats(given=(self.form,))
        return adjacency


def idtype_for(lists: Iterable[EdgeList], idtype: torch.dtype | None) -> torch.dtype:
    if idtype is not None:
        return checked_idtype(idtype)
    return torch.int32 if {edges.is_int32 for edges in lists} - {None} == {True} else torch.int64


def checked_count(count: Any, what: str) -> int:
    count = as_integer(count, what)
    check_count(count, "nodes")
    return count


def _parse(data: Any) -> tuple[str, Sequence[Any]]:
    """The sparse format of ``data``, and its arrays."""
    match data:
        case (str("coo"), (_, _) as arrays) | (str("csr" | "csc"), (_, _, _) as arrays):
            return data[0], arrays
        case tuple((src, dst)) if not isinstance(src, str):
            return "coo", (src, dst)
        case list() if all(map(_is_pair, data)):
            return "coo", ([u for u, _ in data], [v for _, v in data])
    raise DGLError(
        "graph takes a tuple (src, dst), a list of (u, v) pairs, ('coo', (src, dst)) or "
        f"('csr' or 'csc', (offsets, indices, edge_ids)), but got {shown(data)}. "
        "For SciPy and NetworkX there are from_scipy and from_networkx"
    )


def _is_pair(item: Any) -> bool:
    if isinstance(item, tuple | list):
        return len(item) == 2
    if isinstance(item, Tensor) and (item.is_nested or item.shape == (2,)):
        check_values(item, "a pair of ids")
    return getattr(item, "shape", None) == (2,)


def _expand(offsets: Any, indices: Any, edge_ids: Any) -> tuple[Tensor, Tensor, int]:
    """The row and the column of each entry of a CSR matrix, by edge id, and the row count."""
    offsets, columns = as_integers(offsets, "offsets"), as_integers(indices, "indices")
    ends = offsets[:1].tolist() + offsets[-1:].tolist()
    if ends != [0, len(columns)] or (offsets[1:] < offsets[:-1]).any():
        raise DGLError(f"offsets must rise from 0 to {len(columns)}, the number of indices")
    rows = torch.repeat_interleave(offsets.diff(), output_size=len(columns))
    edge_ids = as_integers(edge_ids, "edge ids")
    if len(edge_ids):
        order = by_edge_id(edge_ids, len(columns))
        rows, columns = rows[order], columns[order]
    return rows, columns, len(offsets) - 1


def by_edge_id(edge_ids: Any, count: int) -> Tensor:
    """The order that sorts ``edge_ids``, which must number ``count`` edges once each."""
    ids, order = checked_ids(edge_ids, count, "edge ids")[0].sort()
    if len(ids) != count or (ids.diff() == 0).any():
        raise DGLError(f"edge ids must hold each number below {count} exactly once")
    return order
