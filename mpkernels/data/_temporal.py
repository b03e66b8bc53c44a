"""Graphs that grow. Each item holds the edges up to one step of time."""

from pathlib import Path

import numpy as np

from mpkernels._arguments import check_choice
from mpkernels._conversion.construct import graph
from mpkernels._dglgraph import DGLGraph
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import integers
from mpkernels.data._base import Transform
from mpkernels.data._dataset import MultiGraphDataset
from mpkernels.data._files import dgl_url
from mpkernels.data._text import read_matrix

BITCOIN_URL = "https://snap.stanford.edu/data/soc-sign-bitcoinotc.csv.gz"
_FORTNIGHT = 14 * 24 * 60 * 60


def _snapshot(rows: np.ndarray, field: str) -> DGLGraph:
    """From rows of a source, a destination and a value."""
    src, dst, values = integers(rows.T)
    g = graph((src, dst))
    g.edata[field] = values[:, None]
    return g


class BitcoinOTCDataset(MultiGraphDataset):
    """Traders' ratings of each other, in `edata["h"]`, by fortnights (Kumar et al. 2016).

    The arguments are those of `CoraGraphDataset`.
    """

    _dgl_file, is_temporal = "{}.csv.gz", True

    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        super().__init__("bitcoinotc", BITCOIN_URL, raw_dir, force_reload, verbose, transform)

    def download(self) -> None:
        super().download()
        (file,) = self._dgl_path.glob("*.csv")
        file.rename(file.with_stem(self.name))  # as DGL calls it

    def _read(self, path: Path) -> None:
        rows, times = np.hsplit(read_matrix(path / "bitcoinotc.csv", whole=False).astype(int), [3])
        rows[:, :2] -= rows[:, :2].min()
        steps = ((times[:, 0] - times[:, 0].min()) / _FORTNIGHT).round().astype(int)
        self.graphs = [_snapshot(rows[steps <= step], "h") for step in range(steps.max())]


class _Events(MultiGraphDataset):
    is_temporal = True
    _step: int

    def __init__(
        self,
        mode: str = "train",
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self.mode, url = str(mode).lower(), dgl_url(f"{self._set.lower()}.zip")
        check_choice("mode", self.mode, ("train", "valid", "test"))
        super().__init__(self._set, url, raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        self.data = read_matrix(path / f"{self.mode}.txt")  # subject, relation, object, time
        self.time_index = self.data[:, 3] // self._step
        dated = self.time_index[self.time_index != -1]
        self.start_time, self.end_time = int(dated.min()), int(dated.max())

    def _until(self, step: int) -> DGLGraph:
        return _snapshot(self.data[self.time_index <= step][:, [0, 2, 1]], "rel_type")


class ICEWS18Dataset(_Events):
    """Political events of 2018, by days, with their kinds in `edata["rel_type"]`.

    `mode` is "train", "valid" or "test". The other arguments are those of `CoraGraphDataset`.
    """

    _set, _step = "ICEWS18", 24

    def _read(self, path: Path) -> None:
        super()._read(path)
        self.graphs = list(map(self._until, range(self.start_time, self.end_time + 1)))


class GDELTDataset(_Events):
    """Events in the news, by quarters of an hour. It is as `ICEWS18Dataset`.

    All its graphs would not fit in memory, so each is built on access.
    """

    _set, _step, num_nodes = "GDELT", 15, 23033

    def __len__(self) -> int:
        return self.end_time - self.start_time + 1

    def _member(self, index: int) -> DGLGraph:
        return self._until(self.start_time + index)
