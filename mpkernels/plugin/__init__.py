"""Real DGL on our kernels: its builtin message passing and ``edge_softmax``, rerouted."""

from mpkernels.plugin._hooks import disable, enable

__all__ = ["disable", "enable"]
