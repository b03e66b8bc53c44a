"""Makes a kernel fault as soon as it runs past the end of an output, of scratch or of a CSR."""

from mpkernels._backends import cuda
from mpkernels._backends.cuda import memory
from mpkernels._backends.edges import Csr
from tests.backends.fences import fenced


def fence_allocations(monkeypatch):
    empty, sort_edges = memory.empty, cuda.sort_edges
    monkeypatch.setattr(memory, "empty", lambda *args: fenced(empty(*args), at_end=True))
    monkeypatch.setattr(
        cuda,
        "sort_edges",
        lambda *args: Csr(*[fenced(ids, at_end=True) for ids in sort_edges(*args)]),
    )
