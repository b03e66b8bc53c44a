"""One graph of a file: its types, a matrix for each relation, and its fields."""

from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO

import torch

from mpkernels._adjacency.adjacency import FORMATS, Adjacency, Formats
from mpkernels._adjacency.segments import Segments
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._files.encoding import Magic, Reader, Writer, encoded
from mpkernels._files.matrices import from_compressed, read_matrix, write_matrix
from mpkernels._graphs.formats import created
from mpkernels._graphs.storage import Fields, Kind, Relation, Table
from mpkernels._limits import check_count

_BIT_SET = 1 << 32  # Marks a bit set of formats. Early files store the number of one format.
_HOST = torch.device("cpu")


_Ends = tuple[tuple[int, int], ...]
"""The edges of a metagraph: each relation's source and destination type."""


def read_graph_v1(reader: Reader) -> DGLGraph:
    offsets, sources, edge_ids = reader.ids(), reader.ids(), reader.ids()
    num_nodes = max(len(offsets) - 1, 0)
    adjacency = from_compressed("csc", offsets, sources, edge_ids, num_nodes, num_nodes)
    nodes = new_table("node", "_U", num_nodes, reader.fields())  # DGL's name for these
    edges = new_table("edge", "_E", adjacency.num_edges, reader.fields())
    return DGLGraph._assemble([nodes], [Relation(adjacency, edges, 0, 0)], torch.int64)


def read_graph_v2(reader: Reader) -> DGLGraph:
    reader.after_magic(Magic.GRAPH)
    num_types, ends = reader.repeated(_read_metagraph)
    stored = reader.many(_read_relation)
    counts = reader.many(Reader.number)
    node_fields, edge_fields = reader.many(Reader.fields), reader.many(Reader.fields)
    ntypes, etypes = reader.repeated(_read_type_names)
    _check_one_each("node", num_types, counts, node_fields, ntypes)
    _check_one_each("edge", len(ends), stored, edge_fields, etypes)
    if len(set(ntypes)) < num_types or len(set(zip(ends, etypes, strict=True))) < len(ends):
        raise DGLError(f"a type comes twice among {ntypes} or {etypes}")

    nodes = [new_table("node", *parts) for parts in zip(ntypes, counts, node_fields, strict=True)]
    relations = []
    for name, (src, dst), (adjacency, _), fields in zip(
        etypes, ends, stored, edge_fields, strict=True
    ):
        if (adjacency.num_src, adjacency.num_dst) != (counts[src], counts[dst]):
            raise DGLError(
                f"the matrix of {name!r} is {adjacency.num_src} x {adjacency.num_dst}, "
                f"but its ends have {counts[src]} and {counts[dst]} nodes"
            )
        table = new_table("edge", name, adjacency.num_edges, fields)
        relations.append(Relation(adjacency, table, src, dst))
    return DGLGraph._assemble(nodes, relations, idtype=stored[0][1])


def _read_metagraph(reader: Reader) -> tuple[int, _Ends]:
    reader.after_magic(Magic.METAGRAPH)
    types, _ = read_matrix(reader, "csr")
    if types.num_src != types.num_dst or not types.num_edges:
        raise DGLError("a metagraph is empty or not square")
    ends = zip(types.src.tolist(), types.dst.tolist(), strict=True)
    return types.num_src, tuple(ends)


def _read_relation(reader: Reader) -> tuple[Adjacency, torch.dtype]:
    stored, allowed = reader.after_magic(Magic.RELATION, 2)
    matrices = []
    for form in _forms(stored):
        reader.repeated(_read_metagraph)  # of this relation alone, so it tells nothing new
        matrices.append(read_matrix(reader, form))
    adjacency, idtype = matrices[0]
    adjacency.formats = Formats(_forms(allowed) if allowed else FORMATS, _forms(stored))
    return adjacency, idtype


def _read_type_names(reader: Reader) -> tuple[list[str], list[str]]:
    return reader.many(Reader.string), reader.many(Reader.string)


@lru_cache
def _forms(code: int) -> tuple[str, ...]:
    if _BIT_SET < code < _BIT_SET + 2 ** len(FORMATS):
        return tuple(form for bit, form in enumerate(FORMATS) if code >> bit & 1)
    if not 1 <= code <= len(FORMATS):
        raise DGLError(f"{code:#x} is not the code of a sparse format")
    return (FORMATS[code - 1],)


def _check_one_each(kind: Kind, num_types: int, *lists: Sequence[object]) -> None:
    for entries in lists:
        if len(entries) != num_types:
            raise DGLError(f"a list has {len(entries)} entries for {num_types} {kind} types")


def new_table(kind: Kind, name: str, count: int, fields: Fields) -> Table:
    check_count(count, f"{kind}s")
    table = Table(kind, name, Segments([count], _HOST), {})
    table.write(fields)
    return table


def write_graph(writer: Writer, g: DGLGraph, forms: tuple[str, ...]) -> None:
    """Writes version 2. Each relation is stored in ``forms``, or else in one format that it has."""
    nodes, edges = g._nodes, [relation.edges for relation in g._relations]
    ends = tuple([(relation.src, relation.dst) for relation in g._relations])
    writer.raw(encoded(Magic.GRAPH) + _encoded_metagraph(len(nodes), ends) + encoded(len(ends)))
    for adjacency, _, src, dst in g._relations:
        allowed, given = adjacency.formats
        if forms and not set(forms).issubset(allowed):
            raise DGLError(f"formats asks for {forms}, but a graph allows only {allowed}")
        stored = forms or (("coo",) if "coo" in given else created(adjacency)[-1:])
        writer.raw(encoded(Magic.RELATION, _code(stored), _code(allowed)))
        is_bipartite = int(src != dst)
        for form in stored:
            writer.raw(_encoded_metagraph(1 + is_bipartite, ((0, is_bipartite),)))
            write_matrix(writer, adjacency, form, g.idtype)
    writer.numbers(len(nodes), *[table.rows.total for table in nodes])
    for tables in (nodes, edges):
        writer.numbers(len(tables))
        for table in tables:
            write_fields(writer, table)
    ntypes, etypes = [table.name for table in nodes], [table.name for table in edges]
    writer.raw(encoded(len(ntypes), *ntypes, len(etypes), *etypes))


def write_fields(writer: Writer, table: Table) -> None:
    writer.fields(table.fields)
    for name, value in table.fields.items():
        if not (shape := value.shape) or shape[0] != table.rows.total:  # It was resized in place.
            table.intact(name)


@lru_cache
def _code(forms: tuple[str, ...]) -> int:
    return _BIT_SET + sum(1 << FORMATS.index(form) for form in forms)


@lru_cache
def _encoded_metagraph(num_types: int, ends: _Ends) -> bytes:
    """Cached, since most of a small graph's bytes describe its types."""
    src, dst = torch.tensor(ends, dtype=torch.int32, device=_HOST).T.contiguous()
    buffer = BytesIO()
    writer = Writer(buffer.write)
    writer.numbers(Magic.METAGRAPH)
    write_matrix(writer, Adjacency(src, dst, num_types, num_types), "csr", torch.int64)
    return buffer.getvalue()
