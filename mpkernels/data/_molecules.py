"""Molecules with their properties: QM7b, QM9 and the peptides."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from torch import Tensor

from mpkernels._arguments import as_names, check_choice
from mpkernels._conversion.construct import graph
from mpkernels._dglgraph import DGLGraph
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import floats, integers, read_npz, read_pickle
from mpkernels.data._base import Transform
from mpkernels.data._builtin import Alias
from mpkernels.data._csv_table import read_table
from mpkernels.data._dataset import MultiGraphDataset
from mpkernels.data._files import dgl_url, optional, reading

QM7B_URL = "http://deepchem.io.s3-website-us-west-1.amazonaws.com/datasets/qm7b.mat"
DROPBOX_URL = "https://www.dropbox.com/s/{}?dl=1"
_QM9_KEYS = ("mu", "alpha", "homo", "lumo", "gap", "r2", "zpve", "U0", "U", "H", "G", "Cv")


class QM7bDataset(MultiGraphDataset):
    """Molecules with 14 properties each (Montavon et al. 2013).

    `edata["h"]` holds the entries of the Coulomb matrix. The arguments are those of
    `CoraGraphDataset`.
    """

    _dgl_file, label = "{}.mat", Alias("labels")
    num_tasks = num_labels = num_classes = 14

    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        super().__init__("qm7b", QM7B_URL, raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        data = scipy.io.loadmat(str(path))
        graphs = [graph(matrix.nonzero()) for matrix in data["X"]]
        for g, matrix in zip(graphs, data["X"], strict=True):
            g.edata["h"] = floats(matrix[matrix != 0, None])
        self._set_members(graphs, floats(data["T"]))


def _offsets(counts: np.ndarray, num_graphs: int, *arrays: np.ndarray) -> np.ndarray:
    """Where each molecule's rows start in arrays that hold those of all."""
    if len(counts) != num_graphs or any(len(array) != counts.sum() for array in arrays):
        raise ValueError("its arrays' lengths do not match its counts of atoms and molecules")
    return np.concatenate([[0], counts.cumsum()])


class _QM9(MultiGraphDataset):
    """Each graph is built on access."""

    num_tasks = Alias("num_labels")

    def __len__(self) -> int:
        return len(self.labels)

    def _item(self, g: Any, idx: Any) -> Any:
        return g, floats(self.labels[idx])


