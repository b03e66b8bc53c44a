"""Functions from a graph to a new graph."""

from mpkernels._graphs.transforms import add_self_loop, remove_self_loop, reverse, to_bidirected

__all__ = ["add_self_loop", "remove_self_loop", "reverse", "to_bidirected"]
