"""Sets of many graphs that come as arrays or as DGL's graph files."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from mpkernels._arguments import check_choice
from mpkernels._conversion.construct import graph
from mpkernels._conversion.merging import group_by
from mpkernels._files.api import load_graphs
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import floats, integers, read_json, read_npy, read_pickle, read_sparse
from mpkernels.data._base import Transform
from mpkernels.data._dataset import MultiGraphDataset
from mpkernels.data._files import dgl_url
from mpkernels.data._splits import masks_of
from mpkernels.data._text import read_matrix

_PPI_GRAPHS = {"train": range(1, 21), "valid": range(21, 23), "test": range(23, 25)}
_FAKE_NEWS = {"gossipcop": "FakeNewsGOS.zip", "politifact": "FakeNewsPOL.zip"}


class _ByMode(MultiGraphDataset):
    _archive: str
    _stem: str

    def __init__(
        self,
        mode: str = "train",
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        check_choice("mode", mode, ("train", "valid", "test"))
        self.mode, url = mode, dgl_url(self._archive)
        super().__init__(self._set, url, raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        self.graphs, self._labels = load_graphs(path / f"{self._stem}_{self.mode}.bin")


class PATTERNDataset(_ByMode):
    """Random communities, whose nodes are labelled by whether they are in a planted pattern.

    `mode` is "train", "valid" or "test". The other arguments are those of `CoraGraphDataset`.
    """

    _set, _archive, _stem, num_classes = "pattern", "SBM_PATTERN.zip", "SBM_PATTERN", 2


class CLUSTERDataset(_ByMode):
    """Graphs of 6 random communities, which label the nodes. It is as `PATTERNDataset`."""

    _set, _archive, _stem, num_classes = "cluster", "SBM_CLUSTER.zip", "CLUSTER", 6


class ZINCDataset(_ByMode):
    """12,000 molecules with their constrained solubility. The fields `feat` hold the types.

    The arguments are those of `PATTERNDataset`.
    """

    _set, _archive, _stem = "zinc", "ZINC12k.zip", "ZincDGL"
    num_atom_types, num_bond_types = 28, 4

    def _read(self, path: Path) -> None:
        super()._read(path)
        self._set_members(self.graphs, self._labels["g_label"])


class PPIDataset(_ByMode):
    """Proteins' interactions in 24 tissues. `ndata` holds `feat`, and 121 functions as `label`.

    The arguments are those of `PATTERNDataset`.
    """

    _set, _archive = "ppi", "ppi.zip"
    num_labels = num_classes = 121

    def _read(self, path: Path) -> None:
        data = read_json(path / f"{self.mode}_graph.json")
        feat, labels, owners = (
            read_npy(path / f"{self.mode}_{part}.npy") for part in ("feats", "labels", "graph_id")
        )
        if len({len(data["nodes"]), len(feat), len(labels), len(owners)}) > 1:
            raise ValueError(f"the files of {self.mode} differ in their number of nodes")
        links = np.array([(link["source"], link["target"]) for link in data["links"]])
        if not data.get("directed"):
            links = np.hstack([links, links[:, ::-1]]).reshape(-1, 2)
        _, first = np.unique(links[:, 0] * len(owners) + links[:, 1], return_index=True)
        links = links[first[np.lexsort([first, links[first, 0]])]]  # as NetworkX orders them
        self.graph, self.graphs = graph(tuple(integers(links.T)), num_nodes=len(owners)), []
        for nodes in (np.flatnonzero(owners == tissue) for tissue in _PPI_GRAPHS[self.mode]):
            self.graphs.append(g := self.graph.subgraph(nodes))
            g.ndata.update(feat=floats(feat[nodes]), label=floats(labels[nodes]))


class LegacyPPIDataset(PPIDataset):
    """`PPIDataset`, whose items are a graph, its features and its labels."""

    def _item(self, g: Any, idx: Any) -> Any:
        return g, g.ndata["feat"], g.ndata["label"]


class FakeNewsDataset(MultiGraphDataset):
    """How stories spread on Twitter, each labelled by whether it is fake (Dou et al. 2021).

    `name` is "gossipcop" or "politifact", and `feature_name` is "bert", "content", "profile" or
    "spacy". A graph's features are `dataset.feature[g.ndata[NID]]`. `train_mask`, `val_mask` and
    `test_mask` split the graphs.
    """

    num_classes = 2

    def __init__(
        self,
        name: str,
        feature_name: str,
        raw_dir: Filename | None = None,
        transform: Transform | None = None,
    ) -> None:
        check_choice("name", name, tuple(_FAKE_NEWS))
        check_choice("feature_name", feature_name, ("bert", "content", "profile", "spacy"))
        self.feature_name = feature_name
        super().__init__(name, dgl_url(_FAKE_NEWS[name]), raw_dir, transform=transform)

    def _read(self, path: Path) -> None:
        labels = torch.from_numpy(read_npy(path / "graph_labels.npy"))
        owners, self.num_graphs = integers(read_npy(path / "node_graph_id.npy")), len(labels)
        whole = graph(tuple(integers(read_matrix(path / "A.txt").T)), num_nodes=len(owners))
        self._set_members(list(map(whole.subgraph, group_by(owners, len(labels)))), labels)
        parts = (read_npy(path / f"{part}_idx.npy") for part in ("train", "val", "test"))
        self.train_mask, self.val_mask, self.test_mask = masks_of(parts, len(labels)).values()
        feature = read_sparse(path / f"new_{self.feature_name}_feature.npz")
        self.feature = torch.from_numpy(feature.toarray())


class BA2MotifDataset(MultiGraphDataset):
    """Random graphs with a house or a cycle, labelled in one-hot form (Luo et al. 2020).

    The arguments are those of `CoraGraphDataset`.
    """

    _dgl_file, num_classes = "{}.pkl", 2

    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        url = dgl_url("BA-2motif.pkl")
        super().__init__("BA-2motifs", url, raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        matrices, features, labels = read_pickle(path)
        graphs = [graph(matrix.nonzero(), num_nodes=len(matrix)) for matrix in matrices]
        for g, feat in zip(graphs, features, strict=True):
            g.ndata["feat"] = torch.from_numpy(feat.copy())
        self._set_members(graphs, integers(labels))
