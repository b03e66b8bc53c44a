"""Graph files put together byte by byte, in the forms that only early DGL releases wrote."""

from struct import pack

import numpy as np

FILE, GRAPH, METAGRAPH = 0xDD2E4FF046B4A13F, 0xDD589FBE35224ABF, 0xDD3C5FFE20046ABF
RELATION, COO, CSR = 0xDD2E60F0F6B4A127, 0xDD61FFD305DFF127, 0xDD6CD31205DFF127
TENSOR = 0xDD5E40F096B4A13F


def words(*values):
    return pack(f"<{len(values)}Q", *values)


def listed(*items):
    return words(len(items)) + b"".join(items)


def string(text):
    return words(len(text)) + text.encode("latin1")


def tensor(values, dtype=np.int64):
    array = np.array(values, dtype)
    kind = pack("<iBBH", array.ndim, "iuf".index(array.dtype.kind), 8 * array.itemsize, 1)
    return words(TENSOR, 0, 1) + kind + words(*array.shape, array.nbytes) + array.tobytes()


def fields(**arrays):
    return listed(*[string(name) + tensor(values, np.float32) for name, values in arrays.items()])


def coo(rows, columns, shape=(3, 3), edge_ids=()):
    return words(COO, *shape) + tensor(rows) + tensor(columns) + tensor(edge_ids) + bytes(2)


def csr(offsets, columns, edge_ids, shape=(3, 3)):
    return words(CSR, *shape) + tensor(offsets) + tensor(columns) + tensor(edge_ids) + bytes(1)


def version_1():
    """The graph 2 -> 1, 0 -> 1, 1 -> 0 with fields, then two nodes and no edges, and labels."""
    first = tensor([0, 1, 3, 3]) + tensor([1, 2, 0]) + tensor([2, 0, 1])
    first += fields(h=[[1, 2], [3, 4], [5, 6]]) + fields(w=[7, 8, 9])
    second = tensor([0, 0, 0]) + tensor([]) + tensor([]) + fields() + fields()
    rest = words(2, 3, 2) + words(2, 3, 0) + fields(y=[0.5, 1.5])
    start = 4096 + 4 * 8 + len(rest)
    index = words(2) + words(2, start, start + len(first))
    return words(FILE, 1, 1).ljust(4096, b"\0") + index + rest + first + second


def version_2(matrix, form=1, count=3, ndata=None, ntypes=("_N",)):
    """One graph of one type. ``form`` is 1 for COO, 2 for CSR and 3 for CSC."""
    metagraph = words(METAGRAPH) + csr([0, 1], [0], [0], (1, 1))
    graph = words(GRAPH) + metagraph + listed(words(RELATION, form, 0) + metagraph + matrix)
    graph += listed(words(count)) + listed(ndata or fields()) + listed(fields())
    graph += listed(*map(string, ntypes)) + listed(string("_E"))
    header = words(FILE, 2, 2, 1).ljust(4096, b"\xab")  # DGL leaves junk there
    return header + words(4112) + fields() + graph + words(16, 1, 4112, 16)
