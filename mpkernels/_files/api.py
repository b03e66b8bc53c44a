"""``save_graphs`` and ``load_graphs``: their arguments and error messages."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BufferedReader, FileIO

from torch import Tensor

from mpkernels._adjacency.adjacency import FORMATS
from mpkernels._adjacency.ids import as_integers
from mpkernels._arguments import as_iterator, as_names
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._files.atomic import Filename, replacing
from mpkernels._files.container import GraphFile, write_file
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import Fields
from mpkernels._limits import check_room

_BUFFER_SIZE = 2**16


def save_graphs(
    filename: Filename,
    g_list: DGLGraph | Iterable[DGLGraph],
    labels: Mapping[str, Tensor] | None = None,
    formats: str | Sequence[str] | None = None,
) -> None:
    """Writes graphs with their fields, and any named tensors as ``labels``, in DGL's format.

    ``formats`` names the sparse matrices to store, among ``"coo"``, ``"csr"`` and ``"csc"``.
    A batch is stored as one graph. DGL reads bool as uint8. A failure leaves an old file as it was.
    """
    listed = g_list if isinstance(g_list, Iterable) else [g_list]
    graphs = list(map(checked_graph, as_iterator(listed, "g_list must be a list of graphs")))
    if any(g.is_block for g in graphs):
        raise DGLError("a graph file cannot hold a block: convert it with block_to_graph")
    if not isinstance(labels, Mapping | None):
        raise DGLError(f"labels must be a dictionary of tensors, but got {type(labels)}")
    wanted = as_names(formats, "formats")
    if any(form not in FORMATS for form in wanted):
        raise DGLError(f"formats must be among {FORMATS}, but got {formats!r}")
    with file_errors("save", filename), replacing(filename) as file:
        write_file(file, graphs, labels or {}, tuple(form for form in FORMATS if form in wanted))


def load_graphs(
    filename: Filename, idx_list: Sequence[int] | None = None
) -> tuple[list[DGLGraph], dict[str, Tensor]]:
    """The graphs of a file that ``save_graphs`` or DGL wrote, on the CPU, and all its labels.

    Only the graphs that ``idx_list`` names are read, in its order. If it is empty, all are.
    """
    indices = [] if idx_list is None else as_integers(idx_list, "idx_list").tolist()
    return _load(filename, indices or None)


def load_labels(filename: Filename) -> dict[str, Tensor]:
    """The named tensors that ``save_graphs`` was given as ``labels``. No graph is read."""
    return _load(filename, [])[1]


def _load(filename: Filename, indices: list[int] | None) -> tuple[list[DGLGraph], Fields]:
    with file_errors("load", filename), BufferedReader(FileIO(filename), _BUFFER_SIZE) as stream:
        with format_errors():
            file = GraphFile(stream)
        indices = list(range(len(file))) if indices is None else indices
        if stray := [index for index in indices if not 0 <= index < len(file)]:
            raise DGLError(f"idx_list holds {stray[0]}, but the file has {len(file)} graphs")
        check_room(file.size_of(indices), "its graphs and labels")
        with format_errors():
            return [file.graph(index) for index in indices], file.labels()


@contextmanager
def format_errors() -> Iterator[None]:
    try:
        yield
    except (DGLError, ValueError) as error:  # a name that is not UTF-8, or an impossible shape
        raise DGLError(f"it is cut short, damaged or of another format ({error})") from error


@contextmanager
def file_errors(action: str, filename: Filename) -> Iterator[None]:
    if not isinstance(filename, str | os.PathLike) or "://" in str(filename):
        raise DGLError(f"filename must be the path of a local file, but got {shown(filename)}")
    try:
        yield
    except (DGLError, OSError, ValueError) as error:  # a path or a name that cannot be encoded
        raise DGLError(f"Cannot {action} {filename}: {error}") from error
