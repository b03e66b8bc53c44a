"""Cora, Citeseer and Pubmed, with the splits of Yang, Cohen and Salakhutdinov 2016."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import torch

from mpkernels._arguments import check_choice
from mpkernels._conversion.construct import graph
from mpkernels._dglgraph import DGLGraph
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import dense, read_pickle
from mpkernels.data._base import Transform
from mpkernels.data._dataset import SingleGraphDataset
from mpkernels.data._files import dgl_url, fetch, place, reading
from mpkernels.data._text import read_matrix
from mpkernels.transforms import reorder_graph

URL = "https://github.com/kimiyoung/planetoid/raw/master/data"
PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
NUM_VALIDATION_NODES = 500
_DGL_NAMES = {"cora": "cora_v2", "citeseer": "citeseer", "pubmed": "pubmed"}


class CitationGraphDataset(SingleGraphDataset):
    """The set "cora", "citeseer" or "pubmed". See `CoraGraphDataset`."""

    _forgets_paths = True

    def __init__(
        self,
        name: str,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        reverse_edge: bool = True,
        transform: Transform | None = None,
        reorder: bool = False,
    ) -> None:
        check_choice("name", name := str(name).lower(), tuple(_DGL_NAMES))
        self.reverse_edge, self._reorder = reverse_edge, reorder
        self._dgl_file = f"{_DGL_NAMES[name]}.zip"
        super().__init__(name, dgl_url(self._dgl_file), raw_dir, force_reload, verbose, transform)

    @property
    def num_labels(self) -> int:
        """An older name for `num_classes`."""
        return self.num_classes

    def _folder_name(self) -> str:
        return _DGL_NAMES[self.name] + self._get_hash_url_suffix()

    @property
    def _unpacks(self) -> bool:
        """DGL's copy serves only where Planetoid's own files are missing."""
        ours = (place(self.name, f"ind.{self.name}.{part}", self._root) for part in PARTS)
        return not all(path.exists() for path in ours) and (
            self._is_unpacked() or Path(self.raw_dir, self._dgl_file).exists()
        )

    def _paths(self) -> dict[str, Path]:
        if self._unpacks:
            return {part: self._dgl_path / f"ind.{_DGL_NAMES[self.name]}.{part}" for part in PARTS}
        return {p: fetch(f"{URL}/ind.{self.name}.{p}", self.name, self._root) for p in PARTS}

    def download(self) -> None:
        if self._unpacks:
            super().download()
        else:
            self._folder = self._paths()["graph"].parent

    def process(self) -> None:
        paths = self._paths()
        parts = {part: _read(path) for part, path in paths.items()}
        with reading(paths["graph"].parent):
            g = _citations(parts["graph"], self.reverse_edge)
            g.ndata.update(_node_fields(parts, g.num_nodes()))
        if self._reorder:  # Sorting by source first orders the edges that share a destination.
            g = reorder_graph(g, "rcmk", "src", store_ids=False)
            g = reorder_graph(g, None, "dst", store_ids=False)
        self._graph, self.num_classes = g, parts["y"].shape[1]


class _Planetoid(CitationGraphDataset):
    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        reverse_edge: bool = True,
        transform: Transform | None = None,
        reorder: bool = False,
    ) -> None:
        options = raw_dir, force_reload, verbose, reverse_edge, transform, reorder
        super().__init__(self._set, *options)


class CoraGraphDataset(_Planetoid):
    """2,708 papers on machine learning, with 1,433 words and 7 topics, joined by citations.

    `ndata` holds `feat` (each row sums to 1, or is empty), `label`, `train_mask`, `val_mask` and
    `test_mask`.

    Args:
        raw_dir: The data root. By default `MPKERNELS_DATA`, or else the user's cache.
        force_reload: Whether a set that keeps a cache ignores it. This one keeps none.
        verbose: Whether to print a line about the set.
        transform: A function from graph to graph, applied on each access.
        reverse_edge: Whether a citation is two edges, or one.
        reorder: Whether to number the nodes so that neighbours are close.
    """

    _set = "cora"


class CiteseerGraphDataset(_Planetoid):
    """3,327 papers on computer science, with 3,703 words and 6 topics.

    The arguments and fields are those of `CoraGraphDataset`.
    """

    _set = "citeseer"


class PubmedGraphDataset(_Planetoid):
    """19,717 papers on diabetes, with 500 words and 3 topics.

    The arguments and fields are those of `CoraGraphDataset`.
    """

    _set = "pubmed"


def _read(path: Path) -> Any:
    with reading(path):
        if path.suffix == ".index":
            return read_matrix(path).flatten()
        content = read_pickle(path)
        return dense(content) if scipy.sparse.issparse(content) else content


def _citations(neighbours: dict[int, list[int]], both_ways: bool) -> DGLGraph:
    import networkx as nx

    citations = nx.from_dict_of_lists(neighbours)  # Drops the lists' duplicates.
    edges = (citations.to_directed(as_view=True) if both_ways else citations).edges
    src, dst = torch.tensor(list(edges), device="cpu").T
    return graph((src, dst), num_nodes=len(neighbours))


def _node_fields(parts: dict[str, Any], num_nodes: int) -> dict[str, torch.Tensor]:
    test_ids, num_known, num_train = parts["test.index"], len(parts["allx"]), len(parts["y"])
    if not len(set(test_ids)) == len(test_ids) == len(parts["tx"]):
        raise ValueError(f"test.index must hold {len(parts['tx'])} different ids, one a row of tx")
    if stray := [i for i in test_ids if not num_known <= i < num_nodes]:
        raise ValueError(f"test.index holds {stray[0]}, outside {num_known} to {num_nodes - 1}")

    def by_node(known: np.ndarray, test: np.ndarray) -> torch.Tensor:
        # 15 Citeseer papers are in neither part, and keep a row of zeros.
        rows = np.zeros((num_nodes, known.shape[1]), np.float32)
        rows[:num_known], rows[test_ids] = known, test
        return torch.from_numpy(rows)

    ids = torch.arange(num_nodes, device="cpu")
    return {
        "feat": torch.nn.functional.normalize(by_node(parts["allx"], parts["tx"]), p=1),
        "label": by_node(parts["ally"], parts["ty"]).argmax(1),
        "train_mask": ids < num_train,
        "val_mask": (ids >= num_train) & (ids < num_train + NUM_VALIDATION_NODES),
        "test_mask": torch.isin(ids, torch.from_numpy(test_ids)),
    }
