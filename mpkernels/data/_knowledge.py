"""The knowledge graphs WN18, FB15k and FB15k-237, in the files of Schlichtkrull et al. 2018."""

from pathlib import Path

import numpy as np
import torch

from mpkernels._conversion.construct import graph
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import integers
from mpkernels.data._base import Transform
from mpkernels.data._dataset import SingleGraphDataset
from mpkernels.data._files import dgl_url
from mpkernels.data._splits import MASKS
from mpkernels.data._text import cells_of, each_line

_PARTS = ("train", "valid", "test")


class KnowledgeGraphDataset(SingleGraphDataset):
    """The graph "wn18", "FB15k" or "FB15k-237", with an edge from head to tail for each triple.

    `edata` holds `etype`, which is below `num_rels`, and `train_mask`, `val_mask` and `test_mask`.
    With `reverse` each triple has an edge back too, whose `etype` is larger by `num_rels`.
    `train_edge_mask`, `valid_edge_mask` and `test_edge_mask` leave those out. The other arguments
    are those of `CoraGraphDataset`.
    """

    _dgl_file = "{}.tgz"

    def __init__(
        self,
        name: str,
        reverse: bool = True,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        self.reverse = reverse
        super().__init__(name, dgl_url(f"{name}.tgz"), raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        entities, relations = _ids(path / "entities.dict"), _ids(path / "relations.dict")
        self.num_nodes, self.num_rels = len(entities), len(relations)
        rows = []
        for split, part in enumerate(_PARTS):
            with each_line(path / f"{part}.txt") as lines:
                for head, relation, tail in (cells_of(line, 3) for line in lines):
                    rows.append((entities[head], relations[relation], entities[tail], split))
        triples = np.array(rows)
        # DGL's order: by relation, and the relations as they first occur.
        _, first, kinds = np.unique(triples[:, 1], return_index=True, return_inverse=True)
        src, etype, dst, splits = integers(triples[first[kinds].argsort(kind="stable")].T)
        if self.reverse:
            src, dst = torch.cat([src, dst]), torch.cat([dst, src])
            etype, splits = torch.cat([etype, etype + self.num_rels]), splits.repeat(2)
        self._graph = g = graph((src, dst), num_nodes=self.num_nodes)
        g.ndata["ntype"], g.edata["etype"] = etype.new_zeros(self.num_nodes), etype
        for split, (part, mask) in enumerate(zip(_PARTS, MASKS, strict=True)):
            g.edata[mask] = splits == split
            g.edata[f"{part}_edge_mask"] = g.edata[mask] & (etype < self.num_rels)


def _ids(path: Path) -> dict[str, int]:
    with each_line(path) as lines:
        ids = {name: int(number) for number, name in (cells_of(line, 2) for line in lines)}
    if sorted(ids.values()) != list(range(len(ids))):
        raise ValueError(f"{path.name} must number its {len(ids)} names from 0, each once")
    return ids


class _Knowledge(KnowledgeGraphDataset):
    def __init__(
        self,
        reverse: bool = True,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        super().__init__(self._set, reverse, raw_dir, force_reload, verbose, transform)


class WN18Dataset(_Knowledge):
    """WordNet's senses, with 18 relations (Bordes et al. 2013)."""

    _set = "wn18"


class FB15kDataset(_Knowledge):
    """A part of Freebase, with 1,345 relations (Bordes et al. 2013)."""

    _set = "FB15k"


class FB15k237Dataset(_Knowledge):
    """FB15k with 237 relations, none the inverse of another (Toutanova and Chen 2015)."""

    _set = "FB15k-237"
