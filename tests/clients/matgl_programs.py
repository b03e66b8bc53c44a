"""matgl's potentials on rattled crystals, as its users write them. ``dgl`` is either library."""

from functools import cache, partial

import numpy as np
from matgl import models
from matgl.apps.pes import Potential
from matgl.ext.pymatgen import Structure2Graph
from matgl.graph.data import MGLDataset, collate_fn_pes
from pymatgen.core import Lattice, Structure

from benchmarks.models.programs import Program

ELEMENTS = ("Li", "O", "Na", "Mg", "Cl")
CUTOFF = 5.0
MODELS = {
    "CHGNet": partial(models.CHGNet, ELEMENTS, cutoff=CUTOFF),
    "M3GNet": partial(models.M3GNet, ELEMENTS, is_intensive=False),
    "MEGNet": partial(models.MEGNet, element_types=ELEMENTS, cutoff=CUTOFF),
    "SO3Net": partial(models.SO3Net, ELEMENTS, is_intensive=False, lmax=1, nblocks=2),
    "TensorNet": partial(models.TensorNet, ELEMENTS, is_intensive=False),
}


@cache
def samples():
    """Eight rock salts of eight atoms, with random labels, read back from matgl's cache."""
    rng = np.random.default_rng(0)
    salts = [("Na", "Cl", 5.64), ("Mg", "O", 4.21), ("Li", "Cl", 5.14), ("Li", "O", 4.6)]
    structures = []
    for *species, side in salts * 2:
        sites = [[0, 0, 0], [0.5, 0.5, 0.5]]
        salt = Structure.from_spacegroup("Fm-3m", Lattice.cubic(side), species, sites)
        rattled = salt.frac_coords + rng.normal(0, 0.02, (8, 3))
        structures.append(Structure(salt.lattice, salt.species, rattled))
    shapes = {"energies": (), "forces": (8, 3), "stresses": (3, 3)}
    labels = {name: rng.normal(size=(8, *shape)) for name, shape in shapes.items()}
    MGLDataset(structures=structures, labels=labels, converter=Structure2Graph(ELEMENTS, CUTOFF))
    return list(MGLDataset())


def forward(potential, batch):
    g, lattices, states, *labels = batch
    found = dict(
        zip(("energies", "forces", "stresses"), potential(g, lattices, states)[:3], strict=True)
    )
    errors = [out - label for out, label in zip(found.values(), labels, strict=True)]
    return found | {"loss": sum(error.square().mean() for error in errors)}


def build(name):
    return Program(Potential(MODELS[name]()), partial(collate_fn_pes, samples()), forward)
