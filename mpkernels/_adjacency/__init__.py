"""Edges as tensors: checked ids, CSR in both directions, and first-dimension concat."""
