"""Cora, Citeseer and Pubmed, with the splits of Yang, Cohen and Salakhutdinov 2016."""

import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
import torch

from mpkernels._conversion.construct import graph
from mpkernels._conversion.importing import entries_of
from mpkernels._dglgraph import DGLGraph
from mpkernels._files.atomic import Filename
from mpkernels.data._dataset import SingleGraphDataset, Transform
from mpkernels.data._files import fetch, reading
from mpkernels.data._text import read_numbers
from mpkernels.transforms import reorder_graph

URL = "https://github.com/kimiyoung/planetoid/raw/master/data"
PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
NUM_VALIDATION_NODES = 500

# A pickle can call whatever it names. These are all that Planetoid's files need.
ALLOWED = {
    ("__builtin__", "list"): list,
    ("collections", "defaultdict"): defaultdict,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],  # Moved in NumPy 2.
    ("scipy.sparse.csr", "csr_matrix"): scipy.sparse.csr_matrix,
}


class CitationDataset(SingleGraphDataset):
    """Papers joined by citations, each with a bag of words and a topic."""

    _name: ClassVar[str]

    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        reverse_edge: bool = True,
        transform: Transform | None = None,
        reorder: bool = False,
    ) -> None:
        name = self._name
        paths = {part: fetch(f"{URL}/ind.{name}.{part}", name, raw_dir) for part in PARTS}
        parts = {part: _read(path) for part, path in paths.items()}
        with reading(paths["graph"].parent):
            g = _citations(parts["graph"], reverse_edge)
            g.ndata.update(_node_fields(parts, g.num_nodes()))
        self.reverse_edge = reverse_edge
        if reorder:  # Sorting by source first orders the edges that share a destination.
            g = reorder_graph(g, "rcmk", "src", store_ids=False)
            g = reorder_graph(g, None, "dst", store_ids=False)
        super().__init__(name, g, parts["y"].shape[1], transform, verbose)

    @property
    def num_labels(self) -> int:
        """An older name for `num_classes`."""
        return self.num_classes


class CoraGraphDataset(CitationDataset):
    """2,708 papers on machine learning, with 1,433 words and 7 topics, joined by citations.

    `ndata` holds `feat` (each row sums to 1, or is empty), `label`, `train_mask`, `val_mask` and
    `test_mask`.

    Args:
        raw_dir: The data root. By default `MPKERNELS_DATA`, or else the user's cache.
        force_reload: Changes nothing, since each load reads the raw files.
        verbose: Whether to print a line about the set.
        transform: A function from graph to graph, applied on each access.
        reverse_edge: Whether a citation is two edges, or one.
        reorder: Whether to number the nodes so that neighbours are close.
    """

    _name = "cora"


class CiteseerGraphDataset(CitationDataset):
    """3,327 papers on computer science, with 3,703 words and 6 topics.

    The arguments and fields are those of `CoraGraphDataset`.
    """

    _name = "citeseer"


class PubmedGraphDataset(CitationDataset):
    """19,717 papers on diabetes, with 500 words and 3 topics.

    The arguments and fields are those of `CoraGraphDataset`.
    """

    _name = "pubmed"


class _AllowListUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not allowed")
        return ALLOWED[module, name]


def _read(path: Path) -> Any:
    with reading(path):
        if path.suffix == ".index":
            with path.open(encoding="utf-8-sig") as text:
                return read_numbers(text, whole=True).flatten()
        with path.open("rb") as file:
            content = _AllowListUnpickler(file, encoding="latin1").load()
        if scipy.sparse.issparse(content):
            return entries_of(content, "the reader").toarray()
        return content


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
