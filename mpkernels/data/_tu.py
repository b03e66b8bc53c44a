"""The TU collection of graph classification and regression sets (Morris et al. 2020)."""

import zipfile
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import torch

from mpkernels._conversion.construct import graph
from mpkernels._conversion.merging import group_by
from mpkernels._dglgraph import DGLGraph
from mpkernels._files.api import save_graphs
from mpkernels._files.atomic import Filename
from mpkernels._graphs.storage import NID
from mpkernels.data._archives import extract_archive
from mpkernels.data._base import Transform
from mpkernels.data._builtin import Builtin, cache_path
from mpkernels.data._dataset import MultiGraphDataset
from mpkernels.data._text import read_matrix

URL = "https://www.chrsmrrs.com/graphkerneldatasets"

# The field that each optional table becomes. The last name is odd, but DGL programs expect it.
NODE_FIELDS = {"node_labels": "node_labels", "node_attributes": "node_attr"}
EDGE_FIELDS = {"edge_labels": "edge_labels", "edge_attributes": "node_labels"}
_STRUCTURE = ("A", "graph_indicator")
TABLES = (*_STRUCTURE, "graph_labels", "graph_attributes", *NODE_FIELDS, *EDGE_FIELDS)

Tables = dict[str, torch.Tensor]


class _Collection(MultiGraphDataset):
    _forgets_paths = True
    graph_lists: list[DGLGraph]
    graph_labels: torch.Tensor
    num_labels: int | None
    max_num_node: int

    @property
    def num_classes(self) -> int | None:
        """The number of classes, or None in a regression set."""
        return self.num_labels

    def statistics(self) -> tuple[int, int | None, int]:
        """The width of `ndata["feat"]`, the number of classes, and `max_num_node`."""
        return self.graph_lists[0].ndata["feat"].shape[1], self.num_labels, self.max_num_node

    def save(self) -> None:
        """Keeps your edits of the graphs and labels for later runs, until `force_reload=True`."""
        if not self._is_ours() or self.url is None:  # A copy has forgotten its folders.
            super().save()
        elif not self._is_building:
            if not self._is_unpacked():  # Programs leave notes of their own in `save_path`.
                extract_archive(self._fetch(self.url), self.save_path)
            save_graphs(cache_path(self, ".bin"), self.graph_lists, {"labels": self.graph_labels})
        elif self.has_cache():
            cache_path(self, ".bin").unlink()

    def has_cache(self) -> bool:
        return self._is_ours() and cache_path(self, ".bin").exists()

    def _restore(self, graphs: list[DGLGraph], labels: dict[str, torch.Tensor]) -> None:
        self._download()
        self.process()  # for the other attributes
        self.graph_lists, self.graph_labels = graphs, labels["labels"]

    @property
    def _unpacks(self) -> bool:
        """The zip file is read as it is, but a subclass's `process` expects DGL's folder."""
        is_dgls = self._is_unpacked() and not self._place(self.url).exists()
        return is_dgls or type(self).process is not Builtin.process

    def __len__(self) -> int:
        return len(self.graph_lists)

    def _member(self, index: int) -> DGLGraph:
        return self.graph_lists[index]

    def _item(self, g: Any, idx: Any) -> Any:
        return g, self.graph_labels[idx]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {len(self):,} graphs)"


class TUDataset(_Collection):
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
        super().__init__(name, f"{URL}/{name}.zip", raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        tables = _read_tables(path, self.name)
        self.graph_labels, self.num_labels = _targets(tables)
        self.graph_lists = _split(tables, len(self.graph_labels))
        self.max_num_node = max(g.num_nodes() for g in self.graph_lists)

    def __getitem__(self, idx: Any) -> Any:
        """A graph, after `transform`, and its label. A slice, indices or a mask give a `Subset`."""
        if isinstance(idx, torch.Tensor) and idx.numel() == 1:
            idx = int(idx)
        return super().__getitem__(range(len(self))[idx] if isinstance(idx, slice) else idx)


class LegacyTUDataset(_Collection):
    """A TU set whose graphs all have `ndata["feat"]`, and whose labels are single numbers.

    The features are the nodes' attributes, or else their labels in one-hot form, or else
    `hidden_size` ones. Classes are shifted to start at 0, so MUTAG's are 0 and 2. Graphs with more
    than `max_allow_node` nodes are left out. `use_pandas` has no effect.
    """

    def __init__(
        self,
        name: str,
        use_pandas: bool = False,
        hidden_size: int = 10,
        max_allow_node: int | None = None,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self.use_pandas, self.hidden_size = use_pandas, hidden_size
        self.max_allow_node = max_allow_node
        url, settings = f"{URL}/{name}.zip", (hidden_size, max_allow_node)
        super().__init__(name, url, raw_dir, force_reload, verbose, transform, settings)

    def _read(self, path: Path) -> None:
        tables = _read_tables(path, self.name)
        labels, self.num_labels = _targets(tables)
        if self.num_labels is not None:
            labels = tables["graph_labels"] - tables["graph_labels"].min()
            self.num_labels = int(labels.max()) + 1
        self.data_mode, feat = self._features(tables)
        graphs = _split({name: tables[name] for name in _STRUCTURE}, len(labels))
        for g in graphs:
            g.ndata["feat"] = feat[g.ndata[NID]].float()
        self.max_num_node = self.max_allow_node or max(g.num_nodes() for g in graphs)
        kept = [i for i, g in enumerate(graphs) if g.num_nodes() <= self.max_num_node]
        self.graph_lists = [graphs[i] for i in kept]
        self.graph_labels = labels.squeeze(1)[kept]

    def _features(self, tables: Tables) -> tuple[str, torch.Tensor]:
        fields = _fields(tables, NODE_FIELDS, count := len(tables["graph_indicator"]))
        if "node_attr" in fields:
            return "node_attr", fields["node_attr"]
        if "node_labels" in fields:
            return "node_label", torch.nn.functional.one_hot(fields["node_labels"].squeeze(1))
        return "constant", torch.ones(count, self.hidden_size, device="cpu")


def _read_tables(path: Path, name: str) -> Tables:
    """Each `NAME_TABLE.txt` in a folder or a zip file as a matrix, with a row for each line."""
    with ExitStack() as stack:
        files: dict[str, Any]
        if path.is_dir():
            files = {file.name: file for file in path.rglob("*.txt")}
        else:
            archive = stack.enter_context(zipfile.ZipFile(path))
            files = {PurePosixPath(at).name: zipfile.Path(archive, at) for at in archive.namelist()}
        tables = {}
        for table in TABLES:
            if (file := f"{name}_{table}.txt") in files:
                rows = read_matrix(files[file], whole=not table.endswith("attributes"))
                tables[table] = torch.from_numpy(rows)
            elif table in _STRUCTURE:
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
