"""The WN18RR knowledge graph of Dettmers et al. 2018."""

import csv
from pathlib import Path

import numpy as np
import torch

from mpkernels._conversion.construct import graph
from mpkernels._files.atomic import Filename
from mpkernels.data._base import Transform
from mpkernels.data._dataset import SingleGraphDataset
from mpkernels.data._files import fetch, reading
from mpkernels.data._text import open_text, table_lines

URL = (
    "https://raw.githubusercontent.com/villmow/datasets_knowledge_embedding/master/WN18RR/original"
)
_FILES = {"train_mask": "train.txt", "val_mask": "valid.txt", "test_mask": "test.txt"}
# What a header may call the heads, the tails and the relations.
_NAMES = "head h subject s source src", "tail t object o target dst", "relation r predicate p rel"
_HEADER = {name: role for role, names in enumerate(_NAMES) for name in names.split()}


class WN18RRDataset(SingleGraphDataset):
    """WordNet's senses, with an edge from the head to the tail of each triple.

    `edata` holds `etype`, which is below `num_rels`, and `train_mask`, `val_mask` and `test_mask`.
    `entities` and `relations` name the ids. DGL has no such class.

    The arguments are those of `CoraGraphDataset`.
    """

    _forgets_paths = True

    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        super().__init__("WN18RR", None, raw_dir, force_reload, verbose, transform)

    def download(self) -> None:
        self._folder = self._paths()[0].parent

    def _paths(self) -> list[Path]:
        return [fetch(f"{URL}/{name}", "WN18RR", self._root) for name in _FILES.values()]

    def process(self) -> None:
        parts = list(map(_read, self._paths()))
        triples = np.concatenate(parts, axis=1)
        entities, ends = np.unique(triples[:2], return_inverse=True)
        relations, etypes = np.unique(triples[2], return_inverse=True)
        self.entities, self.relations = entities.tolist(), relations.tolist()
        self.num_classes = self.num_rels = len(relations)

        src, dst = torch.from_numpy(ends).view(2, -1)
        g = graph((src, dst), num_nodes=len(entities))
        g.edata["etype"] = torch.from_numpy(etypes)
        splits = torch.from_numpy(np.arange(len(parts)).repeat([part.shape[1] for part in parts]))
        g.edata.update({mask: splits == split for split, mask in enumerate(_FILES)})
        self._graph = g


def _read(path: Path) -> np.ndarray:
    """The heads, the tails and the relations of a file's triples."""
    triples, columns = [], [0, 2, 1]
    with reading(path), open_text(path) as file:
        separator, rows = table_lines(file, "\t;,")
        for number, line in rows:
            (row,) = csv.reader([line.strip()], delimiter=separator or " ", skipinitialspace=True)
            cells = [cell.strip() for cell in row]
            if len(cells) != 3 or not all(cells):
                raise ValueError(f"line {number} is not a head, a relation and a tail between tabs")
            roles = [_HEADER.get(cell.lower().removesuffix("_id")) for cell in cells]
            if set(roles) == {0, 1, 2}:
                columns = list(map(roles.index, range(3)))
            else:
                triples.append([cells[column] for column in columns])
        if triples[:1] == [["0", "2", "1"]] and not all(kind.isdigit() for *_, kind in triples):
            del triples[0]  # pandas numbers the columns that have no names.
        if not triples:
            raise ValueError("there is a header, but no triples")
        first, *others = (head.isdigit() for head, _, _ in triples)
        if others and all(others) and not first:  # WordNet's senses are numbers.
            raise ValueError(f"{triples[0][0]!r} starts neither a triple nor a known header")
    return np.array(triples).T
