"""The graph classification sets in the text format of GIN (Xu et al. 2019)."""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import numpy as np

from mpkernels._conversion.construct import graph
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import floats, integers
from mpkernels.data._base import Transform
from mpkernels.data._builtin import Alias
from mpkernels.data._dataset import MultiGraphDataset
from mpkernels.data._files import place
from mpkernels.data._text import each_line

URL = "https://raw.githubusercontent.com/weihua916/powerful-gnns/master/dataset.zip"


class GINDataset(MultiGraphDataset):
    """The set called `name`. `dataset[i]` is a graph and its class.

    The names are MUTAG, PTC, NCI1, PROTEINS, COLLAB, IMDBBINARY, IMDBMULTI, REDDITBINARY and
    REDDITMULTI5K. `ndata` holds `label`, and its one-hot form of width `dim_nfeats` as `attr`.
    With `degree_as_nlabel` the label is the node's degree, and with `self_loop` each node has an
    edge to itself. The other arguments are those of `CoraGraphDataset`.
    """

    _dgl_file, gclasses, eclasses = "GINDataset.zip", Alias("num_classes"), 0

    def __init__(
        self,
        name: str,
        self_loop: bool,
        degree_as_nlabel: bool = False,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self.self_loop, self.degree_as_nlabel = self_loop, degree_as_nlabel
        key = name, self_loop, degree_as_nlabel
        super().__init__(name, URL, raw_dir, force_reload, verbose, transform, key)

    def _folder_name(self) -> str:
        return "GINDataset"

    def _place(self, url: str) -> Path:
        return place("GINDataset", "dataset.zip", self._root)

    def process(self) -> None:
        names = sorted(file.stem for file in Path(self.raw_path).glob("dataset/*/*.txt"))
        if names and self.name not in names:
            raise DGLError(f"{self.raw_path} holds no set {self.name!r}, but {', '.join(names)}")
        super().process()

    def _read(self, path: Path) -> None:
        # Both kinds of label are numbered as they first occur.
        self.glabel_dict: dict[int, int] = {}
        self.nlabel_dict: dict[int, int] = {}
        graphs, labels = [], []
        with each_line(path / "dataset" / self.name / f"{self.name}.txt") as lines:
            for _ in range(int(next(lines))):
                num_nodes, label = map(int, next(lines).split())
                labels.append(self.glabel_dict.setdefault(label, len(self.glabel_dict)))
                graphs.append(self._read_graph(lines, num_nodes))
            if next(lines, None):
                raise ValueError(f"the first line counts {len(graphs)} graphs, but more follow")
        self._set_members(graphs, integers(labels))
        if "attr" not in graphs[0].ndata:
            self._encode_labels()
        self.num_classes, self.nclasses = len(self.glabel_dict), len(self.nlabel_dict)
        self.N, self.dim_nfeats = len(graphs), graphs[0].ndata["attr"].shape[1]
        self.n, self.m = sum(g.num_nodes() for g in graphs), sum(g.num_edges() for g in graphs)

    def _read_graph(self, lines: Iterator[str], num_nodes: int) -> DGLGraph:
        """A node's line holds its label, its degree, its neighbours, and any attributes."""
        src, dst, labels, attributes = [], [], [], []
        for node in range(num_nodes):
            label, degree, *rest = next(lines).split()
            neighbours = list(map(int, rest[: int(degree)]))
            if len(neighbours) != int(degree) or not all(0 <= v < num_nodes for v in neighbours):
                raise ValueError(f"expected {degree} neighbours from 0 to {num_nodes - 1}")
            attributes.append(list(map(float, rest[int(degree) :])))
            if len(attributes[-1]) != len(attributes[0]):
                raise ValueError(f"expected {len(attributes[0])} attributes after the neighbours")
            labels.append(self.nlabel_dict.setdefault(int(label), len(self.nlabel_dict)))
            neighbours += [node] if self.self_loop else []
            src += [node] * len(neighbours)
            dst += neighbours
        g = graph((integers(src), integers(dst)), num_nodes=num_nodes)
        g.ndata["label"] = integers(labels)
        if any(attributes):
            g.ndata["attr"] = floats(attributes)
        return g

    def _encode_labels(self) -> None:
        """The columns are in DGL's odd order, so that a model that was trained there fits."""
        if self.degree_as_nlabel:
            for g in self.graphs:
                g.ndata["label"] = g.in_degrees()
        labels = [g.ndata["label"].tolist() for g in self.graphs]
        used = reduce(set.union, map(set, labels), set[int]())
        columns = {label: column for column, label in enumerate(used)}
        if used == set(range(len(used))) and used <= self.nlabel_dict.keys():
            columns = self.nlabel_dict
        one_hot = np.eye(len(columns), dtype=np.float32)
        for g, own in zip(self.graphs, labels, strict=True):
            g.ndata["attr"] = floats(one_hot[[columns[label] for label in own]])
