"""One graph of a file: its types, a matrix for each relation, and its fields."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from io import BytesIO
from typing import NamedTuple

import torch

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.segments import Segments
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._files.encoding import Magic, Reader, Writer
from mpkernels._files.matrices import from_compressed, read_matrix, write_matrix
from mpkernels._graphs.storage import Fields, Kind, Relation, Table
from mpkernels._limits import check_count

FORMS = ("coo", "csr", "csc")
_BIT_SET = 1 << 32  # marks a set of forms with a bit for each, where early files numbered one
_HOST = torch.device("cpu")


class _Metagraph(NamedTuple):
    num_types: int
    ends: tuple[tuple[int, int], ...]  # each relation's source and destination type


def read_graph_v1(reader: Reader) -> DGLGraph:
    offsets, sources, edge_ids = reader.ids(), reader.ids(), reader.ids()
    num_nodes = max(len(offsets) - 1, 0)
    adjacency = from_compressed("csc", offsets, sources, edge_ids, num_nodes, num_nodes)
    nodes = _table("node", "_U", num_nodes, reader.fields())  # DGL's name for these
    edges = _table("edge", "_E", adjacency.num_edges, reader.fields())
    return DGLGraph._assemble([nodes], [Relation(adjacency, edges, 0, 0)], torch.int64)


def read_graph_v2(reader: Reader) -> DGLGraph:
    num_types, ends = reader.repeated(_read_graph_start)
    stored = reader.many(_read_relation)
    counts = reader.many(Reader.number)
    node_fields, edge_fields = reader.many(Reader.fields), reader.many(Reader.fields)
    ntypes, etypes = reader.repeated(_read_type_names)
    _check_one_each("node", num_types, counts, node_fields, ntypes)
    _check_one_each("edge", len(ends), stored, edge_fields, etypes)
    if len(set(ntypes)) < num_types or len(set(zip(ends, etypes, strict=True))) < len(ends):
        raise DGLError(f"a type comes twice among {ntypes} or {etypes}")

    nodes = [_table("node", *parts) for parts in zip(ntypes, counts, node_fields, strict=True)]
    relations = []
    for name, (src, dst), (adjacency, _), fields in zip(
        etypes, ends, stored, edge_fields, strict=True
    ):
        if (adjacency.num_src, adjacency.num_dst) != (counts[src], counts[dst]):
            raise DGLError(
                f"the matrix of {name!r} is {adjacency.num_src} x {adjacency.num_dst}, "
                f"but its ends have {counts[src]} and {counts[dst]} nodes"
            )
        table = _table("edge", name, adjacency.num_edges, fields)
        relations.append(Relation(adjacency, table, src, dst))
    return DGLGraph._assemble(nodes, relations, idtype=stored[0][1])


def _read_graph_start(reader: Reader) -> _Metagraph:
    reader.marked(Magic.GRAPH)
    return _read_metagraph(reader)


def _read_metagraph(reader: Reader) -> _Metagraph:
    reader.marked(Magic.METAGRAPH)
    types, _ = read_matrix(reader, "csr")
    if types.num_src != types.num_dst or not types.num_edges:
        raise DGLError("a metagraph is empty or not square")
    ends = zip(types.src.tolist(), types.dst.tolist(), strict=True)
    return _Metagraph(types.num_src, tuple(ends))


def _read_relation(reader: Reader) -> tuple[Adjacency, torch.dtype]:
    stored, _allowed = reader.marked(Magic.RELATION, 2)
    matrices = []
    for form in _forms(stored):
        reader.repeated(_read_metagraph)  # of this relation alone, so it tells nothing new
        matrices.append(read_matrix(reader, form))
    return matrices[0]


def _read_type_names(reader: Reader) -> tuple[list[str], list[str]]:
    return reader.many(Reader.string), reader.many(Reader.string)


@lru_cache
def _forms(code: int) -> tuple[str, ...]:
    if _BIT_SET < code < _BIT_SET + 2 ** len(FORMS):
        return tuple(form for bit, form in enumerate(FORMS) if code >> bit & 1)
    if not 1 <= code <= len(FORMS):
        raise DGLError(f"{code:#x} is not the code of a sparse format")
    return (FORMS[code - 1],)


def _check_one_each(kind: Kind, num_types: int, *lists: Sequence[object]) -> None:
    for entries in lists:
        if len(entries) != num_types:
            raise DGLError(f"a list has {len(entries)} entries for {num_types} {kind} types")


def _table(kind: Kind, name: str, count: int, fields: Fields) -> Table:
    check_count(count, f"{kind}s")
    table = Table(kind, name, Segments([count], _HOST), fields)
    for field, value in fields.items():
        table.check(field, value, count)
    return table


def write_graph(writer: Writer, g: DGLGraph, forms: tuple[str, ...]) -> None:
    """Writes version 2. Each relation gets a matrix in ``forms``, which follow ``FORMS``."""
    nodes, edges = g._nodes, [relation.edges for relation in g._relations]
    ends = tuple([(relation.src, relation.dst) for relation in g._relations])
    writer.raw(_graph_start(len(nodes), ends))
    for adjacency, _, src, dst in g._relations:
        writer.raw(_relation_start(forms))
        for form in forms:
            writer.raw(_own_metagraph(src != dst))
            write_matrix(writer, adjacency, form, g.idtype)
    writer.numbers(len(nodes), *[table.rows.total for table in nodes])
    for tables in (nodes, edges):
        writer.numbers(len(tables))
        for table in tables:
            write_fields(writer, table)
    writer.raw(_type_names(*[tuple([t.name for t in tables]) for tables in (nodes, edges)]))


def write_fields(writer: Writer, table: Table) -> None:
    writer.fields(table.fields)
    for name, value in table.fields.items():
        if value.shape[:1] != (table.rows.total,):  # It was resized in place, and would not load.
            table.intact(name)


def _encoded_once(write: Callable[..., None]) -> Callable[..., bytes]:
    """Most of a small graph's bytes describe its types, and are those of the graph before it."""

    @lru_cache
    def encoded(*arguments: Hashable) -> bytes:
        write(Writer(buffer := BytesIO()), *arguments)
        return buffer.getvalue()

    return encoded


@_encoded_once
def _graph_start(writer: Writer, num_types: int, ends: tuple[tuple[int, int], ...]) -> None:
    writer.numbers(Magic.GRAPH)
    _write_metagraph(writer, _Metagraph(num_types, ends))
    writer.numbers(len(ends))


@_encoded_once
def _relation_start(writer: Writer, forms: tuple[str, ...]) -> None:
    writer.numbers(Magic.RELATION, _code(forms), _code(FORMS))


@_encoded_once
def _own_metagraph(writer: Writer, is_bipartite: bool) -> None:
    _write_metagraph(writer, _Metagraph(1 + is_bipartite, ((0, int(is_bipartite)),)))


@_encoded_once
def _type_names(writer: Writer, ntypes: tuple[str, ...], etypes: tuple[str, ...]) -> None:
    writer.many(writer.string, ntypes)
    writer.many(writer.string, etypes)


def _code(forms: tuple[str, ...]) -> int:
    return _BIT_SET + sum(1 << FORMS.index(form) for form in forms)


def _write_metagraph(writer: Writer, metagraph: _Metagraph) -> None:
    num_types, ends = metagraph
    src, dst = torch.tensor(ends, dtype=torch.int32, device=_HOST).T.contiguous()
    writer.numbers(Magic.METAGRAPH)
    write_matrix(writer, Adjacency(src, dst, num_types, num_types), "csr", torch.int64)
