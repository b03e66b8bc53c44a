"""The leading eigenpairs of a sparse symmetric matrix, by Chebyshev-filtered subspace iteration.

A block of vectors is multiplied by a polynomial in the matrix that is small on the unwanted
eigenvalues. That is nearly all SpMM. Unlike Lanczos iteration, it also finds each copy of a
repeated eigenvalue. Where the wanted eigenvalues crowd, ``ShiftInvert`` may take over.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._backends import backend_for
from mpkernels._backends.contraction import Contraction, Slot
from mpkernels._limits import check_room
from mpkernels._structure.rewiring import connect
from mpkernels._tracing import outside_transforms
from mpkernels.transforms._inversion import ShiftInvert

_GROWTH = 9
"""A filter may favour one direction over another by this power of e, which float32 can bear."""

_CROWDED = 60
"""If the polynomials would need more than this degree in all, sparse solves cost less."""

_INVERSIONS = 16
"""Solves do not pivot, and may stall. After this many rounds, polynomials finish the work."""


class _Matrix:
    """A symmetric CSR matrix as weighted edges, with a loop at each node to carry a shift."""

    def __init__(self, matrix: Any, width: int) -> None:
        size, nodes = matrix.shape[0], np.arange(matrix.shape[0])
        starts = matrix.indptr[:-1]
        src = torch.from_numpy(np.insert(matrix.indices, starts, nodes))
        dst = torch.from_numpy(nodes.repeat(np.diff(matrix.indptr) + 1))
        self.inverse = ShiftInvert(matrix)
        self.adjacency = connect(src, dst, size, size)
        self.weights = torch.from_numpy(np.insert(matrix.data, starts, 0))
        self.loops = torch.from_numpy(starts + nodes)
        row = (width,)  # Planned once, since checks would double the cost of a small product.
        spec = Contraction("mul", "sum", row, Slot("u", row), Slot("e", ()), Slot("v", row))
        plan = backend_for(self.adjacency.device).plan
        dtypes = torch.float32, torch.float64
        self._kernels = {dtype: plan(spec, dtype, (width, 1), False) for dtype in dtypes}

    def times(self, block: Tensor, weights: Tensor) -> Tensor:
        """``block`` is contiguous, and of the planned width."""
        return self._kernels[block.dtype](self.adjacency, block, weights)[0]

    def filtered(self, block: Tensor, cut: float, degree: int, found: Tensor) -> Tensor:
        """``block`` times the Chebyshev polynomial that stays within ±1 from -1 to ``cut``."""
        weights = self.weights.index_fill(0, self.loops, (1 - cut) / 2).mul_(4 / (1 + cut))
        weights, found = weights.to(block.dtype), found.to(block.dtype)
        period = max(int(1.5 * _GROWTH / _rate(1, cut)), 1)
        before = _without(found, block)
        block = self.times(before, weights).mul_(0.5)
        for step in range(1, degree):
            if step % period == 0:  # Rounding brings back what was found, and it grows the fastest.
                scale = 1 / max(map(abs, map(float, _without(found, block).aminmax())))
                before, block = _without(found, before).mul_(scale), block.mul_(scale)
            before, block = block, self.times(block, weights).sub_(before)
        return block


def leading_eigenpairs(matrix: Any, count: int, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ``count`` greatest eigenvalues of a CSR matrix whose spectrum lies between -1 and 1.

    Their vectors come too. The columns ``known`` are orthonormal, and all that have eigenvalue 1.
    """
    size, wanted = matrix.shape[0], count - known.shape[1]
    width = 8 * math.ceil((1.25 * wanted + 4) / 8)  # Spare vectors widen the gap to the unwanted.
    check_room(8 * size * width * torch.float64.itemsize, "the eigensolver")
    with outside_transforms(), torch.autocast("cpu", enabled=False):
        values, vectors = _iterate(_Matrix(matrix, width), torch.from_numpy(known), wanted, width)
        return np.array(values), vectors.numpy()


