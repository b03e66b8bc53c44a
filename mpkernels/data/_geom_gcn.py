"""The web page and actor graphs of Geom-GCN (Pei et al. 2020)."""

from pathlib import Path

import numpy as np

from mpkernels._conversion.construct import graph
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import floats, integers, read_npz
from mpkernels.data._base import Transform
from mpkernels.data._builtin import Named
from mpkernels.data._dataset import SingleGraphDataset
from mpkernels.data._files import dgl_url
from mpkernels.data._splits import MASKS, generate_mask_tensor
from mpkernels.data._text import cells_of, each_line

_NUM_SPLITS = 10


class GeomGCNDataset(SingleGraphDataset):
    """The graph called `name` of Pei et al. 2020, such as "texas".

    `ndata` holds `feat`, `label`, and `train_mask`, `val_mask` and `test_mask` with a column for
    each of ten splits. The other arguments are those of `CoraGraphDataset`.
    """

    def __init__(
        self,
        name: str,
        raw_dir: Filename | None,
        force_reload: bool,
        verbose: bool,
        transform: Transform | None,
    ) -> None:
        super().__init__(name, dgl_url(f"{name}.zip"), raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        nodes = {}
        with each_line(path / "out1_node_feature_label.txt") as lines:
            _skip_header(next(lines))
            for node, feat, label in (cells_of(line, 3) for line in lines):
                if int(node) in nodes:
                    raise ValueError(f"node {node} comes twice")
                nodes[int(node)] = np.array(feat.split(","), np.float32), int(label)
        with each_line(path / "out1_graph_edges.txt") as lines:
            _skip_header(next(lines))
            dst, src = integers([list(map(int, cells_of(line, 2))) for line in lines]).T
        rows, labels = zip(*(nodes[node] for node in range(len(nodes))), strict=True)
        g = graph((src, dst), num_nodes=len(nodes))
        g.ndata.update(feat=floats(self._features(rows)), label=integers(labels))
        files = (path / f"{self.name}_split_0.6_0.2_{i}.npz" for i in range(_NUM_SPLITS))
        masks = np.stack([read_npz(file, *MASKS) for file in files], axis=2)
        g.ndata.update(zip(MASKS, generate_mask_tensor(masks), strict=True))
        self._graph, self.num_classes = g, max(labels) + 1

    def _features(self, rows: tuple[np.ndarray, ...]) -> np.ndarray:
        return np.stack(rows)


def _skip_header(line: str) -> None:
    if line[0].isdigit():
        raise ValueError("expected a header")


class ChameleonDataset(Named, GeomGCNDataset):
    """Wikipedia's pages on chameleons, labelled by their traffic."""

    _set = "chameleon"


class SquirrelDataset(Named, GeomGCNDataset):
    """Wikipedia's pages on squirrels, labelled by their traffic."""

    _set = "squirrel"


class CornellDataset(Named, GeomGCNDataset):
    """WebKB's pages from Cornell, labelled by their kind."""

    _set = "cornell"


class TexasDataset(Named, GeomGCNDataset):
    """WebKB's pages from Texas, labelled by their kind."""

    _set = "texas"


class WisconsinDataset(Named, GeomGCNDataset):
    """WebKB's pages from Wisconsin, labelled by their kind."""

    _set = "wisconsin"


class ActorDataset(Named, GeomGCNDataset):
    """Actors, joined where one's Wikipedia page names the other."""

    _set = "actor"

    def _features(self, rows: tuple[np.ndarray, ...]) -> np.ndarray:
        """Each row lists the words that a page has."""
        words = np.concatenate(rows).astype(int)
        feat = np.zeros((len(rows), words.max() + 1), np.float32)
        feat[np.arange(len(rows)).repeat(list(map(len, rows))), words] = 1
        return feat
