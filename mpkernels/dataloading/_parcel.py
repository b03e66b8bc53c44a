"""How a minibatch crosses from a worker to the process that trains.

A plain pickle of a block would gather all its fields, drop its CSR, and send each tensor as a file
of its own. A parcel holds a block's parts as they are, with all tensors in one piece of shared
memory. The whole graph's fields, which the receiver has too, are only named.
"""

import io
import pickle
from itertools import accumulate
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.segments import Segments
from mpkernels._backends.contraction import End
from mpkernels._backends.edges import Csr
from mpkernels._dglgraph import DGLGraph
from mpkernels._graphs.lazy import Pending
from mpkernels._torch import new_shared_storage

_ALIGNMENT = 64


class Entry(NamedTuple):
    key: tuple[int, str]  # the place of a field's table, and its name
    field: Tensor  # held, so that its id goes to no other object


Catalogue = dict[int, Entry]


def catalogue(g: DGLGraph) -> Catalogue:
    """The fields of a worker's copy of the graph, by their ``id``.

    No two stay one object: of two names for a tensor, the trainer may go on to set only one.
    """
    common: Catalogue = {}
    for place, table in enumerate(g._tables()):
        for name, x in list(table.fields.items()):
            if id(x) in common:
                x = table.fields[name] = x.detach().requires_grad_(x.requires_grad)
            common[id(x)] = Entry((place, name), x)
    return common


class Parcel:
    def __init__(self, minibatch: Any, common: Catalogue) -> None:
        file = io.BytesIO()
        packer = _Packer(file, common)
        packer.dump(minibatch)
        self._pickle = file.getvalue()
        sizes = [-(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT for tensor in packer.tensors]
        *starts, total = accumulate(sizes, initial=0)
        self._slots = [
            (slice(start, start + tensor.nbytes), tensor.dtype, tensor.shape)
            for start, tensor in zip(starts, packer.tensors, strict=True)
        ]
        self._memory = _over(new_shared_storage(max(total, 1)), torch.uint8, -1)
        for slot, tensor in zip(self._tensors(), packer.tensors, strict=True):
            slot.copy_(tensor)

    def open(self, g: DGLGraph) -> Any:
        with torch.inference_mode(False):
            return _Unpacker(io.BytesIO(self._pickle), g, self._tensors()).load()

    def _tensors(self) -> list[Tensor]:
        """Each has a storage of its own, so torch does not take one for a view of another."""
        memory = self._memory.untyped_storage()
        return [_over(memory[span], dtype, shape) for span, dtype, shape in self._slots]


def _over(storage: Any, dtype: torch.dtype, shape: Any) -> Tensor:
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage).view(shape)


class _Packer(ForkingPickler):
    def __init__(self, file: io.BytesIO, common: Catalogue) -> None:
        super().__init__(file)
        self.tensors: list[Tensor] = []
        self._common = common
        self._known: dict[int, Any] = {identity: entry.key for identity, entry in common.items()}

    def persistent_id(self, item: Any) -> Any:
        if id(item) not in self._known and _is_plain(item):
            self._known[id(item)] = len(self.tensors)
            self.tensors.append(item)
        return self._known.get(id(item))

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, DGLGraph):
            return _graph, (type(item), item._nodes, item._relations, item.idtype, item.__dict__)
        if isinstance(item, Adjacency):
            return _adjacency, (item.src, item.dst, item.num_src, item.num_dst, item.csrs)
        if isinstance(item, Segments):
            return Segments, (item.lengths, item.device)
        if isinstance(item, Pending) and id(item.origin()) not in self._common:
            item.value()  # The trainer lacks that tensor. Send it the rows, and not the whole.
        return NotImplemented


def _is_plain(item: Any) -> bool:
    """Whether ``item`` is a tensor that its bytes, type and shape say all about."""
    if type(item) is not Tensor or item.requires_grad or item.is_quantized or item.is_nested:
        return False
    return item.layout == torch.strided and item.is_cpu


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, g: DGLGraph, tensors: list[Tensor]) -> None:
        super().__init__(file)
        self._tables, self._tensors = g._tables(), tensors

    def persistent_load(self, key: Any) -> Tensor:
        return self._tensors[key] if isinstance(key, int) else self._tables[key[0]].read(key[1])


def _graph(kind: Any, nodes: Any, relations: Any, idtype: Any, attributes: Any) -> DGLGraph:
    g = kind._assemble(nodes, relations, idtype)
    g.__dict__.update(attributes)
    return g


def _adjacency(
    src: Tensor, dst: Tensor, num_src: int, num_dst: int, csrs: dict[End, Csr]
) -> Adjacency:
    adjacency = Adjacency(src, dst, num_src, num_dst)
    adjacency.csrs = csrs
    return adjacency
