"""A whole file: a header, the labels, the graphs, and an index of where each graph starts."""

from collections.abc import Mapping, Sequence
from io import BufferedIOBase

import numpy as np
from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._files.encoding import WORD, Magic, Reader, Writer
from mpkernels._files.records import read_graph_v1, read_graph_v2, write_graph
from mpkernels._graphs.storage import Fields

_HEADER_SIZE = 4096
_VERSION = 2


class GraphFile:
    """An open file. Only its header and index are read before a part is asked for."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._reader = reader = Reader(file)
        if reader.size < WORD or reader.number() != Magic.FILE:
            raise DGLError("it does not start as a DGL graph file does")
        version, kind, count = reader.numbers(3)
        if version not in (1, 2) or kind != version:
            raise DGLError(f"it has version {version} and kind {kind}; both must be 1 or both 2")
        reader.enter(_HEADER_SIZE, reader.size)
        self._read_graph = read_graph_v1 if version == 1 else read_graph_v2
        # The labels lie between the first two bounds, and each graph between a further pair.
        self._bounds = _bounds_v1(reader) if version == 1 else _bounds_v2(reader, count)
        if (self._bounds[1:] <= self._bounds[:-1]).any():
            raise DGLError("its index is out of order or points past its end")

    def __len__(self) -> int:
        return len(self._bounds) - 2

    def size_of(self, indices: Sequence[int]) -> float:
        """The bytes of the labels and of those graphs."""
        sizes = np.diff(self._bounds)
        return sizes[0] + sizes[1:][np.array(indices, np.int64)].sum(dtype=np.float64)

    def labels(self) -> Fields:
        self._reader.enter(*self._bounds[:2].tolist())
        labels = self._reader.fields()
        self._reader.finish()
        return labels

    def graph(self, index: int) -> DGLGraph:
        self._reader.enter(*self._bounds[index + 1 : index + 3].tolist())
        g = self._read_graph(self._reader)
        self._reader.finish()
        return g


def _bounds_v1(reader: Reader) -> np.ndarray:
    count = reader.number()
    starts, _node_counts, _edge_counts = (_read_list(reader, count) for _ in range(3))
    return np.concatenate([[reader.position], starts, [reader.size]])


def _bounds_v2(reader: Reader, count: int) -> np.ndarray:
    first_graph, labels = reader.number(), reader.position
    list_size = (count + 1) * WORD
    index = reader.size - list_size - 2 * WORD
    reader.enter(max(index, labels), reader.size)
    if index < labels or reader.number() != list_size:
        raise DGLError(f"it does not end with an index of its {count} graphs")
    bounds = np.concatenate([[labels], _read_list(reader, count), [index]])
    if reader.number() != list_size or bounds[1] != first_graph:
        raise DGLError("its index does not match its header")
    return bounds


def _read_list(reader: Reader, count: int) -> np.ndarray:
    """A list with a number for each graph."""
    if (length := reader.number()) != count:
        raise DGLError(f"its index has {length} entries for {count} graphs")
    return reader.array((count,), np.dtype(np.int64), count * WORD)


def write_file(
    file: BufferedIOBase,
    graphs: Sequence[DGLGraph],
    labels: Mapping[str, Tensor],
    forms: tuple[str, ...],
) -> None:
    writer = Writer(file.write)
    writer.numbers(Magic.FILE, _VERSION, _VERSION, len(graphs))
    writer.raw(bytes(_HEADER_SIZE + WORD - file.tell()))
    writer.fields(labels)
    first_graph, starts = file.tell(), []
    for g in graphs:
        starts.append(file.tell())
        write_graph(writer, g, forms)
    list_size = (len(starts) + 1) * WORD
    writer.numbers(list_size, len(starts), *starts, list_size)
    file.seek(_HEADER_SIZE)
    writer.numbers(first_graph)
