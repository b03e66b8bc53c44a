"""Whole training steps of DGL programs, on real DGL and on mpkernels under its name."""
