"""Positional encodings: features that say where in its graph a node is."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._arguments import at_least
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.fields import edge_weights
from mpkernels._limits import check_count, check_room
from mpkernels._structure.rewiring import only_relation
from mpkernels.transforms._matrices import SMALL, as_dense, as_field, as_matrix, dense, product
from mpkernels.transforms._spectra import least_eigenpairs


def random_walk_pe(g: DGLGraph, k: int, eweight_name: str | None = None) -> Tensor:
    """For each node, the probabilities that a walk from it is back after 1, 2, ... ``k`` steps.

    A step takes each out-edge in proportion to the field ``eweight_name``, or uniformly. The result
    is float32, of shape ``(num_nodes, k)``.
    """
    adjacency, edges, _, _ = only_relation(g, "random_walk_pe")
    k, count = _checked_width(k, g), adjacency.num_src
    step = as_matrix(adjacency)
    if eweight_name is not None:
        step.data[:] = edge_weights(edges, eweight_name).double().numpy(force=True)
    totals = np.bincount(step.row, step.data, count)
    step.data /= np.where(totals == 0, np.inf, totals)[step.row]
    step = step.toarray() if count <= SMALL else step.tocsr()

    # The diagonal of a product is cheaper than the product, so powers up to k / 2 are enough.
    encoding, lower, upper = np.empty((count, k)), step, step
    encoding[:, 0] = step.diagonal()
    for steps in range(2, k + 1):
        if steps % 2:
            upper = _in_cheaper_form(product(step, lower))
        else:
            lower = upper
        encoding[:, steps - 1] = (lower * upper.T).sum(axis=1)
    return as_field(encoding, g)


def _in_cheaper_form(matrix: Any) -> Any:
    filled = not isinstance(matrix, np.ndarray) and 16 * matrix.nnz > matrix.shape[0] ** 2
    return dense(matrix, copies=3) if filled else matrix  # two powers, and their product


def lap_pe(g: DGLGraph, k: int, padding: bool = False, return_eigval: bool = False) -> Any:
    """The eigenvectors of the normalised Laplacian for its ``k`` least eigenvalues but the first.

    They are float32 columns of unit length, whose signs are drawn from ``numpy.random``. With
    ``return_eigval``, the eigenvalues come back too. If there are too few nodes, the rest are
    zeros and their eigenvalues NaN, with a warning unless ``padding`` is set. The graph should
    have each edge both ways: otherwise these are the real parts.
    """
    adjacency = only_relation(g, "lap_pe").adjacency
    k, count = _checked_width(k, g), adjacency.num_src
    if k >= count and not padding:
        warnings.warn(f"{count} nodes are too few for k={k}, so the rest is padding", stacklevel=2)
    values, vectors = least_eigenpairs(adjacency, k + 1)
    found = len(values[1:])
    encoding, eigenvalues = np.zeros((count, k)), np.full(k, np.nan)
    encoding[:, :found], eigenvalues[:found] = vectors[:, 1:] * _random_signs(found), values[1:]
    field = as_field(encoding, g)
    return (field, as_field(eigenvalues, g)) if return_eigval else field


def laplacian_pe(g: DGLGraph, k: int, padding: bool = False, return_eigval: bool = False) -> Any:
    """DGL's older name for ``lap_pe``."""
    return lap_pe(g, k, padding, return_eigval)


def svd_pe(g: DGLGraph, k: int, padding: bool = False, random_flip: bool = True) -> Tensor:
    """The adjacency matrix's ``k`` leading left singular vectors, and then the right ones.

    Each is a float32 column, times the root of its singular value. With ``random_flip``, each
    node's row gets a sign from ``numpy.random``. Fewer than ``k`` nodes are an error, unless
    ``padding`` asks for zeros in the last columns.
    """
    from scipy.linalg import svd  # slow to import, and few programs need it

    adjacency = only_relation(g, "svd_pe").adjacency
    k, count = _checked_width(k, g), adjacency.num_src
    if k > count and not padding:
        raise DGLError(f"{count} nodes are too few for k={k}: see padding")
    encoding = np.zeros((count, 2 * k))
    if found := min(k, count):
        left, values, right = svd(as_dense(adjacency, copies=8))  # with LAPACK's workspace
        vectors = np.hstack([left[:, :found], right[:found].T])
        encoding[:, : 2 * found] = vectors * np.tile(np.sqrt(values[:found]), 2)
    return as_field(encoding * _random_signs(count)[:, None] if random_flip else encoding, g)


def _random_signs(count: int) -> np.ndarray:
    return np.where(np.random.rand(count) > 0.5, 1, -1)


def _checked_width(k: int, g: DGLGraph) -> int:
    check_count(k := at_least(1, k, "k"), "the columns of an encoding")
    numbers = k * (g.num_nodes() + 1)  # One more row holds the eigenvalues.
    check_room(numbers * (torch.float64.itemsize + torch.float32.itemsize), "the encoding")
    return k
