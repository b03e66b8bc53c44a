"""Runs the CUDA kernels and their launch code on CPU tensors."""
