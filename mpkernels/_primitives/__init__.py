"""Differentiable kernels on an adjacency. They know tensors and edges, but no graph or field."""
