"""The file of one part. Its format is described in docs/formats.md."""

from collections.abc import Iterable
from contextlib import ExitStack
from io import BufferedReader, FileIO
from pathlib import Path

import torch

from mpkernels._adjacency.ids import as_integers, checked_ids
from mpkernels._adjacency.segments import Segments
from mpkernels._errors import DGLError
from mpkernels._files.api import blaming, parsing
from mpkernels._files.atomic import Filename, replacing
from mpkernels._files.encoding import Reader, Writer
from mpkernels._files.matrices import read_matrix, write_matrix
from mpkernels._files.records import write_fields
from mpkernels._graphs.graph import checked_idtype
from mpkernels._graphs.storage import NID, Relation, Table
from mpkernels._limits import check_room
from mpkernels.distributed._block import OUT_DEGREES, PartBlock, Share

_MARK = b"mpk-part"
_VERSION = 1
_STAMP_SIZE = 32


def _path(folder: Filename, part: int) -> Path:
    return Path(folder, f"part-{part}.bin")


def save_shares(folder: Filename, shares: Iterable[Share]) -> None:
    """No old file is replaced until every new one is written."""
    with blaming("save parts in", folder), ExitStack() as drafts:
        for share in shares:
            file = drafts.enter_context(replacing(_path(folder, share.part)))
            _write(Writer(file), share)
            file.flush()


def load_share(folder: Filename, part: int, num_parts: int) -> Share:
    with (
        blaming(f"load part {part} from", folder),
        BufferedReader(FileIO(_path(folder, part))) as file,
    ):
        reader = Reader(file)
        with parsing():
            if reader.raw(len(_MARK)) != _MARK:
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
        with parsing():
            return _read(reader, part, num_parts)


def _write(writer: Writer, share: Share) -> None:
    block = share.block
    writer.raw(_MARK)
    writer.numbers(_VERSION, share.part, len(share.halo_sizes))
    writer.raw(share.stamp)
    writer.numbers(share.num_nodes, *share.halo_sizes)
    write_matrix(writer, block._adjacency, "coo", torch.int32)
    for table in block._tables():
        write_table(writer, table)


def write_table(writer: Writer, table: Table) -> None:
    writer.string(table.name)
    write_fields(writer, table)  # which stores bool as uint8
    writer.many(writer.string, [name for name, x in table.fields.items() if x.dtype == torch.bool])


def _read(reader: Reader, part: int, num_parts: int) -> Share:
    stamp = reader.raw(_STAMP_SIZE)
    num_nodes, *halo_sizes = reader.numbers(1 + num_parts)
    adjacency, _ = read_matrix(reader, "coo")
    rows = [Segments([count], adjacency.device) for count in adjacency.counts]
    tables = [
        Table("node", "", rows[0], {}, "u"),
        Table("node", "", rows[1], {}, "v"),
        Table("edge", "", rows[2], {}),
    ]
    for table in tables:
        _read_table(reader, table)
    reader.finish()
    sources, own, edges = tables
    relation = Relation(adjacency, edges, 0, 1)
    block = PartBlock._assemble([sources, own], [relation], checked_idtype(sources.read(NID).dtype))
    share = Share(stamp, part, num_nodes, halo_sizes, block)
    _check_nodes(share)
    return share


def _read_table(reader: Reader, table: Table) -> None:
    table.name = reader.string()
    table.write(reader.fields())
    for name in reader.many(Reader.string):
        if table.read(name).dtype != torch.uint8:
            raise DGLError(f"the mask {name!r} is not stored as uint8")
        table.fields[name] = table.read(name).bool()


def _check_nodes(share: Share) -> None:
    block = share.block
    ids, _ = checked_ids(block.srcdata[NID], share.num_nodes, "node ids")
    own, halo = ids[: block.num_dst_nodes()], ids[block.num_dst_nodes() :]
    if not own.equal(as_integers(block.dstdata[NID], "node ids")) or (own.diff() <= 0).any():
        raise DGLError("its own nodes are not its first sources, in the order of their ids")
    if len(halo) != sum(share.halo_sizes) or share.halo_sizes[share.part]:
        raise DGLError(f"its halo has {len(halo)} nodes, but its owners have {share.halo_sizes}")
    degrees = as_integers(block.srcdata[OUT_DEGREES], "out-degrees")
    if (degrees < block._adjacency.src.bincount(minlength=len(ids))).any():
        raise DGLError("a node has more out-edges in this part than in the whole graph")