def _iterate(matrix: _Matrix, found: Tensor, wanted: int, width: int) -> tuple[list[float], Tensor]:
    """Filters a block again and again. Vectors that have converged leave it for ``found``."""
    rng, eigenvalues = np.random.default_rng(0), [1.0] * found.shape[1]

    def refilled(block: Tensor, dtype: torch.dtype) -> Tensor:
        fresh = rng.random((len(block), width - block.shape[1]), np.float32) - 0.5
        return torch.cat([block.to(dtype), torch.from_numpy(fresh)], 1).contiguous()

    block, dtype = found[:, :0], torch.float32  # twice as fast, until its rounding stalls progress
    # Before anything is known, a short filter damps the lower part of the spectrum.
    block = matrix.filtered(refilled(block, dtype), 0.3, 10, found)
    error, margin, least, inversions = 1.0, 0.01, -0.9, 0
    while True:
        values, block, errors = _ritz_pairs(matrix, block.double(), found)
        last = values[wanted - 1]
        tolerance = min(max(1e-3 * (1 - last), 1e-9), 4e-6)  # Eigenvalues crowd near 1.
        done = next((i for i in range(wanted) if errors[i] > tolerance), wanted)
        eigenvalues += values[:done]
        found, block = torch.cat([found, block[:, :done]], 1), block[:, done:]
        if done == wanted:
            return eigenvalues, found

        error, before = max(errors[done:wanted]), error
        if error > before / 10:
            margin, dtype = max(margin / 4, 1e-10), torch.float64 if error < 1e-5 else dtype
        # The margin keeps the cut below an eigenvalue that has more copies than the block holds.
        cut = min(least := max(least, values[-1]), last - margin)
        needed = math.log(4 * error / tolerance) / _rate(last, cut)
        top, doubt = values[done], errors[done]
        should_invert = inversions < _INVERSIONS if inversions else needed > _CROWDED
        if should_invert and matrix.inverse.order is not None:
            inversions += 1
            block, doubt = refilled(block, torch.float64), max(doubt, (top - last) / 16)
            block = matrix.inverse.filtered(block, top, doubt, found, eigenvalues)
        else:
            degree = math.ceil(min(needed, _GROWTH / _rate(top + doubt, cut)))
            block = matrix.filtered(refilled(block, dtype), cut, degree, found)
        wanted -= done


def _rate(eigenvalue: float, cut: float) -> float:
    """The logarithm of how much each degree of the filter amplifies an eigenvalue."""
    return math.acosh(1 + 2 * (eigenvalue - cut) / (1 + cut))


def _without(found: Tensor, block: Tensor) -> Tensor:
    return block.addmm_(found, found.T @ block, alpha=-1)


def _ritz_pairs(
    matrix: _Matrix, block: Tensor, found: Tensor
) -> tuple[list[float], Tensor, list[float]]:
    """The best eigenvalues and vectors in the block's span, greatest first, and their residuals."""
    whitening, condition = _whitening(_without(found, block))
    while condition > 1e6:  # Whitening is far cheaper than a QR, and as exact when it is repeated.
        block = _without(found, block @ whitening)
        whitening, condition = _whitening(block)
    image = matrix.times(block, matrix.weights)
    values, axes = torch.linalg.eigh(whitening.T @ (block.T @ image) @ whitening)
    values, axes = values.flip(0), whitening @ axes.flip(1)
    block = block @ axes
    residuals = _without(found, (image @ axes).addcmul_(block, values, value=-1))
    return values.tolist(), block, residuals.square_().sum(0).sqrt().tolist()


def _whitening(block: Tensor) -> tuple[Tensor, float]:
    """What makes the columns orthonormal, and the condition number of their correlations."""
    gram = block.T @ block
    scale = gram.diagonal().rsqrt()
    lengths, axes = torch.linalg.eigh(gram * scale * scale[:, None])
    lengths = lengths.clamp(min=1e-15)
    return scale[:, None] * axes * lengths.rsqrt(), float(lengths[-1] / lengths[0])
