"""Tolokers and the other heterophilous graphs of Platonov et al. 2023."""

from pathlib import Path

import torch

from mpkernels._conversion.construct import graph
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import read_npz
from mpkernels.data._base import Transform
from mpkernels.data._builtin import Named
from mpkernels.data._dataset import SingleGraphDataset
from mpkernels.data._splits import MASKS
from mpkernels.transforms import to_bidirected

URL = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"


class HeterophilousGraphDataset(SingleGraphDataset):
    """The graph called `name` of Platonov et al. 2023, such as "roman-empire".

    `ndata` holds `feat`, `label`, and `train_mask`, `val_mask` and `test_mask` with a column for
    each of ten splits. The other arguments are those of `CoraGraphDataset`.
    """

    _dgl_file = "{}.npz"

    def __init__(
        self,
        name: str,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        name = name.lower().replace("-", "_")
        super().__init__(name, f"{URL}/{name}.npz", raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        names = "edges", "node_features", "node_labels", *(f"{mask}s" for mask in MASKS)
        edges, feat, labels, *masks = map(torch.from_numpy, read_npz(path, *names))
        g = to_bidirected(graph(tuple(edges.T), num_nodes=len(labels)))
        g.ndata.update(feat=feat, label=labels)
        g.ndata.update(zip(MASKS, (mask.T.contiguous() for mask in masks), strict=True))
        self._graph, self.num_classes = g, len(labels.unique())


class TolokersDataset(Named, HeterophilousGraphDataset):
    """Crowd workers, joined where they shared a task and labelled by whether they were banned."""

    _set, _forgets_paths = "tolokers", True


class RomanEmpireDataset(Named, HeterophilousGraphDataset):
    """The words of an article, joined by order and syntax and labelled by their role."""

    _set = "roman-empire"


class AmazonRatingsDataset(Named, HeterophilousGraphDataset):
    """Products that are bought together, labelled by their mean rating."""

    _set = "amazon-ratings"


class MinesweeperDataset(Named, HeterophilousGraphDataset):
    """The cells of a grid, labelled by whether they hold a mine."""

    _set = "minesweeper"


class QuestionsDataset(Named, HeterophilousGraphDataset):
    """Users, joined where one answered another and labelled by whether they stayed active."""

    _set = "questions"
