"""Images as graphs of superpixels (Dwivedi et al. 2020 and 2022)."""

import os
from pathlib import Path

import numpy as np
import scipy
import torch

from mpkernels._arguments import check_choice
from mpkernels._conversion.construct import graph
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import floats, integers, read_pickle
from mpkernels.data._base import Transform
from mpkernels.data._dataset import MultiGraphDataset
from mpkernels.data._molecules import DROPBOX_URL

_IMAGES = {"MNIST": ("mnist_75sp", 28), "CIFAR10": ("cifar10_150sp", 32)}
_NUM_NEIGHBOURS = 8
_FORMATS = ("edge_wt_only_coord", "edge_wt_coord_feat", "edge_wt_region_boundary")
_KEYS = {  # of each format's address
    ("voc", 10): ("rk6pfnuh7tq3t37", "2a53nmfp6llqg8y", "6pfz2mccfbkj7r3"),
    ("voc", 30): ("toqulkdpb1jrswk", "xywki8ysj63584d", "8x722ai272wqwl4"),
    ("coco", 10): ("prqizdep8gk0ndk", "zftoyln1pkcshcg", "fhihfcyx2y978u8"),
    ("coco", 30): ("hrbfkxmc5z9lsaz", "4rfa2d5ij1gfu9b", "r6ihg1f4pmyjjy0"),
}


class SuperPixelDataset(MultiGraphDataset):
    """The images of "MNIST" or "CIFAR10", each with its class. `split` is "train" or "test".

    `ndata["feat"]` holds each superpixel's colour and position. It has edges to 8 near ones, whose
    `edata["feat"]` says how near: by position, and with `use_feature` by colour too. The other
    arguments are those of `CoraGraphDataset`.
    """

    _cached = True

    def __init__(
        self,
        raw_dir: Filename | None = None,
        name: str = "MNIST",
        split: str = "train",
        use_feature: bool = False,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        check_choice("name", name, tuple(_IMAGES))
        check_choice("split", split, ("train", "test"))
        self.split, self.use_feature = split, use_feature
        self._images, self.img_size = _IMAGES[name]
        url, key = DROPBOX_URL.format("y2qwa77a0fxem47/superpixels.zip"), (name, split, use_feature)
        super().__init__("Superpixel", url, raw_dir, force_reload, verbose, transform, key)

    def _read(self, path: Path) -> None:
        labels, images = read_pickle(path / "superpixels" / f"{self._images}_{self.split}.pkl")
        graphs = [self._connect(*image[:2]) for image in images]
        self._set_members(graphs, torch.from_numpy(np.array(labels)))

    def _connect(self, colours: np.ndarray, positions: np.ndarray) -> DGLGraph:
        positions = positions.reshape(-1, 2) / self.img_size
        colours = colours.reshape(count := len(positions), -1)
        nearness = np.exp(-_remoteness(positions) - (self.use_feature and _remoteness(colours)))
        nearness = (nearness + nearness.T) / 2
        np.fill_diagonal(nearness, 0)
        if (far := count - _NUM_NEIGHBOURS - 1) > 0:
            # The benchmark takes any 8 of the nearest 9, as the partition leaves them.
            targets = nearness.argpartition(far - 1)[:, far:-1]
        else:
            targets = np.tile(np.arange(count), (count, 1))
        src, dst = np.arange(count).repeat(targets.shape[1]), targets.flatten()
        if count > 1:
            src, dst = src[src != dst], dst[src != dst]
        g = graph((src, dst), num_nodes=count)
        g.ndata["feat"] = floats(np.hstack([colours, positions]))
        g.edata["feat"] = floats(nearness[src, dst, None])
        return g


def _remoteness(points: np.ndarray) -> np.ndarray:
    """Squared distances, in units of each point's mean distance to its neighbours."""
    distances, unit = scipy.spatial.distance.cdist(points, points), 1
    if len(points) > _NUM_NEIGHBOURS:
        unit = np.sort(distances)[:, 1 : _NUM_NEIGHBOURS + 1].mean(1, keepdims=True)
    return (distances / (unit + 1e-8)) ** 2


class _Images(SuperPixelDataset):
    def __init__(
        self,
        raw_dir: Filename | None = None,
        split: str = "train",
        use_feature: bool = False,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        super().__init__(raw_dir, self._set, split, use_feature, force_reload, verbose, transform)


class MNISTSuperPixelDataset(_Images):
    """Handwritten digits, of up to 75 superpixels each."""

    _set = "MNIST"


class CIFAR10SuperPixelDataset(_Images):
    """Small photographs, of up to 150 superpixels each."""

    _set = "CIFAR10"


class _Segmentation(MultiGraphDataset):
    _prefix: str
    _classes: np.ndarray  # as the files number them

    def __init__(
        self,
        raw_dir: Filename | None = None,
        split: str = "train",
        construct_format: str = "edge_wt_region_boundary",
        slic_compactness: int = 30,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        check_choice("split", split, ("train", "val", "test"))
        check_choice("construct_format", construct_format, _FORMATS)
        if slic_compactness not in (10, 30):
            raise DGLError(f"slic_compactness must be 10 or 30, not {shown(slic_compactness)}")
        self.split, self.construct_format = split, construct_format
        self.slic_compactness, self.num_classes = slic_compactness, len(self._classes)
        self._stem = f"{self._prefix}_superpixels_{construct_format}"
        key = _KEYS[self._prefix, slic_compactness][_FORMATS.index(construct_format)]
        url = DROPBOX_URL.format(f"{key}/{self._stem}.zip")
        super().__init__(self._set, url, raw_dir, force_reload, verbose, transform)

    @property
    def save_path(self) -> str:
        """The folder under `raw_path` that holds the splits."""
        return f"{self.raw_path}/slic_compactness_{self.slic_compactness}/{self.construct_format}"

    def download(self) -> None:
        super().download()
        if (unpacked := self._dgl_path / self._stem).exists():
            os.renames(unpacked, self.save_path)

    def _place(self, url: str) -> Path:
        path = super()._place(url)  # The files of both compactnesses have the same names.
        return super()._place(f"{path.stem}_{self.slic_compactness}.zip")

    def _read(self, path: Path) -> None:
        self.graphs = []
        for feat, weights, ends, labels in read_pickle(
            Path(self.save_path, f"{self.split}.pickle")
        ):
            if len(stray := np.setdiff1d(labels, self._classes)):
                raise ValueError(f"{self.split}.pickle holds the unknown class {stray[0]}")
            g = graph(tuple(ends), num_nodes=len(labels))
            g.ndata.update(feat=feat.float(), label=integers(self._classes.searchsorted(labels)))
            g.edata["feat"] = weights.float()
            self.graphs.append(g)


class VOCSuperpixelsDataset(_Segmentation):
    """The photographs of Pascal VOC, with one of 21 classes for each superpixel.

    `ndata` holds `feat` and `label`, and `edata` holds `feat`. `split` is "train", "val" or "test".
    `construct_format` is "edge_wt_region_boundary", "edge_wt_only_coord" or "edge_wt_coord_feat",
    and `slic_compactness` is 10 or 30. The other arguments are those of `CoraGraphDataset`.
    """

    _set, _prefix, _classes = "PascalVOC-SP", "voc", np.arange(21)


class COCOSuperpixelsDataset(_Segmentation):
    """The photographs of COCO, with 81 classes. It is as `VOCSuperpixelsDataset`."""

    _set, _prefix = "COCO-SP", "coco"
    _classes = np.setdiff1d(np.arange(91), [12, 26, 29, 30, 45, 66, 68, 69, 71, 83])
