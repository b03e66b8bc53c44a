"""Eigenvalues and eigenvectors of the normalised Laplacian, ``I - D^-½ A D^-½``.

``D`` has the in-degrees, or 1 where there are no in-edges.
"""

import inspect
from typing import Any

import numpy as np

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._conversion.batching import unbatch
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._limits import check_room
from mpkernels._structure.rewiring import only_relation
from mpkernels.transforms._filtering import leading_eigenpairs
from mpkernels.transforms._matrices import SMALL, as_dense, as_matrix, host_ends

_DENSE_SOLVER = 224
"""Up to this many nodes, a dense eigensolver is the faster."""

_DENSE_ONE_WAY = 512
"""Up to this many it serves one-way edges, where ARPACK may miss copies of an eigenvalue."""

_DENSE_LIMIT = 4096
"""Up to this many nodes, it is the fallback when ARPACK does not converge."""

Eigenpairs = tuple[np.ndarray, np.ndarray]


def laplacian_lambda_max(g: DGLGraph) -> list[float]:
    """For each member of a batch, the largest eigenvalue of its normalised Laplacian.

    With one-way edges, it is the real part of the one that is largest in magnitude.
    """
    only_relation(g, "laplacian_lambda_max")
    members = unbatch(g) if g.batch_size != 1 else [g]
    return [_lambda_max(member._adjacency) for member in members]


def _lambda_max(adjacency: Adjacency) -> float:
    size, found = adjacency.num_src, None
    if size > SMALL:
        from scipy.sparse import identity  # slow to import, and few programs need it

        found = _arpack(identity(size, format="csr") - _sparse(adjacency), 1, "LM")
    if found is None:
        full = np.eye(size) - _dense(adjacency)
        values = np.linalg.eigvalsh(full) if (full == full.T).all() else np.linalg.eigvals(full)
    else:
        values = found[0]
    return float(values[np.abs(values).argmax()].real) if size else 0.0


def least_eigenpairs(adjacency: Adjacency, count: int) -> Eigenpairs:
    """Up to ``count`` least eigenvalues in order, and their vectors, as real parts."""
    size, found = adjacency.num_src, None
    if size > max(_DENSE_SOLVER, 6 * count):
        matrix = _sparse(adjacency)
        if _is_symmetric(matrix):
            found = _top_symmetric_eigenpairs(adjacency, matrix, count)
        elif size > _DENSE_ONE_WAY:
            found = _arpack(matrix, count, "LR")
    if found is None:
        full = _dense(adjacency)
        found = np.linalg.eigh(full) if (full == full.T).all() else np.linalg.eig(full)
    values, vectors = found
    order = np.argsort(-values.real, kind="stable")[:count]
    return 1 - values.real[order], vectors.real[:, order]


def _degrees(adjacency: Adjacency) -> np.ndarray:
    return np.bincount(host_ends(adjacency)[1], minlength=adjacency.num_dst)


def _dense(adjacency: Adjacency) -> np.ndarray:
    """``D^-½ A D^-½``. A solver adds LAPACK's copy, workspace (2) and complex vectors (2)."""
    counts, scale = as_dense(adjacency, copies=6), _degrees(adjacency).clip(min=1) ** -0.5
    return counts * np.outer(scale, scale)


def _sparse(adjacency: Adjacency) -> Any:
    matrix, scale = as_matrix(adjacency), _degrees(adjacency).clip(min=1) ** -0.5
    matrix.data *= scale[matrix.row] * scale[matrix.col]
    return matrix.tocsr()


def _is_symmetric(matrix: Any) -> bool:
    """Both forms are sorted, so then they hold the same arrays."""
    other = matrix.tocsc()
    parts = "indptr", "indices", "data"
    return all(np.array_equal(getattr(matrix, part), getattr(other, part)) for part in parts)


def _top_symmetric_eigenpairs(adjacency: Adjacency, matrix: Any, count: int) -> Eigenpairs:
    """Each connected component that has edges gives the eigenvalue 1, whose vector is known."""
    from scipy.sparse.csgraph import connected_components

    degrees, components = _degrees(adjacency), connected_components(matrix, connection="strong")[1]
    volumes = np.bincount(components, degrees)
    chosen = np.argsort(-volumes, kind="stable")[: min(np.count_nonzero(volumes), count)]
    known = (components[:, None] == chosen) * np.sqrt(degrees[:, None] / volumes[chosen])
    if len(chosen) == count:
        return np.ones(count), known
    return leading_eigenpairs(matrix, count, known)


def _arpack(matrix: Any, count: int, which: str) -> Eigenpairs | None:
    """``None`` if it does not converge, as on a long one-way path or cycle."""
    from scipy.sparse import linalg

    size, basis, rng = matrix.shape[0], max(4 * count, 40), np.random.default_rng(0)
    check_room(3 * size * basis * matrix.dtype.itemsize, "the eigensolver")  # with two results
    solver = linalg.eigsh if _is_symmetric(matrix) else linalg.eigs
    options: dict[str, Any] = {"maxiter": 300} if solver is linalg.eigs else {}
    if "rng" in inspect.signature(solver).parameters:  # for new starts. Older SciPy takes no seed.
        options["rng"] = rng
    try:
        start = rng.standard_normal(size)
        return solver(matrix, count, which=which, v0=start, ncv=basis, tol=1e-8, **options)
    except linalg.ArpackNoConvergence:
        if size > _DENSE_LIMIT:
            raise DGLError(
                "the eigensolver did not converge on a graph with one-way edges: see to_bidirected"
            ) from None
        return None
