"""The TU collection of graph classification and regression sets (Morris et al. 2020)."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch

from mpkernels._conversion.construct import graph
from mpkernels._conversion.merging import group_by
from mpkernels._dglgraph import DGLGraph
from mpkernels._files.atomic import Filename
from mpkernels._graphs.storage import NID
from mpkernels.data._dataset import Transform
from mpkernels.data._files import fetch, reading
from mpkernels.data._splits import Subset
from mpkernels.data._text import read_numbers

URL = "https://www.chrsmrrs.com/graphkerneldatasets"

# The field that each optional table becomes. The last name is odd, but DGL programs expect it.
NODE_FIELDS = {"node_labels": "node_labels", "node_attributes": "node_attr"}
EDGE_FIELDS = {"edge_labels": "edge_labels", "edge_attributes": "node_labels"}
TABLES = ("A", "graph_indicator", "graph_labels", "graph_attributes", *NODE_FIELDS, *EDGE_FIELDS)

Tables = dict[str, torch.Tensor]


class TUDataset:
    """The set called `name`, such as "MUTAG". `dataset[i]` is a graph and its label.

    Classes are renumbered from 0, and a label has shape `[1]`. In a regression set the labels are
    the graphs' attributes and `num_classes` is None. Where the set has them, `ndata` holds
    `node_labels` and `node_attr`, and `edata` holds `edge_labels`.

    The other arguments are those of `CoraGraphDataset`.
    """

    def __init__(
        self,
        name: str,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        path = fetch(f"{URL}/{name}.zip", name, raw_dir)
        with reading(path):
            tables = _read_tables(path, name)
            self.graph_labels, self.num_labels = _targets(tables)
            self.graph_lists = _split(tables, len(self.graph_labels))
        self.name = name
        self.max_num_node = max(g.num_nodes() for g in self.graph_lists)
        self._transform = transform
        if verbose:
            print(self)

    @property
    def num_classes(self) -> int | None:
        """The number of classes, or None in a regression set."""
        return self.num_labels

    def __len__(self) -> int:
        return len(self.graph_lists)

    def __getitem__(self, idx: Any) -> Any:
        """A graph, after `transform`, and its label. A slice, indices or a mask give a `Subset`."""
        if isinstance(idx, torch.Tensor):
            idx = int(idx) if idx.numel() == 1 else idx.tolist()
        if isinstance(idx, slice) or np.ndim(idx) == 1:
            return Subset(self, np.arange(len(self))[idx])
        g = self.graph_lists[idx]
        return g if self._transform is None else self._transform(g), self.graph_labels[idx]

    def __iter__(self) -> Iterator[tuple[DGLGraph, torch.Tensor]]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"TUDataset({self.name!r}, {len(self):,} graphs)"


def _read_tables(path: Path, name: str) -> Tables:
    """Each `NAME_TABLE.txt` in the archive as a matrix, with a row for each line."""
    tables = {}
    with zipfile.ZipFile(path) as archive:
        members = {PurePosixPath(member).name: member for member in archive.namelist()}
        for table in TABLES:
            if (file := f"{name}_{table}.txt") in members:
                with io.TextIOWrapper(archive.open(members[file]), "utf-8-sig") as text:
                    try:
                        rows = read_numbers(text, whole=not table.endswith("attributes"))
                    except ValueError as error:
                        raise ValueError(f"in {file}, {error}") from error
                tables[table] = torch.from_numpy(rows)
            elif table in ("A", "graph_indicator"):
                raise ValueError(f"it holds no {file}")
    return tables


def _targets(tables: Tables) -> tuple[torch.Tensor, int | None]:
    """A row for each graph, and the number of classes if these are classes."""
    if "graph_labels" in tables:
        classes, labels = tables["graph_labels"].unique(return_inverse=True)
        return labels, len(classes)
    if "graph_attributes" in tables:
        return tables["graph_attributes"], None
    raise ValueError("it holds neither graph_labels nor graph_attributes")


def _split(tables: Tables, num_graphs: int) -> list[DGLGraph]:
    """Cut the one big graph that the tables describe into its members."""
    (owner,) = _ids(tables, "graph_indicator", 1, num_graphs)
    src, dst = _ids(tables, "A", 2, len(owner))
    if (crossing := owner[src] != owner[dst]).any():
        edge = tables["A"][crossing][0].tolist()
        raise ValueError(f"the edge {edge} of A joins two different graphs")
    node_fields = _fields(tables, NODE_FIELDS, len(owner))
    edge_fields = _fields(tables, EDGE_FIELDS, len(src))

    graphs = []
    local_id = torch.empty_like(owner)
    members = group_by(owner, num_graphs), group_by(owner[src], num_graphs)
    for nodes, edges in zip(*members, strict=True):
        edges = edges[src[edges].argsort(stable=True)]  # DGL's order.
        local_id[nodes] = torch.arange(len(nodes), device=nodes.device)
        g = graph((local_id[src[edges]], local_id[dst[edges]]), num_nodes=len(nodes))
        g.ndata.update({name: field[nodes] for name, field in node_fields.items()})
        g.edata.update({name: field[edges] for name, field in edge_fields.items()})
        graphs.append(g)
    return graphs


def _ids(tables: Tables, table: str, width: int, limit: int) -> torch.Tensor:
    """The columns of a table of ids from 1 to `limit`, as ids from 0."""
    ids = tables[table]
    if ids.shape[1] != width:
        raise ValueError(f"each line of {table} holds {ids.shape[1]} ids, but must hold {width}")
    if len(stray := ids[(ids < 1) | (ids > limit)]):
        raise ValueError(f"{table} holds the id {int(stray[0])}, outside 1 to {limit}")
    return ids.T - 1


def _fields(tables: Tables, names: dict[str, str], num_rows: int) -> Tables:
    """The tables in `names` under their field names, and each row's id in the whole set."""
    fields = {}
    for table, name in names.items():
        if (rows := tables.get(table)) is not None:
            if len(rows) != num_rows:
                raise ValueError(f"{table} has {len(rows)} lines, where {num_rows} are needed")
            fields[name] = rows - rows.min() if table.endswith("labels") else rows
    return fields | {NID: torch.arange(num_rows, device="cpu")}
