"""Graphs for node classification that come as a sparse matrix or a list of links."""

from pathlib import Path

import numpy as np
import scipy.sparse

from mpkernels._conversion.construct import graph
from mpkernels._conversion.importing import from_scipy
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import (
    dense,
    floats,
    integers,
    read_json,
    read_npy,
    read_npz,
    read_sparse,
)
from mpkernels.data._base import Transform
from mpkernels.data._dataset import SingleGraphDataset, reordered
from mpkernels.data._files import dgl_url
from mpkernels.data._splits import MASKS, generate_mask_tensor, masks_of
from mpkernels.transforms import to_bidirected


class GNNBenchmarkDataset(SingleGraphDataset):
    """The graph called `name` of Shchur et al. 2018, such as "coauthor_cs".

    `ndata` holds `feat` and `label`. There is no split, so see `AsNodePredDataset`. The other
    arguments are those of `CoraGraphDataset`.
    """

    def __init__(
        self,
        name: str,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        super().__init__(name, dgl_url(f"{name}.zip"), raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        file = path / f"{self.name}.npz"

        def matrix(name: str) -> scipy.sparse.csr_matrix:
            parts = (f"{name}_{part}" for part in ("data", "indices", "indptr", "shape"))
            *arrays, shape = read_npz(file, *parts)
            return scipy.sparse.csr_matrix(tuple(arrays), shape)

        g = to_bidirected(from_scipy(matrix("adj")))
        (labels,) = read_npz(file, "labels")
        g.ndata.update(feat=floats(dense(matrix("attr"))), label=integers(labels))
        self._graph = reordered(g)


class _Benchmark(GNNBenchmarkDataset):
    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        super().__init__(self._set, raw_dir, force_reload, verbose, transform)


class CoraFullDataset(_Benchmark):
    """The whole of Cora: papers joined by citations, with 70 topics."""

    _set, num_classes = "cora_full", 70


class CoauthorCSDataset(_Benchmark):
    """Computer scientists, joined where they wrote a paper together, with 15 fields."""

    _set, num_classes = "coauthor_cs", 15


class CoauthorPhysicsDataset(_Benchmark):
    """Physicists, joined where they wrote a paper together, with 5 fields."""

    _set, num_classes = "coauthor_physics", 5


class AmazonCoBuyComputerDataset(_Benchmark):
    """Computer goods that are bought together, with 10 categories."""

    _set, num_classes = "amazon_co_buy_computer", 10


class AmazonCoBuyPhotoDataset(_Benchmark):
    """Photography goods that are bought together, with 8 categories."""

    _set, num_classes = "amazon_co_buy_photo", 8


class WikiCSDataset(_Benchmark):
    """Wikipedia's articles on computer science, with 10 branches (Mernyei and Cangea 2020).

    `ndata` holds `feat`, `label`, `test_mask`, and `train_mask`, `val_mask` and `stopping_mask`
    with a column for each of 20 splits.
    """

    _set, num_classes = "wiki_cs", 10

    def _read(self, path: Path) -> None:
        data = read_json(path / "data.json")
        links = data["links"]
        src = np.arange(len(links)).repeat(list(map(len, links)))
        dst = integers([node for targets in links for node in targets])
        g = to_bidirected(graph((integers(src), dst), num_nodes=len(links)))
        g.ndata.update(feat=floats(data["features"]), label=integers(data["labels"]))
        for name in ("train_mask", "val_mask", "stopping_mask"):
            g.ndata[name] = generate_mask_tensor(np.transpose(data[f"{name}s"]))
        g.ndata["test_mask"] = generate_mask_tensor(data["test_mask"])
        self._graph = reordered(g)


class RedditDataset(SingleGraphDataset):
    """Posts, joined where one user commented on both, with 41 communities (Hamilton et al. 2017).

    With `self_loop` each node has an edge to itself. The fields and the other arguments are those
    of `CoraGraphDataset`.
    """

    _cached, num_classes = True, 41

    def __init__(
        self,
        self_loop: bool = False,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        name = "reddit_self_loop" if self_loop else "reddit"
        super().__init__(name, dgl_url(f"{name}.zip"), raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        g = from_scipy(read_sparse(path / f"{self.name}_graph.npz"))
        feat, labels, splits = read_npz(path / "reddit_data.npz", "feature", "label", "node_types")
        g.ndata.update(feat=floats(feat), label=integers(labels))
        g.ndata.update({name: generate_mask_tensor(splits == i) for i, name in enumerate(MASKS, 1)})
        self._graph = reordered(g)


class _GraphSAINT(SingleGraphDataset):
    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
        reorder: bool = False,
    ) -> None:
        self._reorder, url = reorder, dgl_url(f"{self._set}.zip")
        super().__init__(self._set, url, raw_dir, force_reload, verbose, transform, (reorder,))

    def _read(self, path: Path) -> None:
        g = from_scipy(read_sparse(path / "adj_full.npz"))
        classes, roles = read_json(path / "class_map.json"), read_json(path / "role.json")
        g.ndata["feat"] = floats(read_npy(path / "feats.npy"))
        g.ndata["label"] = integers([classes.get(str(i), -1) for i in range(g.num_nodes())])
        g.ndata.update(masks_of((roles["tr"], roles["va"], roles["te"]), g.num_nodes()))
        self._graph = reordered(g) if self._reorder else g


class FlickrDataset(_GraphSAINT):
    """Images, joined where they share metadata, with 7 classes (Zeng et al. 2020).

    The fields and the arguments are those of `CoraGraphDataset`.
    """

    _set, num_classes = "flickr", 7


class YelpDataset(_GraphSAINT):
    """Users and their friends, with 100 kinds of business that they reviewed (Zeng et al. 2020).

    `label` has a column for each kind. Otherwise it is as `CoraGraphDataset`.
    """

    _set, num_classes, _cached = "yelp", 100, True
    _dgl_file = "yelp/yelp.zip"  # DGL's own yelp.zip may be that of `FraudYelpDataset`.