class QM9Dataset(_QM9):
    """Small organic molecules, with an edge between any atoms within `cutoff` ångströms.

    `ndata` holds the positions `R` and the atomic numbers `Z`. `label_keys` names the properties
    in a label, among mu, alpha, homo, lumo, gap, r2, zpve, U0, U, H, G and Cv. The other
    arguments are those of `CoraGraphDataset`.
    """

    _dgl_file, label, num_classes = "qm9_eV.npz", Alias("labels"), Alias("num_labels")

    def __init__(
        self,
        label_keys: Sequence[str],
        cutoff: float = 5.0,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self.label_keys, self.cutoff = as_names(label_keys, "label_keys"), cutoff
        for key in self.label_keys:
            check_choice("each of label_keys", key, (*_QM9_KEYS, "A", "B", "C"))
        self.num_labels = len(self.label_keys)
        super().__init__("qm9", dgl_url(self._dgl_file), raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        self.N, self.R, self.Z, *properties = read_npz(path, "N", "R", "Z", *self.label_keys)
        self.labels = np.stack(properties, axis=1)
        self.N_cumsum = _offsets(self.N, len(self), self.R, self.Z)

    def _member(self, index: int) -> DGLGraph:
        atoms = slice(*self.N_cumsum[index : index + 2])
        positions = self.R[atoms]
        is_near = np.linalg.norm(positions[:, None] - positions, axis=2) <= self.cutoff
        np.fill_diagonal(is_near, False)
        g = graph(is_near.nonzero(), num_nodes=len(positions))
        g.ndata.update(R=floats(positions), Z=integers(self.Z[atoms]))
        return g


class QM9EdgeDataset(_QM9):
    """QM9 with an edge each way for each bond.

    `ndata` holds `pos` and `attr`, and `edata` holds `edge_attr`. `label_keys` names the properties
    in a label, among `keys`. By default a label has all 19, with shape `[1, 19]` as in DGL.
    """

    _dgl_file, targets = "qm9_edge.npz", Alias("labels")
    keys = (*_QM9_KEYS, "U0_atom", "U_atom", "H_atom", "G_atom", "A", "B", "C")

    def __init__(
        self,
        label_keys: Sequence[str] | None = None,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        for key in (names := as_names(label_keys, "label_keys")):
            check_choice("each of label_keys", key, self.keys)
        self.label_keys = None if label_keys is None else list(map(self.keys.index, names))
        self.num_labels, url = len(names or self.keys), dgl_url(self._dgl_file)
        super().__init__("qm9Edge", url, raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        self.n_node, self.n_edge, self.labels = read_npz(path, "n_node", "n_edge", "targets")
        self.node_pos, self.node_attr = atoms = read_npz(path, "node_pos", "node_attr")
        self.src, self.dst, self.edge_attr = bonds = read_npz(path, "src", "dst", "edge_attr")
        self.n_cumsum = _offsets(self.n_node, len(self), *atoms)
        self.ne_cumsum = _offsets(self.n_edge, len(self), *bonds)

    def _member(self, index: int) -> DGLGraph:
        atoms, bonds = (slice(*at[index : index + 2]) for at in (self.n_cumsum, self.ne_cumsum))
        ends = integers(self.src[bonds]), integers(self.dst[bonds])
        g = graph(ends, num_nodes=int(self.n_node[index]))
        g.ndata.update(pos=floats(self.node_pos[atoms]), attr=floats(self.node_attr[atoms]))
        g.edata["edge_attr"] = floats(self.edge_attr[bonds])
        return g

    def _item(self, g: Any, idx: Any) -> Any:
        return g, floats(self.labels[idx, self.label_keys])


class _Peptides(MultiGraphDataset):
    _unpacks, num_atom_types, num_bond_types = False, 9, 3
    _table: str
    _split: str
    _targets: tuple[str, ...]

    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
        smiles2graph: Callable[[str], dict[str, Any]] | None = None,
    ) -> None:
        self.smiles2graph, self._cached = smiles2graph, smiles2graph is None
        url = DROPBOX_URL.format(self._table)
        super().__init__(self._set, url, raw_dir, force_reload, verbose, transform)

    def get_idx_split(self) -> dict[str, Tensor]:
        """The ids of the graphs under "train", "val" and "test"."""
        with reading(path := self._fetch(DROPBOX_URL.format(self._split))):
            return {name: integers(ids) for name, ids in read_pickle(path).items()}

    def _read(self, path: Path) -> None:
        parse = self.smiles2graph or optional("ogb.utils.mol", "SMILES", "ogb rdkit").smiles2graph
        table, graphs = read_table(path, ("smiles", *self._targets)), []
        for molecule in map(parse, table.pop("smiles")):
            g = graph(tuple(integers(molecule["edge_index"])), num_nodes=molecule["num_nodes"])
            g.ndata["feat"] = integers(molecule["node_feat"])
            g.edata["feat"] = integers(molecule["edge_feat"])
            graphs.append(g)
        targets = np.column_stack([table.numbers(name) for name in self._targets])
        self._set_members(graphs, floats(self._scaled(targets)))

    def _scaled(self, targets: np.ndarray) -> np.ndarray:
        return targets


class PeptidesFunctionalDataset(_Peptides):
    """Peptides, each with any of 10 functions (Dwivedi et al. 2022).

    `smiles2graph` turns a SMILES string into `edge_index`, `num_nodes`, and `node_feat` and
    `edge_feat`, which become the fields `feat`. By default it is OGB's, which needs ogb and RDKit.
    The other arguments are those of `CoraGraphDataset`.
    """

    _set, _targets, num_classes = "Peptides-func", ("labels",), 10
    _table = "ol2v01usvaxbsr8/peptide_multi_class_dataset.csv.gz"
    _split = "j4zcnx2eipuo0xz/splits_random_stratified_peptide.pickle"


class PeptidesStructuralDataset(_Peptides):
    """The molecules of `PeptidesFunctionalDataset`, with 11 standardised measures of shape."""

    _set = "Peptides-struc"
    _table = "464u3303eu2u4zp/peptide_structure_dataset.csv.gz"
    _split = "9dfifzft1hqgow6/splits_random_stratified_peptide_structure.pickle"
    _targets = (
        *(f"{of}_{axis}" for of in ("Inertia_mass", "Inertia_valence", "length") for axis in "abc"),
        *("Spherocity", "Plane_best_fit"),
    )

    def _scaled(self, targets: np.ndarray) -> np.ndarray:
        return (targets - np.nanmean(targets, 0)) / np.nanstd(targets, 0, ddof=1)
