"""The CSR in which ``sort_csr_by_tag`` or ``sort_csc_by_tag`` has put each row in tag order.

Kernels need rows in edge-id order, so this is a second CSR. It follows from an edge field, which
goes wherever the graph is copied, batched or saved.
"""

from typing import Any

from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.streams import build_for_streams
from mpkernels._backends.contraction import End
from mpkernels._backends.edges import Csr
from mpkernels._graphs.queries import pair_keys
from mpkernels._graphs.storage import Table

TAG_FIELDS = {"u": "_CSR_TAG", "v": "_CSC_TAG"}


def csr_by_tag(adjacency: Adjacency, edges: Table, end: End) -> Csr:
    """The plain CSR, if the edges have no tags."""
    if TAG_FIELDS[end] not in edges.fields:
        return adjacency.csr(end)
    tags, last = edges.dense(TAG_FIELDS[end]), adjacency.cached(_last_sorted, end)
    sorted_by, csr = last
    if sorted_by is not tags:
        csr = build_for_streams(adjacency.device, _sort, adjacency, end, tags)
        last[:] = tags, csr
    return csr


def _last_sorted(adjacency: Adjacency, end: End) -> list[Any]:
    return [None, None]


def _sort(adjacency: Adjacency, end: End, tags: Tensor) -> Csr:
    rows, neighbours = (adjacency.src, adjacency.dst)[:: 1 if end == "u" else -1]
    tags = checked_ids(tags, None, TAG_FIELDS[end])[0].to(adjacency.device)
    order = pair_keys(rows, tags).argsort(stable=True).int()
    return Csr(adjacency.csr(end).offsets, neighbours.index_select(0, order), order)
