"""A user's own graphs, from CSV files."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._conversion.heterograph import heterograph
from mpkernels._conversion.merging import group_by
from mpkernels._errors import DGLError, shown
from mpkernels._files.api import load_graphs, save_graphs
from mpkernels._files.atomic import Filename, replacing
from mpkernels.data._arrays import integers, read_json
from mpkernels.data._base import Transform
from mpkernels.data._builtin import cache_path
from mpkernels.data._csv_cells import DefaultDataParser, numbers_or_text
from mpkernels.data._csv_ids import (
    Nodes,
    in_order,
    positions,
    refuse_footer,
    refuse_repeats,
    refuse_unknown,
)
from mpkernels.data._csv_meta import read_meta
from mpkernels.data._csv_table import Table, read_table
from mpkernels.data._dataset import MultiGraphDataset
from mpkernels.data._download import sha1_of
from mpkernels.data._files import optional

Parser = Callable[[Any], Mapping[str, Any]]


class CSVDataset(MultiGraphDataset):
    """The graphs in the CSV files that `meta.yaml` lists. It needs PyYAML.

    `dataset[i]` is a graph. If the file of graphs has other columns than ids, it is a graph and its
    label, or a graph and a dictionary if there are several. `graph_ids` names the graphs.

    Args:
        data_path: The folder that holds `meta.yaml`.
        force_reload: Whether to ignore the cache. A file that has changed is read in any case.
        verbose: Whether to print a line about the set.
        ndata_parser: A function from a pandas `DataFrame` of the columns other than ids to a
            dictionary of fields. A dictionary gives a function for each type. By default each
            column is a field, unless it holds text.
        edata_parser: The same for the edges, whose types are tuples of three names.
        gdata_parser: A function for the file of graphs.
        transform: A function from graph to graph, applied on each access.
    """

    META_YAML_NAME = "meta.yaml"

    def __init__(
        self,
        data_path: Filename,
        force_reload: bool = False,
        verbose: bool = True,
        ndata_parser: Parser | Mapping[str, Parser] | None = None,
        edata_parser: Parser | Mapping[tuple[str, str, str], Parser] | None = None,
        gdata_parser: Parser | None = None,
        transform: Transform | None = None,
    ) -> None:
        folder = Path(data_path).expanduser()
        self.meta_yaml = meta = read_meta(folder / self.META_YAML_NAME)
        self.ndata_parser, self.edata_parser = ndata_parser or {}, edata_parser or {}
        self.gdata_parser, self.default_data_parser = gdata_parser, DefaultDataParser()
        self._cached = not (ndata_parser or edata_parser or gdata_parser)  # Code may have changed.
        super().__init__(meta.dataset_name, None, folder, force_reload, verbose, transform)

    def node_ids(self, index: int = 0, ntype: str | None = None) -> list[str]:
        """The files' id of each node of a graph, in the order of the nodes' numbers."""
        names = [*self._node_ids] if ntype is None else [ntype]
        if len(names) > 1 or names[0] not in self._node_ids:
            raise DGLError(f"ntype must be one of {[*self._node_ids]}, not {shown(ntype)}")
        return self._node_ids[names[0]][index]

    def process(self) -> None:
        meta, self._hashes = self.meta_yaml, self._hash_files()
        tables = [self._table(entry, entry.node_id_field) for entry in meta.node_data]
        self._read_graphs(tables)
        count, nodes, edges, ndata, edata = len(self.graph_ids), {}, {}, {}, {}
        ntypes, etypes = [e.ntype for e in meta.node_data], [tuple(e.etype) for e in meta.edge_data]
        parsers = _by_type(self.ndata_parser, ntypes, "ndata_parser")
        for entry, table, parser in zip(meta.node_data, tables, parsers, strict=True):
            ids, owners = table.pop(entry.node_id_field), self._owners(entry, table)
            nodes[entry.ntype] = Nodes(table, ids, owners, count)
            ndata[entry.ntype] = _fields(table, parser), nodes[entry.ntype].rows
        parsers = _by_type(self.edata_parser, etypes, "edata_parser")
        for entry, etype, parser in zip(meta.edge_data, etypes, parsers, strict=True):
            table = self._table(entry, entry.src_id_field, entry.dst_id_field)
            owners = self._owners(entry, table)
            src = nodes[etype[0]].find(table, table.pop(entry.src_id_field), owners)
            dst = nodes[etype[2]].find(table, table.pop(entry.dst_id_field), owners)
            ends, rows = integers([src, dst]), group_by(integers(owners), count)
            edges[etype] = [ends[:, own].unbind() for own in rows]
            edata[etype] = _fields(table, parser), rows
        self.graphs, self._node_ids = [], {ntype: of.ids for ntype, of in nodes.items()}
        for i in range(count):
            sizes = {ntype: len(of.rows[i]) for ntype, of in nodes.items()}
            g = heterograph({etype: of[i] for etype, of in edges.items()}, sizes)
            for view, by_type in ((g.nodes, ndata), (g.edges, edata)):
                for key, (fields, chosen) in by_type.items():
                    own = torch.as_tensor(chosen[i], device="cpu")
                    view[key].data.update({name: field[own] for name, field in fields.items()})
            self.graphs.append(g)

    def _table(self, entry: Any, *required: str) -> Table:
        meta, path = self.meta_yaml, Path(self.raw_dir, entry.file_name)
        return read_table(path, required, meta.separator, meta.decimal, meta.encoding)

    def _read_graphs(self, node_tables: list[Table]) -> None:
        """Without a file of graphs, there is one for each graph id that the nodes have."""
        if (entry := self.meta_yaml.graph_data) is None:
            ids: list[str] = []
            for entry, table in zip(self.meta_yaml.node_data, node_tables, strict=True):
                ids += table.columns.get(table.find(entry.graph_id_field) or "", ())
            self.graph_ids = in_order(ids) or ["0"]
            self._set_data({})
            return
        table = self._table(entry, entry.graph_id_field)
        self.graph_ids = list(table.pop(entry.graph_id_field))
        if not self.graph_ids:
            raise DGLError(f"{table.path} has a header, but no graphs")
        refuse_footer(table, self.graph_ids)
        refuse_repeats(table, np.array(self.graph_ids), self.graph_ids)
        fields = _fields(table, self.gdata_parser)
        self._set_data({name: field.reshape(len(field), -1) for name, field in fields.items()})

    def _owners(self, entry: Any, table: Table) -> np.ndarray:
        """The graph of each row."""
        if table.find(entry.graph_id_field) is None:
            if len(self.graph_ids) > 1:
                cause = f"there are several graphs, so it needs the column {entry.graph_id_field}"
                raise DGLError(f"{table.path}: {cause}")
            return np.zeros(len(table.lines), np.int64)
        owners = positions(self.graph_ids, ids := table.pop(entry.graph_id_field))
        home = getattr(self.meta_yaml.graph_data, "file_name", "the nodes' column of graph ids")
        refuse_unknown(table, owners >= 0, ids, home)
        return owners

    def _set_data(self, data: dict[str, Tensor]) -> None:
        self.data, self.labels = data, next(iter(data.values())) if len(data) == 1 else None

    def _item(self, g: Any, idx: Any) -> Any:
        if len(self.data) > 1:
            return g, {name: field[idx] for name, field in self.data.items()}
        return super()._item(g, idx)

    def _hash_files(self) -> dict[str, str]:
        meta = self.meta_yaml
        entries = filter(None, [*meta.node_data, *meta.edge_data, meta.graph_data])
        names = self.META_YAML_NAME, *(entry.file_name for entry in entries)
        paths = {name: Path(self.raw_dir, name) for name in names}
        return {name: sha1_of(path) for name, path in paths.items() if path.is_file()}

    def has_cache(self) -> bool:
        """Whether there is a cache, and no file has changed since. A file may have been deleted."""
        with suppress(ValueError, KeyError):
            return super().has_cache() and (
                self._hash_files().items() <= read_json(cache_path(self, ".json"))["files"].items()
            )
        return False

    def save(self) -> None:
        if self._keeps_cache():
            info = {"files": self._hashes, "graphs": self.graph_ids, "nodes": self._node_ids}
            with suppress(DGLError, OSError):  # A read-only folder only makes the next load slower.
                cache_path(self, ".json").unlink(missing_ok=True)  # It vouches for the graphs.
                save_graphs(cache_path(self, ".bin"), self.graphs, self.data)
                with replacing(cache_path(self, ".json")) as file:
                    file.write(json.dumps(info).encode())

    def load(self) -> None:
        info = read_json(cache_path(self, ".json"))
        self._hashes, self.graph_ids, self._node_ids = info["files"], info["graphs"], info["nodes"]
        self.graphs, data = load_graphs(cache_path(self, ".bin"))
        self._set_data(data)


def _by_type(parsers: Any, types: Sequence[Any], what: str) -> list[Parser | None]:
    if callable(parsers):
        return [parsers] * len(types)
    if not isinstance(parsers, Mapping) or not parsers.keys() <= set(types):
        raise DGLError(f"{what} must be a function, or a dictionary with keys among {types}")
    return [parsers.get(key) for key in types]


def _fields(table: Table, parser: Parser | None) -> dict[str, Tensor]:
    """From the columns that are left once the ids are taken out."""
    fields: Mapping[str, Any]
    if parser is None:
        fields = table.fields()
    else:
        columns = {name: numbers_or_text(c, table.decimal) for name, c in table.columns.items()}
        pandas = optional("pandas", "A parser for CSVDataset")
        fields = parser(pandas.DataFrame(columns, index=range(len(table.lines))))
        if not isinstance(fields, Mapping):
            raise DGLError(f"{table.path}: a parser must return a dictionary, not {type(fields)}")
    return {name: _tensor(table, name, values) for name, values in fields.items()}


def _tensor(table: Table, name: str, values: Any) -> Tensor:
    try:
        field = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    except (TypeError, ValueError) as error:
        raise DGLError(f"{table.path}: the parser's {name!r} is no array of numbers") from error
    if field.shape[:1] != (len(table.lines),):
        cause = f"the parser's {name!r} has shape {list(field.shape)}, for {len(table.lines)} rows"
        raise DGLError(f"{table.path}: {cause}")
    return field.float() if field.dtype == torch.float64 else field
