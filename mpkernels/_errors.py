"""The one exception that bad input raises."""


class DGLError(Exception):
    """Bad input to a graph, an op or a layer. The message names the cause."""

    __module__ = "mpkernels"
