"""How a minibatch crosses from a worker to the process that trains.

A plain pickle of a block would gather all its fields, drop its CSR, and send each tensor as a file
of its own. Here graphs go as they are, with copies of all tensors in one block of shared memory.
The whole graph's fields, which the trainer has too, are only named.
"""

import ctypes
import io
import pickle
from itertools import accumulate
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels._graphs.lazy import Pending
from mpkernels._graphs.pickling import WORTH_A_FILE, reduce_as_is
from mpkernels._torch import InferenceMode, new_shared_storage

_ALIGNMENT = 64

FieldKeys = dict[Tensor, tuple[int, str]]
"""For each field of a worker's copy of the graph, the position of its table, and its name."""


def field_keys(g: DGLGraph) -> FieldKeys:
    """Two names for a tensor become two tensors, since the trainer may go on to set only one."""
    keys: FieldKeys = {}
    for position, table in enumerate(g._tables()):
        for name, x in list(table.fields.items()):
            if x in keys:
                x = table.fields[name] = x.detach().requires_grad_(x.requires_grad)
            keys[x] = position, name
    return keys


class SharedBatch:
    def __init__(self, minibatch: Any, fields: FieldKeys) -> None:
        pickler = _Pickler(file := io.BytesIO(), fields)
        pickler.dump(minibatch)
        self._pickle, tensors = file.getvalue(), pickler.tensors
        sizes = [-(-x.nbytes // _ALIGNMENT) * _ALIGNMENT for x in tensors]
        self._slots = [
            (slice(start, start + x.nbytes), x.dtype, x.shape)
            for x, start in zip(tensors, accumulate(sizes, initial=0), strict=False)
        ]
        self._memory = _over(new_shared_storage(max(sum(sizes), 1)), torch.uint8, -1)
        for slot, x in zip(self._slots, tensors, strict=True):
            self._tensor(*slot).copy_(x)

    def open(self, g: DGLGraph) -> Any:
        # Whoever keeps a tensor of the block keeps all of it, so only large parts stay there.
        large = max(self._memory.nbytes // 8, WORTH_A_FILE)
        with InferenceMode(False):
            tensors = [self._tensor(*slot, copy_below=large) for slot in self._slots]
            return _Unpickler(io.BytesIO(self._pickle), g, tensors).load()

    def _tensor(self, span: slice, dtype: torch.dtype, shape: Any, copy_below: int = 0) -> Tensor:
        """Each has a storage of its own, so torch does not take one for a view of another."""
        storage = self._memory.untyped_storage()[span]
        if storage.nbytes() < copy_below:  # torch's threads would wait for the workers' cores.
            shared, storage = storage, torch.UntypedStorage(storage.nbytes(), device="cpu")
            ctypes.memmove(storage.data_ptr(), shared.data_ptr(), shared.nbytes())
        return _over(storage, dtype, shape)


def _over(storage: Any, dtype: torch.dtype, shape: Any) -> Tensor:
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage).view(shape)


class _Pickler(ForkingPickler):
    def __init__(self, file: io.BytesIO, fields: FieldKeys) -> None:
        super().__init__(file)
        self.tensors: list[Tensor] = []
        self._fields = fields
        self._keys: dict[int, Any] = {id(x): key for x, key in fields.items()}

    def persistent_id(self, item: Any) -> Any:
        if id(item) not in self._keys and _is_plain(item):
            self._keys[id(item)] = len(self.tensors)
            self.tensors.append(item)
        return self._keys.get(id(item))

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Pending) and item.origin() not in self._fields:
            item.value()  # The trainer lacks that tensor. Send it the rows, and not the whole.
        return reduce_as_is(item)


def _is_plain(item: Any) -> bool:
    """Whether ``item`` is a tensor that its bytes, type and shape say all about."""
    if type(item) is not Tensor or item.requires_grad or item.is_quantized or item.is_nested:
        return False
    return item.layout == torch.strided and item.is_cpu


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, g: DGLGraph, tensors: list[Tensor]) -> None:
        super().__init__(file)
        self._tables, self._tensors = g._tables(), tensors

    def persistent_load(self, key: Any) -> Tensor | None:
        if isinstance(key, int):
            return self._tensors[key]
        return self._tables[key[0]].fields.get(key[1])  # The trainer may have deleted it.
