"""The fraud detection graphs of Dou et al. 2020."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from mpkernels._arguments import check_choice, checked_chance
from mpkernels._conversion.heterograph import heterograph
from mpkernels._conversion.importing import entries_of
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import dense, floats, integers
from mpkernels.data._base import Transform
from mpkernels.data._builtin import Alias
from mpkernels.data._dataset import SingleGraphDataset
from mpkernels.data._files import dgl_url, within
from mpkernels.data._splits import masks_of


class _Source(NamedTuple):
    archive: str
    file: str
    ntype: str
    etypes: tuple[str, ...]
    num_unlabelled: int  # They come first.


_SOURCES = {
    "yelp": _Source("FraudYelp", "YelpChi", "review", ("net_rsr", "net_rtr", "net_rur"), 0),
    "amazon": _Source("FraudAmazon", "Amazon", "user", ("net_upu", "net_usu", "net_uvu"), 3305),
}


class FraudDataset(SingleGraphDataset):
    """The graph "yelp" or "amazon", with one type of node and three of edge.

    `ndata` holds `feature`, `label` (1 for fraud), `train_mask`, `val_mask` and `test_mask`.
    `train_size` and `val_size` are fractions of the labelled nodes, and `random_seed` gives the
    split that it gives in DGL. The other arguments are those of `CoraGraphDataset`.
    """

    graph, num_classes = Alias("_graph"), 2

    def __init__(
        self,
        name: str,
        raw_dir: Filename | None = None,
        random_seed: int = 717,
        train_size: float = 0.7,
        val_size: float = 0.1,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        check_choice("name", name, tuple(_SOURCES))
        self.train_size = checked_chance(train_size, "train_size")
        self.val_size = checked_chance(val_size, "val_size")
        checked_chance(train_size + val_size, "train_size + val_size")
        self.seed, self._dgl_file = random_seed, f"{_SOURCES[name].archive}.zip"
        url, key = dgl_url(self._dgl_file), (random_seed, train_size, val_size)
        super().__init__(name, url, raw_dir, force_reload, verbose, transform, key)

    def _read(self, path: Path) -> None:
        _, file, ntype, etypes, num_unlabelled = _SOURCES[self.name]
        with within(path := path / f"{file}.mat"):
            data = scipy.io.loadmat(str(path))
            feat, labels = floats(dense(data["features"])), integers(data["label"]).flatten()
            matrices = {etype: entries_of(data[etype], "the reader") for etype in etypes}
        edges = {(ntype, e, ntype): (integers(m.row), integers(m.col)) for e, m in matrices.items()}
        self._graph = g = heterograph(edges, {ntype: len(labels)})
        order = np.random.RandomState(self.seed).permutation(np.arange(num_unlabelled, len(labels)))
        ends = int(self.train_size * len(order)), len(order) - int(self.val_size * len(order))
        train, test, val = np.split(order, ends)
        g.ndata.update(masks_of((train, val, test), len(labels)), feature=feat, label=labels)


class _Fraud(FraudDataset):
    def __init__(
        self,
        raw_dir: Filename | None = None,
        random_seed: int = 717,
        train_size: float = 0.7,
        val_size: float = 0.1,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        split = random_seed, train_size, val_size
        super().__init__(self._set, raw_dir, *split, force_reload, verbose, transform)


class FraudYelpDataset(_Fraud):
    """Reviews of hotels and restaurants, labelled by whether they are spam."""

    _set = "yelp"


class FraudAmazonDataset(_Fraud):
    """Reviewers of musical instruments, labelled by whether they are fraudulent."""

    _set = "amazon"
