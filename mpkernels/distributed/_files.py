"""The file of one part. Its format is described in docs/formats.md."""

from collections.abc import Iterable
from contextlib import ExitStack
from io import BufferedReader, FileIO
from pathlib import Path

import torch

from mpkernels._adjacency.ids import as_integers, checked_ids
from mpkernels._errors import DGLError
from mpkernels._files.api import file_errors, format_errors
from mpkernels._files.atomic import Filename, replacing
from mpkernels._files.encoding import Reader, Writer
from mpkernels._files.matrices import read_matrix, write_matrix
from mpkernels._files.records import new_table, write_fields
from mpkernels._graphs.graph import checked_idtype
from mpkernels._graphs.storage import NID, Kind, Relation, Table
from mpkernels._limits import check_room
from mpkernels.distributed._block import OUT_DEGREES, PartBlock, Shard

_MAGIC = b"mpk-part"
_VERSION = 1
_CHECKSUM_SIZE = 32


def _path(folder: Filename, part: int) -> Path:
    return Path(folder, f"part-{part}.bin")


def save_shards(folder: Filename, shards: Iterable[Shard]) -> None:
    """No old file is replaced until every new one is written."""
    with file_errors("save parts in", folder), ExitStack() as files:
        for shard in shards:
            file = files.enter_context(replacing(_path(folder, shard.part)))
            _write(Writer(file.write), shard)
            file.flush()


def load_shard(folder: Filename, part: int, num_parts: int) -> Shard:
    with (
        file_errors(f"load part {part} from", folder),
        BufferedReader(FileIO(_path(folder, part))) as file,
    ):
        reader = Reader(file)
        with format_errors():
            if reader.raw(len(_MAGIC)) != _MAGIC:
                raise DGLError("it does not start as the file of a part does")
            version, found_part, found_parts = reader.numbers(3)
        if version != _VERSION:
            raise DGLError(f"it has format {version}, but this mpkernels reads format {_VERSION}")
        if found_parts != num_parts:
            raise DGLError(
                f"the graph was cut into {found_parts} parts, but the number of ranks is "
                f"{num_parts}. Start one rank for each part, or partition the graph again"
            )
        if found_part != part:
            raise DGLError(f"its file holds part {found_part}")
        check_room(reader.size, "its edges and fields")
        with format_errors():
            return _read(reader, part, num_parts)


def _write(writer: Writer, shard: Shard) -> None:
    block = shard.block
    writer.raw(_MAGIC)
    writer.numbers(_VERSION, shard.part, len(shard.halo_sizes))
    writer.raw(shard.checksum)
    writer.numbers(shard.num_nodes, *shard.halo_sizes)
    write_matrix(writer, block._adjacency, "coo", torch.int32)
    for table in block._tables():
        write_table(writer, table)


def write_table(writer: Writer, table: Table) -> None:
    writer.string(table.name)
    write_fields(writer, table)
    writer.many(writer.string, [name for name, x in table.fields.items() if x.dtype == torch.bool])


def _read(reader: Reader, part: int, num_parts: int) -> Shard:
    checksum = reader.raw(_CHECKSUM_SIZE)
    num_nodes, *halo_sizes = reader.numbers(1 + num_parts)
    adjacency, _ = read_matrix(reader, "coo")
    sources = _read_table(reader, "node", adjacency.num_src)
    own = _read_table(reader, "node", adjacency.num_dst)
    edges = _read_table(reader, "edge", adjacency.num_edges)
    reader.finish()
    sources.end, own.end = "u", "v"
    relation = Relation(adjacency, edges, 0, 1)
    block = PartBlock._assemble([sources, own], [relation], checked_idtype(sources.read(NID).dtype))
    shard = Shard(checksum, part, num_nodes, halo_sizes, block)
    _check_nodes(shard)
    return shard


def _read_table(reader: Reader, kind: Kind, count: int) -> Table:
    table = new_table(kind, reader.string(), count, reader.fields())
    for name in reader.many(Reader.string):
        if table.read(name).dtype not in (torch.bool, torch.uint8):  # Older files have no mark.
            raise DGLError(f"the mask {name!r} is not stored as bytes")
        table.fields[name] = table.read(name).bool()
    return table


def _check_nodes(shard: Shard) -> None:
    block = shard.block
    ids, _ = checked_ids(block.srcdata[NID], shard.num_nodes, "node ids")
    own, halo = ids[: block.num_dst_nodes()], ids[block.num_dst_nodes() :]
    if not own.equal(as_integers(block.dstdata[NID], "node ids")) or (own.diff() <= 0).any():
        raise DGLError("its own nodes are not its first sources, in the order of their ids")
    if len(halo) != sum(shard.halo_sizes) or shard.halo_sizes[shard.part]:
        raise DGLError(f"its halo has {len(halo)} nodes, but its owners have {shard.halo_sizes}")
    degrees = as_integers(block.srcdata[OUT_DEGREES], "out-degrees")
    if (degrees < block._adjacency.src.bincount(minlength=len(ids))).any():
        raise DGLError("a node has more out-edges in this part than in the whole graph")
