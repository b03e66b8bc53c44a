"""Edges as tensors: checked ids, CSR in both directions, and first-dimension concat."""

from mpkernels._adjacency import operators as operators  # The others call these ops by name.
