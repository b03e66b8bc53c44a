"""Shift and invert: a filter that separates crowded eigenvalues in a few sparse solves.

It needs an LU factorisation, so it serves only graphs that are nearly trees, apart from a few hubs.
Their factors have hardly more entries than the matrix.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

_HUBS, _CYCLES = 8, 16
"""Each of these adds at most one entry to a column of the factors."""

_SOLVES = 4
"""About as many as cost what a factorisation for a better shift does."""


class ShiftInvert:
    """Solves ``(shift - matrix) x = b`` for a symmetric CSR matrix with no eigenvalue above 1."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix

    @cached_property
    def order(self) -> np.ndarray | None:
        """The nodes from the leaves inwards, and then the hubs. ``None`` with too many cycles."""
        from scipy.sparse import csgraph  # slow to import, and few programs need it

        degrees = np.diff(self._matrix.indptr)
        by_degree = degrees.argpartition(-_HUBS)
        others, hubs = np.sort(by_degree[:-_HUBS]), by_degree[-_HUBS:]
        if self._matrix.nnz - 2 * degrees[hubs].sum() > 3 * len(others) + 2 * _CYCLES:
            return None  # A tree with self-loops has three entries a node.
        rest = self._matrix[others][:, others]
        links = (rest.nnz - np.count_nonzero(rest.diagonal())) // 2
        if links - len(others) + csgraph.connected_components(rest)[0] > _CYCLES:
            return None
        return np.append(others[csgraph.reverse_cuthill_mckee(rest, True)], hubs)

    @cached_property
    def _ordered(self) -> Any:
        return self._matrix[self.order][:, self.order].tocsc()

    def filtered(
        self, block: Tensor, top: float, margin: float, found: Tensor, values: list[float]
    ) -> Tensor:
        """``block`` without ``found``, whose eigenvalues are ``values``, after a few solves.

        The shift lies just above all other eigenvalues, of which ``top`` estimates the greatest.
        """
        while True:
            shift = min(top + margin, 1 + 1e-9)
            factors = self._factors(shift)
            # By Sylvester's law, each eigenvalue above the shift makes one pivot negative.
            above = 0 if shift > 1 else np.count_nonzero(factors.U.diagonal() < 0)
            if above <= sum(value > shift for value in values):
                break
            margin *= 4
        order = torch.from_numpy(self.order)
        block, found = block.index_select(0, order), found.index_select(0, order)
        for _ in range(_SOLVES):
            block = torch.from_numpy(factors.solve(block.numpy()))
            block.addmm_(found, found.T @ block, alpha=-1)
        return torch.empty(block.shape, dtype=block.dtype).index_copy_(0, order, block)

    def _factors(self, shift: float) -> Any:
        from scipy.sparse import identity, linalg

        shifted = shift * identity(self._matrix.shape[0], format="csc") - self._ordered
        in_order = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        return linalg.splu(shifted, "NATURAL", relax=1, panel_size=1, **in_order)
