"""The WN18RR knowledge graph of Dettmers et al. 2018."""

import csv
from pathlib import Path

import numpy as np
import torch

from mpkernels._conversion.construct import graph
from mpkernels._files.atomic import Filename
from mpkernels.data._dataset import SingleGraphDataset, Transform
from mpkernels.data._files import fetch, reading

URL = (
    "https://raw.githubusercontent.com/villmow/datasets_knowledge_embedding/master/WN18RR/original"
)
_FILES = {"train_mask": "train.txt", "val_mask": "valid.txt", "test_mask": "test.txt"}


class WN18RRDataset(SingleGraphDataset):
    """WordNet's senses, with an edge from the head to the tail of each triple.

    `edata` holds `etype`, which is below `num_rels`, and `train_mask`, `val_mask` and `test_mask`.
    `entities` and `relations` name the ids. DGL has no such class.

    The arguments are those of `CoraGraphDataset`.
    """

    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        parts = [_read(fetch(f"{URL}/{name}", "WN18RR", raw_dir)) for name in _FILES.values()]
        triples = np.concatenate(parts, axis=1)
        entities, ends = np.unique(triples[:2], return_inverse=True)
        relations, etypes = np.unique(triples[2], return_inverse=True)
        self.entities, self.relations = entities.tolist(), relations.tolist()
        self.num_rels = len(relations)

        src, dst = torch.from_numpy(ends).view(2, -1)
        g = graph((src, dst), num_nodes=len(entities))
        g.edata["etype"] = torch.from_numpy(etypes)
        splits = torch.from_numpy(np.arange(len(parts)).repeat([part.shape[1] for part in parts]))
        g.edata.update({mask: splits == split for split, mask in enumerate(_FILES)})
        super().__init__("WN18RR", g, self.num_rels, transform, verbose)


def _read(path: Path) -> np.ndarray:
    """The heads, the tails and the relations of a file's triples."""
    triples = []
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        for line, row in enumerate(csv.reader(file, delimiter="\t"), 1):
            cells = [cell.strip() for cell in row]
            if len(cells) == 3 and all(cells):
                triples.append(cells)
            elif any(cells):
                raise ValueError(f"line {line} is not a head, a relation and a tail between tabs")
        if not triples:
            raise ValueError("there are no lines")
    return np.array(triples).T[[0, 2, 1]]
