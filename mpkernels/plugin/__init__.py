"""Runs real DGL's builtin message passing and ``edge_softmax`` on our kernels."""

from mpkernels._pickles import publish as _publish
from mpkernels.plugin._hooks import disable as disable
from mpkernels.plugin._hooks import enable as enable

_publish(__name__)
