"""The tolokers graph of Platonov et al. 2023."""

import numpy as np
import torch

from mpkernels._conversion.construct import graph
from mpkernels._files.atomic import Filename
from mpkernels.data._dataset import SingleGraphDataset, Transform
from mpkernels.data._files import fetch, reading
from mpkernels.transforms import to_bidirected

URL = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"


class TolokersDataset(SingleGraphDataset):
    """Crowd workers, joined where they shared a task and labelled by whether they were banned.

    `ndata` holds `feat`, `label`, and `train_mask`, `val_mask` and `test_mask` with a column for
    each of ten splits.

    The arguments are those of `CoraGraphDataset`.
    """

    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        path = fetch(f"{URL}/tolokers.npz", "tolokers", raw_dir)
        with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            labels = torch.from_numpy(arrays["node_labels"])
            src, dst = torch.from_numpy(arrays["edges"]).T
            g = to_bidirected(graph((src, dst), num_nodes=len(labels)))
            g.ndata["feat"] = torch.from_numpy(arrays["node_features"])
            g.ndata["label"] = labels
            for split in ("train", "val", "test"):
                g.ndata[f"{split}_mask"] = torch.from_numpy(arrays[f"{split}_masks"]).T.contiguous()
        super().__init__("tolokers", g, len(labels.unique()), transform, verbose)
